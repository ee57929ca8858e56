"""What an episode is judged by, tallied round by round."""

import numpy as np

from ransim_fast.adhoc.kernel import kernel
from ransim_fast.adhoc.network import Links

# Running totals for each node.
SERVED, ACTIVE, CHANGES, AS_HEAD, IN_BACKBONE, LIFE = range(6)
TALLIES = 6
LIFETIMES = ("first_death", "half_dead", "last_death")


@kernel
def tally(
    totals: np.ndarray,
    links: Links,
    served_by: np.ndarray,
    active: np.ndarray,
    changed: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Add a round to `totals` (TALLIES, episodes, nodes). `alive` is after the round."""
    first, neighbour, _ = links
    _, episodes, nodes = totals.shape

    # Two heads are joined in the backbone if a link runs between their clusters.
    parent, heads_under = np.arange(len(active)), np.zeros(len(active), np.int64)
    met, count = np.empty((len(neighbour) + 1, 2), np.int32), 0
    met_by = np.full(len(active) + 1, -1, np.int32)
    for u in range(len(active)):
        own = served_by[u]
        if own >= 0:  # pairs are listed without a branch, and most repeats are left out
            for k in range(np.uint64(first[u]), np.uint64(first[u + 1])):
                other = served_by[np.uint64(neighbour[k])]
                met[np.uint64(count), 0], met[np.uint64(count), 1] = own, other
                count += (other > own) & (met_by[np.uint64(other + 1)] != own)
                met_by[np.uint64(other + 1)] = own
    for k in range(count):
        parent[_root(parent, met[k, 1])] = _root(parent, met[k, 0])
    for e in range(episodes):
        largest = 0
        for i in range(nodes):
            u = e * nodes + i
            totals[SERVED, e, i] += served_by[u] >= 0
            totals[ACTIVE, e, i] += active[u]
            totals[CHANGES, e, i] += changed[u]
            totals[LIFE, e, i] += alive[u]
            if served_by[u] == u:
                totals[AS_HEAD, e, i] += 1
                heads_under[_root(parent, u)] += 1
                largest = max(largest, heads_under[_root(parent, u)])
        totals[IN_BACKBONE, e, 0] += largest


@kernel
def _root(parent: np.ndarray, u: int) -> int:
    while parent[u] != u:
        parent[u] = parent[parent[u]]
        u = parent[u]
    return u


def summarise(totals: np.ndarray, rounds: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric by episode.

    A lifetime whose death has not come yet is the rounds so far, and its `NAME_cut_off` is 1.
    """
    nodes, sums = totals.shape[2], totals.sum(2)
    deaths = np.sort(totals[LIFE] + 1, axis=1)[:, [0, (nodes - 1) // 2, -1]]
    lifetimes = dict(zip(LIFETIMES, deaths.T, strict=True))
    squares = (totals[AS_HEAD].astype(float) ** 2).sum(1)
    return {
        "served_rounds": sums[SERVED] / nodes,
        "connectivity": sums[SERVED] / sums[ACTIVE].clip(1),
        **{name: np.minimum(death, rounds) for name, death in lifetimes.items()},
        **{f"{name}_cut_off": 1.0 * (death > rounds) for name, death in lifetimes.items()},
        "changes": sums[CHANGES] / sums[ACTIVE].clip(1),
        "fairness": sums[AS_HEAD].astype(float) ** 2 / (nodes * squares).clip(1),
        "backbone": sums[IN_BACKBONE] / sums[AS_HEAD].clip(1),
    }
