// A player's charts: lines over time, with a cursor, and the forecast that was made at the cursor.
"use strict";
const MARGIN = { l: 54, r: 12, t: 4, b: 36 };
const LANE = { letterPx: 6.2, heightPx: 22, filled: 0.85 };
// A chart with forecasts follows the cursor, so that they can be read.
const WINDOW = { spareSteps: 4, widths: 3.5 };
const TOUCH_SLACK_PX = 8;  // a finger that has moved less sideways may yet scroll the page
const [DASHED, DOTTED] = [[4, 2], [1, 1.5]];
const RIVALS_REACH = 2;  // how far rivals may widen an axis, in spans of the chosen controller's line
const hiddenNames = new Set();  // of lines, in every chart

class ChartView {
  // Against a target, the axis keeps near the `chosen` line, so that a bad rival cannot flatten it.
  constructor(chart, scene, subject, chosen, seek, redrawAll) {
    Object.assign(this, chart, { scene, subject, chosen, steps: chart.lines[0].values.length });
    this.horizon = chart.lines[0].forecasts?.find(Boolean).mean.length ?? 0;
    this.follows = this.horizon > 0;
    this.inLanes = chart.lines.some((line) => line.lane);
    const letters = Math.max(...chart.lines.map((line) => line.name.length));
    this.margin = this.inLanes ? { ...MARGIN, l: 12 + LANE.letterPx * Math.min(letters, 22) } : MARGIN;
    const level = { name: "target", colour: "ink", dash: DOTTED, values: Array(this.steps).fill(chart.target) };
    const keyed = chart.target === null ? chart.lines : [...chart.lines, level];
    this.series = keyed.map((line, i) => this.seriesOf(line, keyed.length - 1 - i));

    const { section, top } = card(byId("charts"), chart.title);
    addSaveButton(top, () => this.save());
    const key = element("div", section, { className: "key" });
    this.readouts = keyed.map(({ name, colour, dash, values }) => {
      const button = element("button", key, { title: "Hide or show" });
      button.onclick = () => {
        if (!hiddenNames.delete(name)) hiddenNames.add(name);
        redrawAll();
      };
      button.innerHTML = `<svg width="24" height="8"><path d="M0 4h24" stroke-width="2.5"/></svg>`;
      Object.assign(button.firstChild.style, { stroke: `var(--${colour})`, strokeDasharray: dash.map((d) => 2 * d).join() });
      button.append(name);
      return { name, values, button, output: element("b", button) };
    });
    this.frame = element("div", section, { className: "frame" });
    [this.plot, this.cursor, this.tip] = ["", "cursor", "tip"].map((className) => element("div", this.frame, { className }));
    this.caption = element("p", section, { className: "note" });
    this.listen(seek);
  }

  // The value at index i is that of the step which ends at this time.
  timeOf(step) {
    return Number(((step + 1) * this.scene.step_s).toFixed(6));
  }

  seriesOf({ name, colour, dash, values, lane }, row) {
    const x = values.map((_, step) => this.timeOf(step));
    if (!lane) return { line: name, name, colour, dash, x, y: values };
    const [low, high] = lane;
    const y = values.map((value) => row + LANE.filled * (value - low) / (high - low));
    return { line: name, name: `${name}, ${low} to ${high}`, colour, x, y, values };
  }

  forecastOf({ name, colour, forecasts }) {
    if (!forecasts?.[this.step + 1]) return [];
    const { mean, low, high } = forecasts[this.step + 1];
    const x = mean.map((_, i) => this.timeOf(this.step + 1 + i));
    const band = low ? [{ line: name, name: `${name}: 90% band`, kind: "band", colour, x, y: mean, low, high }] : [];
    return [{ line: name, name: `${name}: forecast`, colour, dash: DASHED, width: 2.5, x, y: mean }, ...band];
  }

  // The lowest and highest values in the window, with the target or else zero.
  extent(series, [from, until]) {
    const inWindow = ({ x, y, high = [] }) => x.flatMap((at, i) => (at < from || at > until ? [] : [y[i], high[i]]));
    const values = series.flatMap(inWindow).filter(Number.isFinite);
    return values.reduce(([a, b], y) => [Math.min(a, y), Math.max(b, y)], Array(2).fill(this.target ?? 0));
  }

  figure() {
    const all = [...this.series, ...this.lines.flatMap((line) => this.forecastOf(line))];
    const series = all.filter((own) => !hiddenNames.has(own.line));
    const x = { label: this.scene.time_label, range: this.window.map((step) => this.timeOf(step - 1)) };
    if (this.inLanes) {
      const ticks = this.lines.toReversed().map((line, row) => [row + LANE.filled / 2, line.name]);
      return { x, y: { label: "", range: [0, ticks.length], ticks }, series, notes: [this.note] };
    }
    const [least, most] = this.extent(series, x.range);
    const [from, until] = this.extent(series.filter((own) => own.line === this.chosen), x.range);
    const reach = (this.target !== null && RIVALS_REACH * (until - from)) || Infinity;
    const [low, high] = [Math.max(least, from - reach), Math.min(most, until + reach)];
    const cut = series.filter((own) => this.extent([own], x.range).some((end) => end < low || end > high));
    const cutNote = `Beyond the axis: ${cut.map((own) => own.name).join(", ")}. Hide ${this.chosen} to fit the rest.`;
    const top = high > low ? high : low + 1;
    const range = [low - 0.05 * (top - low), top + 0.05 * (top - low)];
    return { x, y: { label: this.unit, range }, series, notes: [this.note, cut.length ? cutNote : ""] };
  }

  show(step) {
    const isFirst = this.step === undefined;
    this.step = step;
    for (const { values, output } of this.readouts) output.textContent = values[step] ?? "–";
    if (isFirst || this.follows) this.draw();
  }

  draw() {
    if (!this.grip?.isDragging) {  // under a finger the window stays, or it would run away
      const ahead = this.horizon + WINDOW.spareSteps;
      const from = Math.max(0, this.step + 1 + ahead - WINDOW.widths * ahead);
      this.window = this.follows ? [from, from + WINDOW.widths * ahead] : [0, this.steps];
    }
    this.drawn = this.figure();
    const { data, layout } = plotOf(this.drawn, pageTheme());
    const height = this.inLanes ? 40 + LANE.heightPx * this.lines.length : 150;
    Object.assign(layout, { height, margin: this.margin, showlegend: false, font: { ...layout.font, size: 11 } });
    layout.xaxis.automargin = layout.yaxis.automargin = false;  // the cursor relies on the margins
    Plotly.react(this.plot, data, layout, { staticPlot: true });
    for (const { name, button } of this.readouts) button.ariaPressed = !hiddenNames.has(name);
    this.caption.textContent = this.drawn.notes.join(" ");
    this.tip.textContent = "";
  }

  // Writes each drawn value at that step, on the side away from the pointer.
  hover(step) {
    const time = this.timeOf(step);
    const lines = this.drawn.series.flatMap(({ line, name, x, y, values = y, low, high }) => {
      const i = x.indexOf(time);
      return i < 0 ? [] : [`${this.inLanes ? line : name}  ${low ? `${low[i]} to ${high[i]}` : values[i] ?? "–"}`];
    });
    this.tip.textContent = lines.length ? [this.scene.clock.replace("{}", time), ...lines].join("\n") : "";
    this.tip.classList.toggle("left", 2 * step > this.window[0] + this.window[1]);
  }

  moveCursor(position) {
    const [[from, until], { l, r }] = [this.window, this.margin];
    const share = ((this.follows ? this.step : position) + 1 - from) / (until - from);
    this.cursor.style.left = `calc(${l}px + ${Math.max(0, Math.min(share, 1))} * (100% - ${l + r}px))`;
  }

  listen(seek) {
    const stepAt = (event) => {
      const [box, [from, until], { l, r }] = [this.frame.getBoundingClientRect(), this.window, this.margin];
      const share = Math.max(0, Math.min((event.clientX - box.left - l) / (box.width - l - r), 1));
      return Math.round(from + share * (until - from)) - 1;
    };
    this.frame.onpointerdown = (event) => {
      if (event.button) return;
      this.grip = { x: event.clientX, isDragging: event.pointerType === "mouse" };
      this.frame.setPointerCapture(event.pointerId);
      this.frame.onpointermove(event);
    };
    this.frame.onpointermove = (event) => {
      if (!this.grip) return this.hover(stepAt(event));
      this.grip.isDragging ||= Math.abs(event.clientX - this.grip.x) > TOUCH_SLACK_PX;
      if (this.grip.isDragging) seek(stepAt(event));
    };
    // The browser cancels the pointer when it takes a touch for scrolling.
    this.frame.onpointerup = this.frame.onpointercancel = (event) => {
      if (this.grip && event.type === "pointerup") seek(stepAt(event));
      this.grip = null;
      this.draw();
      this.moveCursor(this.step);
    };
    this.frame.onpointerleave = () => this.tip.replaceChildren();
  }

  save() {
    const figure = this.figure();
    const [now, clock] = [this.timeOf(this.step), this.scene.clock.replace("{}", this.timeOf(this.step))];
    figure.series.push({ name: `cursor, at ${clock}`, colour: "ink", width: 1, x: [now, now], y: figure.y.range });
    const about = `${this.subject.join(", ")}. One episode, of seed ${this.scene.seed}.`;
    const hidden = this.series.filter((own) => hiddenNames.has(own.line));
    const notes = [...figure.notes, hiddenNote(hidden), ...this.scene.summary.warnings];
    saveSvg({ ...figure, title: this.title, about, notes }, [...this.subject, clock]);
  }
}
