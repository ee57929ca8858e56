// A report is a list of figures, each with Plotly traces.
"use strict";
for (const figure of DATA.figures) {
  const { section, top } = card(document.getElementById("figures"), figure.title);
  const plot = element("div", section);
  const label = (value) => (typeof value === "string" ? plain(value) : value);
  const traces = figure.traces.map((t) => ({ ...t, name: plain(t.name), x: t.x.map(label) }));
  const layout = {
    height: 340,
    font: { family: "system-ui, sans-serif", size: 12 },
    margin: { l: 60, r: 10, t: 10, b: 40 },
    showlegend: true,
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: axis(figure.x, { automargin: true, ...figure.x_axis }),
    yaxis: axis(figure.y, { automargin: true, ...figure.y_axis }),
  };
  Plotly.newPlot(plot, traces, layout, { displayModeBar: false, responsive: true });
  addSaveButton(top, plot, figure.title);
}
// The grid settles only once every card is in it.
document.querySelectorAll(".js-plotly-plot").forEach(Plotly.Plots.resize);
