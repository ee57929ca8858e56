// Drawing a map in CSS pixels, in the theme's colours by name. `place` turns metres into pixels.
"use strict";
const TAU = 2 * Math.PI;
const [DISC, SQUARE, TRIANGLE, DIAMOND] = [0, 1, 2, 3];
const EDGE_PX = { sides: 14, below: 34 };  // the scale is drawn below

class Projection {
  constructor(canvas, [west, south, east, north]) {
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    const room = [this.width - 2 * EDGE_PX.sides, this.height - EDGE_PX.sides - EDGE_PX.below];
    const filling = [room[0] / (east - west), room[1] / (north - south)];
    // An area that would fill under half of the map, such as a road, is stretched across it.
    this.isStretched = Math.max(...filling) > 2 * Math.min(...filling);
    this.perMetre = this.isStretched ? filling : Array(2).fill(Math.min(...filling));
    this.middleM = [(west + east) / 2, (south + north) / 2];
    this.middlePx = room.map((px) => EDGE_PX.sides + px / 2);
  }

  // North is up.
  place(metres) {
    return [1, -1].map((sign, i) => this.middlePx[i] + sign * (metres[i] - this.middleM[i]) * this.perMetre[i]);
  }
}

class Pen extends Projection {
  constructor(canvas, extent) {
    super(canvas, extent);
    [canvas.width, canvas.height] = [this.width, this.height].map((px) => Math.round(px * devicePixelRatio));
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.theme = pageTheme();
    const [[across, up], y] = [this.perMetre, this.height - 4];
    const metres = Number(`1e${Math.floor(Math.log10(this.width / 4 / across))}`);
    this.lines([[[8, y], [8 + metres * across, y]]], "ink", 2);
    this.text(`${metres} m`, [8, y - 6], "left");
    const stretch = `${up > across ? "north–south" : "east–west"} stretched ${Math.round(Math.max(up / across, across / up))}×`;
    if (this.isStretched) this.text(stretch, [this.width - 8, y], "right");
  }

  shade(name) {
    return DATA.colours[name][this.theme];
  }

  faded(opacity, draw) {
    this.context.globalAlpha = opacity;
    draw();
    this.context.globalAlpha = 1;
  }

  paint(trace, fill, stroke, width = 1, dash = []) {
    const context = this.context;
    context.beginPath();
    context.setLineDash(dash);
    trace(context);
    if (fill) Object.assign(context, { fillStyle: this.shade(fill) }).fill();
    if (stroke) Object.assign(context, { strokeStyle: this.shade(stroke), lineWidth: width }).stroke();
    context.setLineDash([]);
  }

  lines(pairs, colour, width) {
    this.paint((c) => pairs.forEach(([a, b]) => { c.moveTo(...a); c.lineTo(...b); }), null, colour, width);
  }

  ring([x, y], radius, share, colour, width, dash) {
    this.paint((c) => c.arc(x, y, radius, -TAU / 4, TAU * (share - 0.25)), null, colour, width, dash);
  }

  // Shapes differ as well as colours.
  mark([x, y], radius, shape, fill, stroke, width) {
    const [corners, turn] = [[24, 0], [4, 1 / 8], [3, -1 / 4], [4, 0]][shape % 4];
    const reach = radius * (shape % 4 === DISC ? 1 : 1.25);
    this.paint((c) => {
      for (let i = 0; i < corners; i++) {
        const angle = TAU * (i / corners + turn);
        c.lineTo(x + reach * Math.cos(angle), y + reach * Math.sin(angle));
      }
      c.closePath();
    }, fill, stroke, width);
  }

  text(words, [x, y], align = "center", size = 11, weight = "normal") {
    const font = `${weight} ${size}px system-ui, sans-serif`;
    const context = Object.assign(this.context, { font, textAlign: align, lineJoin: "round" });
    Object.assign(context, { strokeStyle: this.shade("paper"), lineWidth: 3 }).strokeText(words, x, y);
    Object.assign(context, { fillStyle: this.shade("ink") }).fillText(words, x, y);
  }
}
