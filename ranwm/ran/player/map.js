// One step of a RAN. Place 0 is the whole network, and each later one a cell.
"use strict";

function placeAt(canvas, { ground }, [x, y]) {
  const projection = new Projection(canvas, ground.extent_m);
  const gaps = ground.cells_m.map((cell) => projection.place(cell)).map((at) => Math.hypot(at[0] - x, at[1] - y));
  return 1 + gaps.indexOf(Math.min(...gaps));
}

// A sector's mark stands ahead of its site, in a fan as wide as its beam.
function paintSector(pen, [x, y], centre) {
  const [east, north] = [centre[0] - x, centre[1] - y];
  const [reach, azimuth] = [1.4 * Math.hypot(east, north), Math.atan2(north, east)];
  if (!reach) return;
  const arc = [-3, -2, -1, 0, 1, 2, 3].map((k) => azimuth + (k / 6) * (65 / 360) * TAU)
    .map((angle) => [x + reach * Math.cos(angle), y + reach * Math.sin(angle)]);
  pen.faded(0.2, () => pen.paint((c) => [[x, y], ...arc].forEach((at) => c.lineTo(...pen.place(at))), "blue"));
  pen.mark(pen.place([x, y]), 2.5, DISC, "ink");
}

// With wraparound, a user hears the copy of its site that is nearest.
function nearestCopy({ sites_m, shifts_m }, cell, [x, y]) {
  const copies = shifts_m.map(([east, north]) => [sites_m[cell][0] + east, sites_m[cell][1] + north]);
  const gaps = copies.map((copy) => Math.hypot(copy[0] - x, copy[1] - y));
  return copies[gaps.indexOf(Math.min(...gaps))];
}

// Returns a line of text about the step.
function paintMap(canvas, { ground }, map, step, place) {
  const pen = new Pen(canvas, ground.extent_m);
  const cells = ground.cells_m.map((cell) => pen.place(cell));
  const spacing = ground.spacing_m * Math.min(...pen.perMetre);
  const radius = Math.max(5, Math.min(16, 0.13 * spacing));
  const isRoomy = radius >= 13;
  const chosen = place - 1;
  const emphasised = (cell, draw) => pen.faded(place && cell !== chosen ? 0.35 : 1, draw);
  const halo = Math.max(2.2 * radius, Math.min(0.5 * spacing, 70));
  if (ground.hall_m) {
    const [[left, bottom], [right, top]] = [[0, 0], ground.hall_m].map((corner) => pen.place(corner));
    pen.paint((c) => c.rect(left, top, right - left, bottom - top), null, "grey", 2);
  }
  ground.sites_m.forEach((site, cell) => paintSector(pen, site, ground.cells_m[cell]));
  if (place) pen.faded(0.16, () => pen.mark(cells[chosen], halo, DISC, "blue"));

  const users = ground.users[step].map(([x, y, cell, slice]) => (
    { at: pen.place([x, y]), site: pen.place(nearestCopy(ground, cell, [x, y])), cell, slice }));
  for (const { at, site, cell } of users) emphasised(cell, () => pen.lines([[at, site]], "grey", 1));
  for (const { at, cell, slice } of users) {
    emphasised(cell, () => pen.mark(at, isRoomy || cell === chosen ? 3.5 : 2, slice, ground.colours[slice]));
  }

  cells.forEach(([x, y], cell) => {
    const { load, power_db, edge_jobs, announced, handed_over } = Object.fromEntries(
      Object.entries(map.cells).map(([name, values]) => [name, values[step][cell]]));
    pen.mark([x, y], radius, DISC, "paper", "faint", 3);
    pen.faded(10 ** (power_db / 10), () => pen.mark([x, y], radius - 1.5, DISC, "orange"));
    pen.ring([x, y], radius, load, "ink", 3.5);
    pen.text(cell, [x, y + 4], "center", radius < 8 ? 9 : 11);
    const bar = Math.min(edge_jobs, 10) * radius / 5;
    pen.paint((c) => c.rect(x + radius + 4, y + radius - bar, radius / 3, bar), "pink");
    if (isRoomy) pen.text(`${Math.round(100 * load)}%, ${power_db.toFixed(1)} dB`, [x, y + radius + 17]);
    if (isRoomy && edge_jobs) pen.text(`${edge_jobs} at GPU`, [x, y + radius + 29]);
    if (handed_over) pen.mark([x, y], radius + 2, SQUARE, null, "wine", 2);
    if (announced) {
      pen.ring([x, y], radius + 9, 1, "blue", 2, [4, 3]);
      pen.text(isRoomy ? `+${announced} announced` : `+${announced}`, [x, y - radius - 13]);
    }
  });
  if (place) {
    pen.ring(cells[chosen], halo, 1, "blue", 2.5);
    pen.text(`cell ${chosen}`, [cells[chosen][0], Math.max(14, cells[chosen][1] - halo - 5)], "center", 14, "bold");
  }

  let words = `${users.length} users.`;
  if (map.cloud) {
    const [jobs, tenants] = [map.cloud.jobs[step], map.cloud.tenants[step]];
    const at = [pen.width - 34, 26];
    pen.mark(at, 19, DISC, "paper", "faint", 6);
    pen.ring(at, 19, jobs / Math.max(jobs + tenants, 1), "pink", 6);
    pen.text("cloud", [at[0], at[1] + 4], "center", 10);
    words += ` Cloud GPU: ${jobs} of our jobs and ${tenants} other tenants.`;
  }
  return `${words} ${place ? `Choose cell ${chosen} again for all cells.` : "Choose a cell on the map to chart it alone."}`;
}
