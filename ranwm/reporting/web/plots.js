// A figure, as figures.py describes it, in Plotly's terms: for the page, or saved as SVG.
"use strict";
const LINE_PX = 1.8;
const SAVED = { width: 760, plotHeight: 300, letters: 115, boldLetters: 90, linePx: 16 };

// Plotly reads a few HTML tags in its text, and users' names must stay text.
function plain(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function wrapped(text, letters) {
  return (text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "gu")) ?? []).map(plain);
}

const brief = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;

function hiddenNote(series) {
  return series.length ? `Hidden: ${series.map((own) => own.name).join(", ")}.` : "";
}

function traceOf(series, figure, shade) {
  const { x, y, low = [], high = [], kind = "line", dash = [], width = LINE_PX } = series;
  const color = shade(series.colour);
  const named = { name: wrapped(series.name, 40).join("<br>"), showlegend: Boolean(series.name) };
  if (kind === "band") {
    const outline = { x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()] };
    const fillcolor = color + Math.round(255 * DATA.band_opacity).toString(16);
    const ends = low.map((end, i) => [end, high[i]].map(brief).join(" to "));
    const hover = { hoveron: "points", hoverinfo: "x+text+name", text: [...ends, ...ends.toReversed()] };
    return { ...named, ...outline, ...hover, mode: "lines", line: { color, width: 0 }, fill: "toself", fillcolor };
  }
  const error_y = {
    visible: low.length > 0,
    array: high.map((end, i) => (end === null ? null : end - y[i])),
    arrayminus: low.map((end, i) => (end === null ? null : y[i] - end)),
    color: kind === "bars" ? shade("ink") : color,
    thickness: 1.2,
    width: 3,
  };
  const hoverinfo = figure.x.categories ? "y+name" : "x+y+name";
  const common = { ...named, x, y, error_y, hoverinfo };
  const outlined = { color, line: { color, width: 2 } };  // or a bar of zero would look missing
  if (kind === "bars") return { ...common, type: "bar", width: series.bar_width, marker: outlined };
  const cloud = series.is_cloud ? { size: 5, opacity: DATA.cloud_opacity } : { size: 8 };
  return {
    ...common,
    mode: kind.replace("line", "lines").replace("points", "markers"),
    line: { color, width, dash: dash.map((length) => `${length * LINE_PX}px`).join() || "solid" },
    marker: { color, symbol: series.symbol, ...cloud },
  };
}

function axisOf({ label, percent, log, from_zero, range, ticks = [], categories }, shade) {
  const tickLines = ticks.map(([, words]) => wrapped(words, 22).join("<br>"));
  return {
    title: { text: plain(label), standoff: 6 },
    type: log ? "log" : "linear",
    rangemode: from_zero ? "tozero" : "normal",
    ...(range && { range: log ? range.map(Math.log10) : [...range] }),
    ...(ticks.length && { tickvals: ticks.map(([at]) => at), ticktext: tickLines }),
    ...(percent && { tickformat: ".6~%" }),  // with as many decimals as tell the ticks apart
    hoverformat: percent ? ".3~%" : ",.4~r",
    exponentformat: "power",
    minexponent: 6,
    showgrid: !categories,
    zeroline: !categories,
    gridcolor: shade("grid"),
    zerolinecolor: shade("faint"),
    automargin: true,
  };
}

function plotOf(figure, theme) {
  const shade = (name) => DATA.colours[name][theme];
  const layout = {
    font: { family: "system-ui, sans-serif", size: 12, color: shade("ink") },
    paper_bgcolor: shade("paper"),
    plot_bgcolor: shade("paper"),
    barmode: "overlay",
    showlegend: true,
    legend: { traceorder: "normal", itemwidth: 40 },
    hoverlabel: { namelength: -1 },
    xaxis: axisOf(figure.x, shade),
    yaxis: axisOf(figure.y, shade),
  };
  return { data: figure.series.map((series) => traceOf(series, figure, shade)), layout };
}

// The file holds all that its reader needs, on white. `subject` tells its name from the others.
function saveSvg(figure, subject = []) {
  const { data, layout } = plotOf(figure, "light");
  const title = wrapped(figure.title, SAVED.boldLetters).map((line) => `<b>${line}</b>`);
  const head = [...title, ...[figure.about, ...figure.notes].flatMap((words) => wrapped(words, SAVED.letters))];
  const keyPx = 22 * data.filter((trace) => trace.showlegend).length;
  const margin = { l: 70, r: 10, t: 24 + SAVED.linePx * head.length, b: 50 };
  const heading = { text: head.join("<br>"), font: { size: 12 }, x: 0.01, y: 1, yanchor: "top", pad: { t: 20 } };
  const page = decodeURIComponent(location.pathname).split("/").at(-1).replace(/\.\w+$/, "");
  const words = [page, ...subject, figure.title].join(" ").replaceAll("θ", "theta");
  const filename = words.match(/[\p{L}\p{N}_.-]+/gu).join("-");
  const height = margin.t + Math.max(SAVED.plotHeight, keyPx) + margin.b;
  const saved = { data, layout: { ...layout, margin, title: heading } };
  Plotly.downloadImage(saved, { format: "svg", width: SAVED.width, height, filename });
}

function addSaveButton(top, onclick) {
  element("button", top, { className: "save", textContent: "Save SVG", onclick });
}
