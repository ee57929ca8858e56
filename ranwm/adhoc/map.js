// One round of an ad hoc network: the roles during it, and the batteries after it.
"use strict";

// Returns a line of text about the round.
function paintMap(canvas, { ground }, map, round) {
  const [HEAD, MEMBER, UNSERVED, EMPTY] = "HMUx";  // as player.py writes them
  const pen = new Pen(canvas, ground.extent_m);
  const nodes = ground.positions_m[round].map((metres, i) => (
    { metres, at: pen.place(metres), role: map.roles[round][i], charge: map.charges[round][i] }));
  const active = nodes.filter((node) => [HEAD, MEMBER, UNSERVED].includes(node.role));
  const [links, uplinks] = [[], []];
  active.forEach(({ metres: [x, y, z], at, role }, i) => {
    let nearest = { gap: Infinity };
    active.forEach((other, j) => {
      const to = other.metres;
      const gap = (to[0] - x) ** 2 + (to[1] - y) ** 2 + (to[2] - z) ** 2;
      if (j < i && gap <= ground.range_m ** 2) links.push([at, other.at]);
      if (other.role === HEAD && gap < nearest.gap) nearest = { gap, at: other.at };
    });
    if (role === MEMBER) uplinks.push([at, nearest.at]);
  });
  pen.lines(links, "grey", 1);
  pen.lines(uplinks, "blue", 2);

  const radius = Math.max(2, Math.min(5, 0.09 * Math.sqrt(pen.width * pen.height / nodes.length)));
  const playing = (role) => active.filter((node) => node.role === role);
  // Heads come last, so that no other role covers them.
  for (const [role, shape, colour] of [[MEMBER, DISC, "blue"], [UNSERVED, TRIANGLE, "wine"], [HEAD, SQUARE, "vermilion"]]) {
    const size = role === HEAD ? 1.25 * radius : radius;
    for (const { at, charge } of playing(role)) {
      pen.mark(at, 1.75 * size, DISC, "paper");
      if (charge !== EMPTY) pen.ring(at, 1.75 * size, (Number(charge) + 1) / 10, "green", radius / 2.5);
    }
    for (const { at } of playing(role)) pen.mark(at, size, shape, colour);
  }
  const dead = nodes.filter((node) => node.charge === EMPTY);
  const crosses = dead.flatMap(({ at: [x, y] }) => [radius, -radius].map((r) => [[x - r, y - radius], [x + r, y + radius]]));
  pen.lines(crosses, "ink", 1.2);
  const [heads, members, unserved] = [HEAD, MEMBER, UNSERVED].map((role) => playing(role).length);
  return `In the round: ${heads + members} served (${heads} as heads), ${unserved} unserved. `
    + `After it: ${nodes.length - dead.length} alive, ${dead.length} dead.`;
}
