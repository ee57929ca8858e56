"""Ways of choosing heads, over flat nodes."""

import numpy as np

from ransim_fast.adhoc.kernel import kernel, mix, uniform
from ransim_fast.adhoc.network import Links

HEED_START = 0.05
HEED_FLOOR = 1e-4
HEED_DRAWS = 2


def coverage(links: Links, head: np.ndarray) -> np.ndarray:
    """The heads, and the nodes that they reach."""
    covered = np.zeros(len(head), bool)
    _elect(links, np.flatnonzero(head), True, head.copy(), covered)
    return covered


def independent_set(
    links: Links, active: np.ndarray, sitting: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """By descending weight, sitting heads first, a node is a head unless a neighbour is.

    So a head resigns only on meeting a heavier one, and only uncovered nodes hold an election.
    """
    head, covered = np.zeros(len(active), bool), ~active
    for candidates in (sitting, active):
        waiting = (candidates & ~covered).nonzero()[0]
        _elect(links, waiting[(-weight[waiting]).argsort(kind="stable")], False, head, covered)
    return head


@kernel
def _elect(
    links: Links, in_order: np.ndarray, even_if_covered: bool, head: np.ndarray, covered: np.ndarray
) -> None:
    for u in in_order:
        if even_if_covered or not covered[u]:
            head[u] = covered[u] = True
            for k in range(links.first[u], links.first[u + 1]):
                covered[links.neighbour[k]] = True


def heed(
    links: Links, electing: np.ndarray, residual: np.ndarray, seeds: np.ndarray, round_: int
) -> np.ndarray:
    """HEED among the `electing` nodes. The cheapest head is the one with the most neighbours."""
    nodes, waiting = len(electing) // len(seeds), np.flatnonzero(electing)
    chance = np.maximum(HEED_START * residual, HEED_FLOOR)
    cost = np.tile(np.arange(nodes) / nodes, len(seeds)) - np.diff(links.first)
    announced, heard, final = np.zeros((3, len(electing)), bool)
    _announce(links, waiting, chance, cost, seeds, round_, announced, heard, final)

    # A node that heard no final head becomes one, the cheapest first.
    return final | independent_set(links, electing & ~coverage(links, final), final & False, -cost)


@kernel
def _announce(
    links: Links,
    waiting: np.ndarray,
    chance: np.ndarray,
    cost: np.ndarray,
    seeds: np.ndarray,
    round_: int,
    announced: np.ndarray,
    heard: np.ndarray,
    final: np.ndarray,
) -> None:
    """HEED's iterations: each node's chance doubles until it reaches 1."""
    first, neighbour, _ = links
    nodes, count, iteration = len(chance) // len(seeds), len(waiting), 0
    while count:
        for u in range(len(heard)):
            heard[u] = announced[u]
        still_waiting = 0
        for place in range(count):
            u = waiting[place]
            cheapest = u if heard[u] else -1
            for k in range(first[u], first[u + 1]):
                v = neighbour[k]
                if heard[v] and (cheapest < 0 or cost[v] < cost[cheapest]):
                    cheapest = v
            key = mix(mix(mix(mix(seeds[u // nodes], HEED_DRAWS), round_), iteration), u % nodes)
            announced[u] = cheapest == u or (cheapest < 0 and uniform(key, 0) < chance[u])
            final[u] = announced[u] and chance[u] >= 1
            if chance[u] < 1:
                chance[u] *= 2
                waiting[still_waiting] = u
                still_waiting += 1
        count, iteration = still_waiting, iteration + 1


def greedy_cover(
    links: Links, active: np.ndarray, worth: np.ndarray, needed: np.ndarray
) -> np.ndarray:
    """Take the node with the most newly covered × worth, until each episode has `needed` served."""
    head, gain = np.zeros(len(active), bool), (np.diff(links.first) + 1) * active
    _take_best(links, worth, needed, gain, ~active, head)
    return head


@kernel
def _take_best(
    links: Links,
    worth: np.ndarray,
    needed: np.ndarray,
    gain: np.ndarray,
    covered: np.ndarray,
    head: np.ndarray,
) -> None:
    first, neighbour, _ = links
    nodes = len(head) // len(needed)
    for e in range(len(needed)):
        missing, low = needed[e], e * nodes
        while missing > 0:
            best, most = low, -1.0
            for u in range(low, low + nodes):
                if gain[u] * worth[u] > most:
                    best, most = u, gain[u] * worth[u]
            if gain[best] <= 0:
                break
            head[best] = True
            for k in range(first[best] - 1, first[best + 1]):
                v = best if k < first[best] else neighbour[k]
                if not covered[v]:
                    covered[v] = True
                    missing -= 1
                    gain[v] -= 1
                    for j in range(first[v], first[v + 1]):
                        gain[neighbour[j]] -= 1
