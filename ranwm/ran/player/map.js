// One step of a RAN. Place 0 is the whole network, and each later one a cell.
"use strict";

function placeAt(canvas, { ground }, [x, y]) {
  const projection = new Projection(canvas, ground.extent_m);
  const gaps = ground.sites_m.map((site) => projection.place(site)).map((at) => Math.hypot(at[0] - x, at[1] - y));
  return 1 + gaps.indexOf(Math.min(...gaps));
}

// Returns a line of text about the step.
function paintMap(canvas, { ground }, map, step, place) {
  const pen = new Pen(canvas, ground.extent_m);
  const sites = ground.sites_m.map((site) => pen.place(site));
  const spacing = ground.spacing_m * Math.min(...pen.perMetre);
  const radius = Math.max(5, Math.min(16, 0.13 * spacing));
  const isRoomy = radius >= 13;
  const chosen = place - 1;
  const emphasised = (cell, draw) => pen.faded(place && cell !== chosen ? 0.35 : 1, draw);
  const halo = Math.max(2.2 * radius, Math.min(0.5 * spacing, 70));
  if (place) pen.faded(0.16, () => pen.mark(sites[chosen], halo, DISC, "blue"));

  const users = ground.users[step].map(([x, y, cell, slice]) => ({ at: pen.place([x, y]), cell, slice }));
  for (const { at, cell } of users) emphasised(cell, () => pen.lines([[at, sites[cell]]], "grey", 1));
  for (const { at, cell, slice } of users) {
    emphasised(cell, () => pen.mark(at, isRoomy || cell === chosen ? 3.5 : 2, slice, ground.colours[slice]));
  }

  sites.forEach(([x, y], cell) => {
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
    pen.ring(sites[chosen], halo, 1, "blue", 2.5);
    pen.text(`cell ${chosen}`, [sites[chosen][0], Math.max(14, sites[chosen][1] - halo - 5)], "center", 14, "bold");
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
