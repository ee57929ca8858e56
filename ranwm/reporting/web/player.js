// One clock drives every map and chart. The address holds the view, so Back and links return to it.
"use strict";
const [playButton, scrub, speed] = ["play", "scrub", "speed"].map(byId);
const [scenePicker, runPicker, placePicker] = document.querySelectorAll("#pickers select");
const state = { position: 0, step: -1, steps: 1, playing: false, scene: null, maps: [], charts: [] };

// A choice that the options lack, such as a cell of a larger scene, becomes the first.
function offer(picker, options, wanted) {
  picker.replaceChildren(...options.map((text) => new Option(text, text)));
  picker.selectedIndex = Math.max(0, options.indexOf(wanted));
  picker.parentElement.hidden = DATA.side_by_side;
  return picker.selectedIndex;
}

function choices() {
  const time_s = state.scene ? Number((state.step * state.scene.step_s).toFixed(6)) : 0;
  return { scene: scenePicker.value, controller: runPicker.value, charts: placePicker.value, time_s };
}

function remember() {
  state.timer = clearTimeout(state.timer);
  history.replaceState(null, "", `#${new URLSearchParams(choices())}`);
}

function buildSummary({ summary }) {
  const summaries = [DATA.evidence, summary].filter(Boolean);
  paragraphs(byId("summary"), summaries.map((own) => own.verdict), "verdict");
  paragraphs(byId("summary"), new Set(summaries.flatMap((own) => own.warnings)), "warning");
  const gist = element("p", byId("summary"), { className: "note", textContent: `${DATA.gist} ` });
  for (const [id, textContent] of [["tables", "The numbers"], ["terms", "What the words mean"]]) {
    element("button", gist, { className: "link", textContent, onclick: () => byId(id).scrollIntoView() });
  }
  summaries.flatMap((own) => own.tables).forEach((table) => addTable(byId("tables"), table));
}

function buildMap(scene, run) {
  const { section } = card(byId("maps"), `${scene.name} under ${run.name}`);
  const canvas = element("canvas", section, { role: "img" });
  const [west, south, east, north] = scene.ground.extent_m;
  const shape = Math.max(1, Math.min((east - west) / (north - south), 6));
  canvas.style.aspectRatio = shape;
  byId("maps").className = shape > 2 ? "wide" : "";
  const caption = element("p", section, { className: "caption note" });
  const key = element("ul", section, { className: "key" });
  for (const [symbol, colour, meaning] of scene.key) {
    const item = element("li", key);
    element("span", item, { textContent: `${symbol} ` }).style.color = `var(--${colour})`;
    item.append(meaning);
  }
  if (window.placeAt) {
    canvas.style.cursor = "pointer";
    canvas.onclick = (event) => {
      const place = placeAt(canvas, scene, [event.offsetX, event.offsetY]);
      placePicker.selectedIndex = place === placePicker.selectedIndex ? 0 : place;
      build();
    };
  }
  return { run, canvas, caption };
}

function build(wanted = choices()) {
  const scene = DATA.scenes[offer(scenePicker, DATA.scenes.map((own) => own.name), wanted.scene)];
  const run = scene.runs[offer(runPicker, scene.runs.map((own) => own.name), wanted.controller)];
  const place = offer(placePicker, scene.places, wanted.charts);
  const scrolled = scrollY;
  state.charts.forEach((chart) => Plotly.purge(chart.plot));
  for (const id of ["summary", "maps", "charts", "tables"]) byId(id).replaceChildren();
  document.querySelector("main").className = DATA.side_by_side ? "several" : "single";

  buildSummary(scene);
  const redrawAll = () => state.charts.forEach((chart) => chart.draw());
  const view = (subject, chosen) => (chart) => (
    new ChartView(chart, scene, [...subject, scene.places[place]], chosen, seek, redrawAll));
  state.maps = (DATA.side_by_side ? scene.runs : [run]).map((own) => buildMap(scene, own));
  state.charts = [
    ...scene.charts[place].map(view([scene.name], run.label)),
    ...(run.charts[place] ?? []).map(view([scene.name, run.name])),
  ];
  Object.assign(state, { scene, step: -1, steps: state.charts[0].steps });
  scrub.max = state.steps - 1;
  seek(Math.round(wanted.time_s / scene.step_s) || 0);
  scrollTo(0, scrolled);
  remember();
}

function show(step) {
  state.step = scrub.value = step;
  byId("clock").value = scrub.ariaValueText = state.scene.clock.replace("{}", state.charts[0].timeOf(step));
  for (const { run, canvas, caption } of state.maps) {
    canvas.ariaLabel = caption.textContent = paintMap(canvas, state.scene, run.map, step, placePicker.selectedIndex);
  }
  state.charts.forEach((chart) => chart.show(step));
  state.timer ??= setTimeout(remember, 400);  // browsers limit how often the address may change
}

function seek(position) {
  state.position = Math.max(0, Math.min(position, state.steps - 1));
  if (Math.floor(state.position) !== state.step) show(Math.floor(state.position));
  state.charts.forEach((chart) => chart.moveCursor(state.position));
}

function setPlaying(playing) {
  if (playing && state.position >= state.steps - 1) seek(0);
  state.playing = playing;
  playButton.textContent = playing ? "Pause" : "Play";
  cancelAnimationFrame(state.request);
  let last;
  const tick = (now) => {
    seek(state.position + Math.min(now - (last ?? now), 250) / 1000 * speed.value / state.scene.step_s);
    last = now;
    if (state.position < state.steps - 1) state.request = requestAnimationFrame(tick);
    else setPlaying(false);
  };
  if (playing) state.request = requestAnimationFrame(tick);
}

function changeSpeed(steps) {
  speed.selectedIndex = Math.max(0, Math.min(speed.selectedIndex + steps, speed.length - 1));
}

playButton.onclick = () => setPlaying(!state.playing);
scrub.oninput = () => seek(Number(scrub.value));
byId("pickers").onchange = () => build();
document.onkeydown = (event) => {
  const stride = event.shiftKey ? 10 : 1;
  const action = {
    " ": () => setPlaying(!state.playing),
    ArrowLeft: () => seek(state.step - stride),
    ArrowRight: () => seek(state.step + stride),
    Home: () => seek(0),
    End: () => seek(Infinity),
    "+": () => changeSpeed(1),
    "=": () => changeSpeed(1),
    "-": () => changeSpeed(-1),
  }[event.key];
  const pressesButton = event.key === " " && event.target.tagName === "BUTTON";
  const scrollsTable = event.target.matches(".sideways") && event.target.scrollWidth > event.target.clientWidth;
  if (!action || pressesButton || scrollsTable || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
onpagehide = () => {
  setPlaying(false);
  remember();
};
onhashchange = () => build(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
whenLookChanges(() => build());
onhashchange();
