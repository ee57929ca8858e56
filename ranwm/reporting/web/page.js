// What every page shares: its data, its theme, and its cards of text.
"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Read from the page, since a browser may darken it by itself while the system's theme is light.
function pageTheme() {
  return getComputedStyle(byId("summary")).backgroundColor === "rgb(255, 255, 255)" ? "light" : "dark";
}

function element(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function paragraphs(parent, lines, className) {
  for (const textContent of lines) if (textContent) element("p", parent, { className, textContent });
}

function card(parent, title) {
  const section = element("section", parent);
  const top = element("div", section, { className: "top" });
  element("h2", top, { textContent: title });
  return { section, top };
}

function addTable(parent, { title, header, rows, notes, named_columns }) {
  const { section } = card(parent, title);
  const table = element("table", element("div", section, { className: "sideways", tabIndex: 0 }));
  [header, ...rows].forEach((cells, line) => {
    const row = element("tr", table);
    cells.forEach((textContent, column) => {
      element(line ? "td" : "th", row, { textContent, className: column < named_columns ? "name" : "" });
    });
  });
  paragraphs(section, notes, "note");
}

// Width decides how plots are drawn. A phone changes its height at every scroll, so that does not.
function whenLookChanges(redraw) {
  let width = innerWidth;
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  addEventListener("resize", () => {
    if (innerWidth !== width) redraw();
    width = innerWidth;
  });
}

const termList = element("dl", card(byId("terms"), "What the words mean").section);
for (const [term, meaning] of DATA.terms) {
  element("dt", termList, { textContent: term });
  element("dd", termList, { textContent: meaning });
}
