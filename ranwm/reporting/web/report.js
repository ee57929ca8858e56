// A report: the verdict and its warnings, then figures and tables.
"use strict";
const KEY = { letterPx: 7, samplePx: 60, linePx: 20 };
const HAS_TOUCH = matchMedia("(any-pointer: coarse)").matches;

paragraphs(byId("summary"), [DATA.verdict], "verdict");
paragraphs(byId("summary"), DATA.warnings, "warning");
paragraphs(byId("summary"), [DATA.about], "note");
DATA.tables.forEach((table) => addTable(byId("tables"), table));

const isHidden = (plot, i) => plot.data?.[i].visible === "legendonly";
const plots = DATA.figures.map((figure) => {
  const { section, top } = card(byId("figures"), figure.title);
  const plot = element("div", section);
  addSaveButton(top, () => {
    const { shown = [], hidden = [] } = Object.groupBy(figure.series, (_, i) => (isHidden(plot, i) ? "hidden" : "shown"));
    saveSvg({ ...figure, series: shown, notes: [...figure.notes, hiddenNote(hidden)] });
  });
  paragraphs(section, figure.notes, "note");
  return plot;
});

function draw() {
  const widths = plots.map((plot) => plot.clientWidth);
  DATA.figures.forEach((figure, i) => {
    const { data, layout } = plotOf(figure, pageTheme());
    data.forEach((trace, own) => (trace.visible = isHidden(plots[i], own) ? "legendonly" : true));
    const names = data.filter((trace) => trace.showlegend).map((trace) => trace.name.length);
    const entryPx = KEY.samplePx + KEY.letterPx * Math.max(...names);
    const keyPx = KEY.linePx * Math.ceil(names.length / Math.max(1, Math.floor((widths[i] - 70) / entryPx)));
    Object.assign(layout, { width: widths[i], height: 290 + keyPx, margin: { l: 56, r: 10, t: 14 + keyPx, b: 40 } });
    Object.assign(layout.legend, { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", maxheight: 1 });
    if (HAS_TOUCH) {  // where a finger scrolls the page, it must not zoom
      layout.dragmode = false;
      layout.xaxis.fixedrange = layout.yaxis.fixedrange = true;
    }
    Plotly.react(plots[i], data, layout, { displayModeBar: false });
  });
}

whenLookChanges(draw);
draw();
