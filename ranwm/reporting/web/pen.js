// Drawing a map in CSS pixels, in the theme's colours by name. `place` turns metres into pixels.
"use strict";
const TAU = 2 * Math.PI;
const [DISC, SQUARE, TRIANGLE, DIAMOND] = [0, 1, 2, 3];

class Projection {
  constructor(canvas, [west, south, east, north]) {
    this.size = canvas.clientWidth;
    this.perMetre = (this.size - 24) / Math.max(east - west, north - south, 1);
    this.middle = [(west + east) / 2, (south + north) / 2];
  }

  // North is up.
  place([x, y]) {
    const half = this.size / 2;
    return [half + (x - this.middle[0]) * this.perMetre, half - (y - this.middle[1]) * this.perMetre];
  }
}

class Pen extends Projection {
  constructor(canvas, extent) {
    super(canvas, extent);
    canvas.width = canvas.height = Math.round(this.size * devicePixelRatio);
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.theme = pageTheme();
    const metres = 10 ** Math.floor(Math.log10(this.size / 3 / this.perMetre));
    this.lines([[[8, this.size - 6], [8 + metres * this.perMetre, this.size - 6]]], "ink", 2);
    this.text(`${metres} m`, [8, this.size - 12], "left");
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
