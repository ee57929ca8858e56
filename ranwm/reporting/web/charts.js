// A player's charts: lines over time, with a cursor, and the forecast that was made at the cursor.
"use strict";
const MARGIN = { l: 54, r: 12, t: 4, b: 36 };
const LANE = { letterPx: 6.2, heightPx: 22, filled: 0.85 };
// A chart with forecasts follows the cursor, so that they can be read.
const WINDOW = { spareSteps: 4, widths: 3.5 };
const TOUCH_SLACK_PX = 8;  // a finger that has moved less sideways may yet scroll the page
const [DASHED, DOTTED] = [[4, 2], [1, 1.5]];

class ChartView {
  constructor(chart, scene, subject, seek) {
    Object.assign(this, chart, { scene, subject, steps: chart.lines[0].values.length });
    this.horizon = chart.lines[0].forecasts?.find(Boolean).mean.length ?? 0;
    this.follows = this.horizon > 0;
    this.inLanes = chart.lines.some((line) => line.lane);
    const letters = Math.max(...chart.lines.map((line) => line.name.length));
    this.margin = this.inLanes ? { ...MARGIN, l: 12 + LANE.letterPx * Math.min(letters, 22) } : MARGIN;
    this.series = chart.lines.map((line, i) => this.seriesOf(line, chart.lines.length - 1 - i));
    const keyed = [...chart.lines];
    if (chart.target !== null) {
      const level = { name: "target", colour: "ink", dash: DOTTED, values: Array(this.steps).fill(chart.target) };
      keyed.push(level);
      this.series.push(this.seriesOf(level));
    }

    const { section, top } = card(byId("charts"), chart.title);
    addSaveButton(top, () => this.save());
    const key = element("ul", section, { className: "key" });
    this.readouts = keyed.map(({ name, colour, dash, values }) => {
      const item = element("li", key);
      item.innerHTML = `<svg width="24" height="8"><path d="M0 4h24" stroke-width="2.5"/></svg>`;
      Object.assign(item.firstChild.style, { stroke: `var(--${colour})`, strokeDasharray: dash.map((d) => 2 * d).join() });
      item.append(name);
      return { values, output: element("b", item) };
    });
    this.frame = element("div", section, { className: "frame" });
    this.plot = element("div", this.frame);
    this.cursor = element("div", this.frame, { className: "cursor" });
    paragraphs(section, [chart.note], "note");
    this.listen(seek);
  }

  // The value at index i is that of the step which ends at this time.
  timeOf(step) {
    return Number(((step + 1) * this.scene.step_s).toFixed(6));
  }

  seriesOf({ name, colour, dash, values, lane }, row) {
    const x = values.map((_, step) => this.timeOf(step));
    if (!lane) return { name, colour, dash, x, y: values };
    const [low, high] = lane;
    const y = values.map((value) => row + LANE.filled * (value - low) / (high - low));
    return { name: `${name}, ${low} to ${high}`, colour, x, y };
  }

  forecastOf({ name, colour, forecasts }) {
    if (!forecasts?.[this.step + 1]) return [];
    const { mean, low, high } = forecasts[this.step + 1];
    const x = mean.map((_, i) => this.timeOf(this.step + 1 + i));
    const band = low ? [{ name: `${name}: 90% band`, kind: "band", colour, x, y: mean, low, high }] : [];
    return [{ name: `${name}: forecast`, colour, dash: DASHED, width: 2.5, x, y: mean }, ...band];
  }

  figure() {
    const series = [...this.series, ...this.lines.flatMap((line) => this.forecastOf(line))];
    const x = { label: this.scene.time_label, range: this.window.map((step) => this.timeOf(step - 1)) };
    if (this.inLanes) {
      const ticks = this.lines.toReversed().map((line, row) => [row + LANE.filled / 2, line.name]);
      return { x, y: { label: "", range: [0, ticks.length], ticks }, series };
    }
    const drawn = series.flatMap((own) => [...own.y, ...(own.high ?? [])]).filter((y) => y !== null);
    const [low, high] = drawn.reduce(([a, b], y) => [Math.min(a, y), Math.max(b, y)], Array(2).fill(this.target ?? 0));
    const pad = 0.05 * (high - low || 1);
    return { x, y: { label: this.unit, range: [low - pad, high + pad] }, series };
  }

  show(step) {
    const isFirst = this.step === undefined;
    this.step = step;
    for (const { values, output } of this.readouts) output.textContent = values[step] ?? "–";
    if (!isFirst && !this.follows) return;
    if (!this.grip?.isDragging) {  // under a finger the window stays, or it would run away
      const ahead = this.horizon + WINDOW.spareSteps;
      const from = Math.max(0, step + 1 + ahead - WINDOW.widths * ahead);
      this.window = this.follows ? [from, from + WINDOW.widths * ahead] : [0, this.steps];
    }
    const { data, layout } = plotOf(this.figure(), pageTheme());
    const height = this.inLanes ? 40 + LANE.heightPx * this.lines.length : 150;
    Object.assign(layout, { height, margin: this.margin, showlegend: false, font: { ...layout.font, size: 11 } });
    layout.xaxis.automargin = layout.yaxis.automargin = false;  // the cursor relies on the margins
    Plotly.react(this.plot, data, layout, { staticPlot: true });
  }

  moveCursor(position) {
    const [[from, until], { l, r }] = [this.window, this.margin];
    const share = ((this.follows ? this.step : position) + 1 - from) / (until - from);
    this.cursor.style.left = `calc(${l}px + ${Math.max(0, Math.min(share, 1))} * (100% - ${l + r}px))`;
  }

  listen(seek) {
    const seekTo = (event) => {
      const [box, [from, until], { l, r }] = [this.frame.getBoundingClientRect(), this.window, this.margin];
      const share = Math.max(0, Math.min((event.clientX - box.left - l) / (box.width - l - r), 1));
      seek(Math.round(from + share * (until - from)) - 1);
    };
    this.frame.onpointerdown = (event) => {
      if (event.button) return;
      this.grip = { x: event.clientX, isDragging: event.pointerType === "mouse" };
      this.frame.setPointerCapture(event.pointerId);
      this.frame.onpointermove(event);
    };
    this.frame.onpointermove = (event) => {
      if (!this.grip) return;
      this.grip.isDragging ||= Math.abs(event.clientX - this.grip.x) > TOUCH_SLACK_PX;
      if (this.grip.isDragging) seekTo(event);
    };
    // The browser cancels the pointer when it takes a touch for scrolling.
    this.frame.onpointerup = this.frame.onpointercancel = (event) => {
      if (this.grip && event.type === "pointerup") seekTo(event);
      this.grip = null;
      this.show(this.step);
      this.moveCursor(this.step);
    };
  }

  save() {
    const figure = this.figure();
    const [now, clock] = [this.timeOf(this.step), this.scene.clock.replace("{}", this.timeOf(this.step))];
    figure.series.push({ name: `cursor, at ${clock}`, colour: "ink", width: 1, x: [now, now], y: figure.y.range });
    const about = `${this.subject.join(", ")}. One episode, of seed ${this.scene.seed}.`;
    const notes = [this.note, ...this.scene.summary.warnings];
    saveSvg({ ...figure, title: this.title, about, notes }, [...this.subject, clock]);
  }
}
