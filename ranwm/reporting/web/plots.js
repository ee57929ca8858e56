// What the player and the reports share: the page's data, and a card that holds one plot.
"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);
document.getElementById("about").textContent = DATA.about;

function element(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Plotly reads a few HTML tags in its text, and users' names must stay text.
function plain(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function axis(title, more = {}) {
  return { title: { text: plain(title), standoff: 4 }, gridcolor: "#e8ebef", zerolinecolor: "#c3c9d1", ...more };
}

function card(parent, title) {
  const section = element("section", parent);
  const top = element("div", section, { className: "top" });
  element("h2", top, { textContent: title });
  return { section, top };
}

function addSaveButton(top, plot, title) {
  const button = element("button", top, { className: "save", textContent: "SVG", title: "Save as SVG" });
  button.onclick = () => {
    const layout = { ...plot.layout, showlegend: true, legend: {}, margin: { l: 60, r: 10, t: 10, b: 50 } };
    const options = { format: "svg", width: 720, height: 400, filename: title.replace(/\W+/g, "-") };
    Plotly.downloadImage({ data: plot.data, layout }, options);
  };
}
