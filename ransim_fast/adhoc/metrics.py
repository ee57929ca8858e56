"""What an episode is judged by, tallied round by round."""

import numpy as np

from ransim_fast.adhoc.kernel import kernel, record
from ransim_fast.adhoc.network import Links

LIFETIMES = ("first_death", "half_dead", "last_death")
# Counts of rounds, for each node.
TOTALS = record(
    served=np.int32,
    active=np.int32,
    changes=np.int32,
    as_head=np.int32,
    survived=np.int32,
    outage=np.int32,  # the one that it is in now
    longest_outage=np.int32,
    backbone=np.int64,  # heads in the largest joined group; kept at each episode's first node
)


def tally(
    totals: np.ndarray,
    links: Links,
    served_by: np.ndarray,
    active: np.ndarray,
    changed: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Add a round to `totals`. All are (episodes, nodes), and `alive` is after the round."""
    count = active.size
    _add_round(totals.ravel(), served_by.ravel(), active.ravel(), changed.ravel(), alive.ravel())
    parent, heads_under = np.arange(count, dtype=np.int32), np.zeros(count, np.int32)
    met, met_by = np.empty((len(links.neighbour) + 1, 2), np.int32), np.full(count + 1, -1, "i4")
    _join_clusters(links, served_by.ravel(), met, met_by, parent, heads_under)
    totals["backbone"][:, 0] += heads_under.reshape(active.shape).max(1)


@kernel
def _add_round(
    totals: np.ndarray,
    served_by: np.ndarray,
    active: np.ndarray,
    changed: np.ndarray,
    alive: np.ndarray,
) -> None:
    for u in range(len(totals)):
        own, served = totals[u], served_by[u] >= 0
        own.served += served
        own.active += active[u]
        own.changes += changed[u]
        own.as_head += served_by[u] == u
        own.survived += alive[u]
        own.outage = (own.outage + 1) * (active[u] & ~served)
        if own.outage > own.longest_outage:
            own.longest_outage = own.outage


@kernel
def _join_clusters(
    links: Links,
    served_by: np.ndarray,
    met: np.ndarray,
    met_by: np.ndarray,
    parent: np.ndarray,
    heads_under: np.ndarray,
) -> None:
    """Two heads are joined if a link runs between their clusters. Counts each group's heads."""
    first, neighbour, _ = links
    count = 0
    for u in range(len(served_by)):
        own = served_by[u]
        if own >= 0:  # pairs are listed without a branch, and most repeats are left out
            for k in range(np.uint64(first[u]), np.uint64(first[u + 1])):
                other = served_by[np.uint64(neighbour[k])]
                met[np.uint64(count), 0], met[np.uint64(count), 1] = own, other
                count += (other > own) & (met_by[np.uint64(other + 1)] != own)
                met_by[np.uint64(other + 1)] = own
    for k in range(count):
        parent[_root(parent, met[k, 1])] = _root(parent, met[k, 0])
    for u in range(len(served_by)):
        if served_by[u] == u:
            heads_under[_root(parent, served_by[u])] += 1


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
    nodes = totals.shape[1]
    served, active, changes, as_head, backbone = (
        totals[name].sum(1, float)
        for name in ("served", "active", "changes", "as_head", "backbone")
    )
    deaths = np.sort(totals["survived"] + 1, axis=1)[:, [0, (nodes - 1) // 2, -1]]
    lifetimes = dict(zip(LIFETIMES, deaths.T, strict=True))
    unserved = (totals["active"] - totals["served"]) / totals["active"].clip(1)
    return {
        "served_rounds": served / nodes,
        "connectivity": served / active.clip(1),
        "worst_unserved": unserved.max(1),
        "longest_outage": totals["longest_outage"].max(1),
        **{name: np.minimum(death, rounds) for name, death in lifetimes.items()},
        **{f"{name}_cut_off": 1.0 * (death > rounds) for name, death in lifetimes.items()},
        "changes": changes / active.clip(1),
        "fairness": as_head**2 / (nodes * (totals["as_head"].astype(float) ** 2).sum(1)).clip(1),
        "backbone": backbone / as_head.clip(1),
    }
