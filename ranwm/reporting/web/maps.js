// Drawing one second of a network. Each painter returns a line of text about that second.
"use strict";
const INK = "#1d2430";
const TAU = 2 * Math.PI;

// Draws in CSS pixels; `place` turns metres into them, with north up.
class Pen {
  constructor(canvas, [west, south, east, north]) {
    const scale = window.devicePixelRatio;
    this.size = canvas.clientWidth;
    canvas.width = canvas.height = Math.round(this.size * scale);
    this.context = canvas.getContext("2d");
    this.context.scale(scale, scale);
    this.perMetre = (this.size - 24) / Math.max(east - west, north - south, 1);
    this.middle = [(west + east) / 2, (south + north) / 2];
    const metres = 10 ** Math.floor(Math.log10(this.size / 3 / this.perMetre));
    this.lines([[[8, this.size - 6], [8 + metres * this.perMetre, this.size - 6]]], INK, 2);
    this.text(`${metres} m`, [8, this.size - 12], "left");
  }

  place(x, y) {
    const half = this.size / 2;
    return [half + (x - this.middle[0]) * this.perMetre, half - (y - this.middle[1]) * this.perMetre];
  }

  paint(trace, fill, stroke, width = 1) {
    const context = this.context;
    context.beginPath();
    trace(context);
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    if (stroke) Object.assign(context, { strokeStyle: stroke, lineWidth: width }).stroke();
  }

  lines(pairs, colour, width) {
    this.paint((c) => pairs.forEach(([a, b]) => { c.moveTo(...a); c.lineTo(...b); }), null, colour, width);
  }

  ring([x, y], radius, share, colour, width) {
    this.paint((c) => c.arc(x, y, radius, -TAU / 4, TAU * (share - 0.25)), null, colour, width);
  }

  // Shapes differ as well as colours: 0 is a disc, 1 a square, 2 a triangle and 3 a diamond.
  mark([x, y], radius, shape, fill, stroke, width) {
    const [corners, turn] = [[20, 0], [4, 1 / 8], [3, -1 / 4], [4, 0]][shape % 4];
    const reach = radius * (shape % 4 ? 1.25 : 1);
    this.paint((c) => {
      for (let i = 0; i < corners; i++) {
        const angle = TAU * (i / corners + turn);
        c.lineTo(x + reach * Math.cos(angle), y + reach * Math.sin(angle));
      }
      c.closePath();
    }, fill, stroke, width);
  }

  text(words, [x, y], align = "center", size = 11) {
    const context = Object.assign(this.context, { font: `${size}px system-ui, sans-serif`, textAlign: align });
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 3, lineJoin: "round" }).strokeText(words, x, y);
    Object.assign(context, { fillStyle: INK }).fillText(words, x, y);
  }
}

function paintRan(canvas, map, second, chosenCell) {
  const scene = DATA.scenes[map.scene];
  const pen = new Pen(canvas, scene.extent_m);
  const sites = scene.sites_m.map(([x, y]) => pen.place(x, y));
  const radius = Math.max(5, Math.min(16, scene.spacing_m * pen.perMetre * 0.13));
  const isRoomy = radius >= 13;
  const users = scene.users[second].map(([x, y, cell, slice]) => ({ at: pen.place(x, y), cell, slice }));
  pen.lines(users.map((user) => [user.at, sites[user.cell]]), isRoomy ? "#d5dae1" : "#e6e9ee", 1);
  for (const user of users) pen.mark(user.at, isRoomy ? 3.5 : 2, user.slice, scene.colours[user.slice]);

  sites.forEach(([x, y], cell) => {
    const [load, powerDb, edgeJobs, announced] = map.cells[second][cell];
    const shade = Math.round(255 - 90 * 10 ** (powerDb / 10));
    pen.mark([x, y], radius, 0, `rgb(255, ${shade + 30}, ${2 * shade - 270})`, "#aeb6c2", 3);
    pen.ring([x, y], radius, load, INK, cell === chosenCell ? 6 : 3.5);
    pen.text(cell, [x, y + 4], "center", radius < 8 ? 9 : 11);
    const bar = Math.min(edgeJobs, 10) * radius / 5;
    pen.paint((c) => c.rect(x + radius + 4, y + radius - bar, radius / 3, bar), "#CC79A7");
    if (isRoomy) pen.text(`${Math.round(100 * load)}%, ${powerDb.toFixed(1)} dB`, [x, y + radius + 15]);
    if (isRoomy && edgeJobs) pen.text(`${edgeJobs} at GPU`, [x, y + radius + 27]);
    if (announced) {
      pen.context.setLineDash([4, 3]);
      pen.ring([x, y], radius + 9, 1, "#0072B2", 2);
      pen.context.setLineDash([]);
      pen.text(isRoomy ? `+${announced} announced` : `+${announced}`, [x, y - radius - 13]);
    }
  });

  let words = `${users.length} users.`;
  if (map.cloud) {
    const [jobs, tenants] = map.cloud[second];
    const at = [pen.size - 34, 26];
    pen.mark(at, 19, 0, "#fff", "#aeb6c2", 6);
    pen.ring(at, 19, jobs / Math.max(jobs + tenants, 1), "#CC79A7", 6);
    pen.text("cloud", [at[0], at[1] + 4], "center", 10);
    pen.text(`${jobs} ours, ${tenants} others`, [pen.size - 2, 62], "right");
    words += ` Cloud GPU: ${jobs} of our jobs and ${tenants} other tenants.`;
  }
  return words;
}

function paintAdHoc(canvas, map, second) {
  const scene = DATA.scenes[map.scene];
  const pen = new Pen(canvas, scene.extent_m);
  const where = scene.positions_m[second];
  // A node is a letter for its role (Head, Member, Unserved, Dead, Absent) and a digit of charge.
  const nodes = where.map(([x, y], i) => (
    { at: pen.place(x, y), role: map.roles[second][i], charge: (Number(map.charges[second][i]) + 1) / 10, i }));
  const living = nodes.filter((node) => "HMU".includes(node.role));
  const links = [];
  const uplinks = [];
  for (const node of living) {
    let nearest = { gap: Infinity };
    const [x, y, z] = where[node.i];
    for (const other of living) {
      const to = where[other.i];
      const gap = (to[0] - x) ** 2 + (to[1] - y) ** 2 + (to[2] - z) ** 2;
      if (other.i < node.i && gap <= scene.range_m ** 2) links.push([node.at, other.at]);
      if (other.role === "H" && gap < nearest.gap) nearest = { gap, at: other.at };
    }
    if (node.role === "M") uplinks.push([node.at, nearest.at]);
  }
  pen.lines(links, "#e8ebef", 1);
  pen.lines(uplinks, "#56B4E9", 1.2);
  const radius = Math.max(2, Math.min(5, 0.09 * pen.size / Math.sqrt(nodes.length)));
  for (const { at, role, charge } of nodes) {
    if (role === "D") pen.text("×", [at[0], at[1] + 4], "center", 3 * radius);
    if (!"HMU".includes(role)) continue;
    const [shape, fill] = { H: [1, "#D55E00"], M: [0, "#0072B2"], U: [2, "#999999"] }[role];
    pen.mark(at, radius, shape, fill);
    pen.ring(at, radius * 1.75, charge, "#009E73", radius / 2.5);
  }
  const count = (role) => nodes.filter((node) => node.role === role).length;
  return `${count("H")} heads, ${count("M")} members, ${count("U")} unserved, ${count("D")} dead.`;
}

const PAINTERS = { ran: paintRan, adhoc: paintAdHoc };
