// One clock drives every map and chart. DATA.views holds a view for each choice of the pickers.
"use strict";
const MARGIN = { l: 48, r: 8, t: 4, b: 34 };
const WINDOW_S = 35;  // charts with forecasts follow the cursor, so that a few seconds can be read
const byId = (id) => document.getElementById(id);
const [playButton, scrub, speed] = ["play", "scrub", "speed"].map(byId);
const state = { time: 0, shown: -1, playing: false, seconds: 1, maps: [], charts: [], cell: -1 };

const pickers = DATA.pickers.map(({ label, options }) => {
  const holder = element("label", byId("pickers"), { textContent: `${label} ` });
  const select = element("select", holder, { name: label, onchange: build });
  options.forEach((text) => element("option", select, { textContent: text }));
  return select;
});

// The value at index i is that of the second which ends at time i + 1.
function seriesTraces(series) {
  const line = { color: series.colour, width: 1.5, dash: series.dotted ? "dot" : "solid" };
  const [low, high, lane] = series.lane ?? [];
  const y = series.lane ? series.values.map((value) => lane + 0.85 * (value - low) / (high - low)) : series.values;
  return { x: y.map((_, i) => i + 1), y, name: plain(series.name), mode: "lines", line };
}

function forecastTraces(series, second) {
  const [mean, low, high] = series.forecasts[Math.min(second + 1, series.forecasts.length - 1)];
  const x = second + 1 < series.forecasts.length ? mean.map((_, i) => second + 2 + i) : [];
  const outline = { x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()] };
  return [
    { ...outline, mode: "none", fill: "toself", fillcolor: `${series.colour}38`, showlegend: false },
    { x, y: mean, mode: "lines", showlegend: false, line: { color: series.colour, width: 2.5, dash: "4px,3px" } },
  ];
}

function buildChart(chart) {
  const { section, top } = card(byId("charts"), chart.title);
  const key = element("ul", section, { className: "key" });
  const readouts = chart.series.map((series) => {
    const item = element("li", key);
    Object.assign(element("i", item).style, { color: series.colour, borderTopStyle: series.dotted ? "dotted" : "solid" });
    item.append(series.name);
    return element("b", item);
  });
  const frame = element("div", section, { className: "frame" });
  const plot = element("div", frame);
  const cursor = element("div", frame, { className: "cursor" });
  if (chart.note) element("p", section, { className: "note", textContent: chart.note });
  addSaveButton(top, plot, chart.title);
  const traces = chart.series.map(seriesTraces);
  const forecast = chart.series.filter((series) => series.forecasts);
  const inLanes = chart.series.some((series) => series.lane);
  const means = forecast.flatMap((series) => series.forecasts.flatMap(([mean]) => mean));
  const drawn = traces.flatMap((trace) => trace.y).concat(means);
  const [low, high] = drawn.reduce(([a, b], y) => [Math.min(a, y), Math.max(b, y)], [0, 0]);
  const pad = 0.05 * (high - low || 1);
  const layout = {
    height: inLanes ? 40 + 22 * traces.length : 150,
    font: { family: "system-ui, sans-serif", size: 11 },
    margin: MARGIN,
    showlegend: false,
    xaxis: axis("time, s", { range: [0, state.seconds] }),
    yaxis: axis(chart.unit, inLanes
      ? { range: [0, traces.length], dtick: 1, showticklabels: false, gridcolor: "#c3c9d1" }
      : { range: [low - pad, high + pad] }),
  };
  frame.onpointerdown = frame.onpointermove = (event) => {
    const box = frame.getBoundingClientRect();
    const share = (event.clientX - box.left - MARGIN.l) / (box.width - MARGIN.l - MARGIN.r);
    const [from, until] = layout.xaxis.range;
    const dragsWindow = forecast.length && event.type === "pointermove";  // it would run away
    if (event.buttons && !dragsWindow) seek(Math.round(from + share * (until - from)) - 1);
  };
  return { ...chart, readouts, plot, cursor, layout, forecast, traces };
}

function buildMap(map) {
  const { section } = card(byId("maps"), map.title);
  const canvas = element("canvas", section, { role: "img" });
  const caption = element("p", section, { className: "caption note" });
  const key = element("ul", section, { className: "key" });
  for (const [symbol, colour, meaning] of map.key) {
    const item = element("li", key);
    element("span", item, { textContent: `${symbol} ` }).style.color = colour;
    item.append(meaning);
  }
  return { map, canvas, caption };
}

function build() {
  const view = pickers.reduce((level, select) => level[Math.min(select.selectedIndex, level.length - 1)], DATA.views);
  state.charts.forEach((chart) => Plotly.purge(chart.plot));
  byId("maps").replaceChildren();
  byId("charts").replaceChildren();
  const maps = view.maps.map((index) => DATA.maps[index]);
  document.querySelector("main").className = byId("maps").className = maps.length > 1 ? "several" : "single";
  Object.assign(state, { seconds: view.charts[0].series[0].values.length, cell: view.cell, shown: -1 });
  scrub.max = state.seconds - 1;
  state.maps = maps.map(buildMap);
  state.charts = view.charts.map(buildChart);
  seek(state.time);
}

function show(second) {
  const isFirst = state.shown < 0;
  state.shown = scrub.value = second;
  byId("clock").value = `${second + 1} s`;
  for (const { map, canvas, caption } of state.maps) {
    canvas.ariaLabel = caption.textContent = PAINTERS[map.kind](canvas, map, second, state.cell);
  }
  for (const chart of state.charts) {
    chart.series.forEach((series, i) => { chart.readouts[i].textContent = series.values[second]; });
    if (chart.forecast.length) {
      const from = Math.max(0, Math.min(second + 11, state.seconds) - WINDOW_S);
      chart.layout.xaxis = { ...chart.layout.xaxis, range: [from, Math.min(from + WINDOW_S, state.seconds)] };
    }
    if (isFirst || chart.forecast.length) {
      const traces = [...chart.traces, ...chart.forecast.flatMap((series) => forecastTraces(series, second))];
      Plotly.react(chart.plot, traces, chart.layout, { staticPlot: true });
    }
  }
}

function seek(time) {
  state.time = Math.max(0, Math.min(time, state.seconds - 1));
  if (Math.floor(state.time) !== state.shown) show(Math.floor(state.time));
  for (const { cursor, layout, forecast } of state.charts) {
    const [from, until] = layout.xaxis.range;
    const share = ((forecast.length ? state.shown : state.time) + 1 - from) / (until - from);
    cursor.style.left = `calc(${MARGIN.l}px + ${share} * (100% - ${MARGIN.l + MARGIN.r}px))`;
  }
}

function setPlaying(playing) {
  if (playing && state.time >= state.seconds - 1) seek(0);
  state.playing = playing;
  playButton.textContent = playing ? "Pause" : "Play";
  cancelAnimationFrame(state.request);
  let last;
  const tick = (now) => {
    seek(state.time + Math.min(now - (last ?? now), 250) / 1000 * speed.value);
    last = now;
    if (state.time < state.seconds - 1) state.request = requestAnimationFrame(tick);
    else setPlaying(false);
  };
  if (playing) state.request = requestAnimationFrame(tick);
}

function changeSpeed(steps) {
  speed.selectedIndex = Math.max(0, Math.min(speed.selectedIndex + steps, speed.length - 1));
}

playButton.onclick = () => setPlaying(!state.playing);
scrub.oninput = () => seek(Number(scrub.value));
document.onkeydown = (event) => {
  const stride = event.shiftKey ? 10 : 1;
  const action = {
    " ": () => setPlaying(!state.playing),
    ArrowLeft: () => seek(state.shown - stride),
    ArrowRight: () => seek(state.shown + stride),
    Home: () => seek(0),
    End: () => seek(Infinity),
    "+": () => changeSpeed(1),
    "=": () => changeSpeed(1),
    "-": () => changeSpeed(-1),
  }[event.key];
  const pressesButton = event.key === " " && event.target.tagName === "BUTTON";
  if (!action || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
let builtWidth = innerWidth;
window.onresize = () => {
  if (innerWidth !== builtWidth) build();
  builtWidth = innerWidth;
};
build();
