"""Kernels that choose heads, over flat nodes."""

from typing import Any

import numpy as np

from ransim_fast.adhoc.kernel import kernel, mix, uniform
from ransim_fast.adhoc.network import Links

HEED_START = 0.05
HEED_FLOOR = 1e-4


@kernel
def _cover(links: Links, covered: np.ndarray, u: Any) -> None:
    covered[u] = True
    for k in range(links.first[u], links.first[u + 1]):
        covered[links.neighbour[k]] = True


@kernel
def coverage(links: Links, head: np.ndarray) -> np.ndarray:
    covered = np.zeros(len(head), np.bool_)
    for u in np.flatnonzero(head):
        _cover(links, covered, u)
    return covered


@kernel
def independent_set(
    links: Links, active: np.ndarray, sitting: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """By descending weight, sitting heads first, a node is a head unless a neighbour is.

    So a head resigns only on meeting a heavier one, and only uncovered nodes hold an election.
    """
    head, covered = np.zeros(len(active), np.bool_), ~active
    for candidates in (sitting, active):
        waiting = np.flatnonzero(candidates & ~covered)
        for u in waiting[np.argsort(-weight[waiting], kind="mergesort")]:
            if not covered[u]:
                head[u] = True
                _cover(links, covered, u)
    return head


@kernel
def heed(
    links: Links, electing: np.ndarray, residual: np.ndarray, seeds: np.ndarray, round_: Any
) -> np.ndarray:
    """HEED among the `electing` nodes. The cheapest head is the one with the most neighbours."""
    first, neighbour, _ = links
    nodes = len(electing) // len(seeds)
    chance = np.maximum(HEED_START * residual, HEED_FLOOR)
    cost = -(first[1:] - first[:-1]) + np.arange(len(electing)) % nodes / nodes
    announced, final = np.zeros(len(electing), np.bool_), np.zeros(len(electing), np.bool_)
    waiting, iteration = np.flatnonzero(electing), 0
    while len(waiting):
        heard = announced.copy()
        for u in waiting:
            cheapest = u if heard[u] else -1
            for v in neighbour[first[u] : first[u + 1]]:
                if heard[v] and (cheapest < 0 or cost[v] < cost[cheapest]):
                    cheapest = v
            key = mix(mix(mix(mix(seeds[u // nodes], 2), round_), iteration), u % nodes)
            announced[u] = cheapest == u or (cheapest < 0 and uniform(key, 0) < chance[u])
            final[u] = announced[u] and chance[u] >= 1
        waiting = waiting[chance[waiting] < 1]
        chance[waiting] *= 2
        iteration += 1

    # A node that heard no final head becomes one, the cheapest first.
    return final | independent_set(links, electing & ~coverage(links, final), final & False, -cost)


@kernel
def greedy_cover(
    links: Links, active: np.ndarray, worth: np.ndarray, nodes: int, share: float
) -> np.ndarray:
    """Take the node with the most newly covered × worth, until `share` of the living are served."""
    first, neighbour, _ = links
    head, covered = np.zeros(len(active), np.bool_), ~active
    gain = (first[1:] - first[:-1] + 1) * active
    for low in range(0, len(active), nodes):
        missing = share * active[low : low + nodes].sum()
        while missing > 0:
            best = low
            for u in range(low, low + nodes):
                if gain[u] * worth[u] > gain[best] * worth[best]:
                    best = u
            head[best] = True
            for k in range(first[best] - 1, first[best + 1]):
                v = best if k < first[best] else neighbour[k]
                if not covered[v]:
                    covered[v] = True
                    missing -= 1
                    gain[v] -= 1
                    for w in neighbour[first[v] : first[v + 1]]:
                        gain[w] -= 1
    return head
