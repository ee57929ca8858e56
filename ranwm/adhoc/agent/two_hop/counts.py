"""What a node knows from two hops of neighbours, as the policy's input."""

from typing import NamedTuple

import numba
import numpy as np

from ransim_fast.adhoc import Links, Network

UNIT_J = 8e-3  # energies are in rounds of the default head's backhaul
RESERVE_J = 10 * UNIT_J  # keeps the price of a nearly empty battery finite
LOCAL_COUNTS = 18
FEATURES = LOCAL_COUNTS + 5
PRICES = (0.8, 8.0)  # the range that the policy was trained on


class EnergyPrice(NamedTuple):
    """A node's reward is 1 if it is served, less price × the energy it spends."""

    price: np.ndarray  # (episodes,): in served rounds per unit, for a battery of mean charge
    steepness: np.ndarray  # (episodes,): how fast that rises as a battery falls behind

    def prices(self, network: Network) -> np.ndarray:
        """(episodes, nodes)."""
        living = network.active.sum(1, keepdims=True).clip(1)
        mean_j = (network.energy_j * network.active).sum(1, keepdims=True) / living
        behind = ((mean_j + RESERVE_J) / (network.energy_j + RESERVE_J)) ** self.steepness[:, None]
        return self.price[:, None] * behind.clip(0.25, 4)


def features(network: Network, pricing: EnergyPrice) -> np.ndarray:
    """(episodes × nodes, FEATURES)."""
    prices, nodes = pricing.prices(network), network.active.shape[1]
    range_m = network.range_m.repeat(nodes)
    found = np.empty((network.active.size, FEATURES), np.float32)
    _count_around(network.links, network.head.ravel(), prices.ravel(), range_m, found)
    found[:, LOCAL_COUNTS] = 2 * np.log(pricing.price).repeat(nodes) - 2
    found[:, LOCAL_COUNTS + 1] = pricing.steepness.repeat(nodes) - 2
    found[:, LOCAL_COUNTS + 2] = (range_m / 250).clip(max=2) ** 2 - 1
    found[:, LOCAL_COUNTS + 3] = np.exp(-network.energy_j.ravel() / RESERVE_J)
    speed = np.sqrt(np.einsum("enk,enk->en", network.velocity_m_per_s, network.velocity_m_per_s))
    found[:, LOCAL_COUNTS + 4] = (20 * speed.ravel() / range_m).clip(max=3)
    return found


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _count_around(
    links: Links, head: np.ndarray, price: np.ndarray, range_m: np.ndarray, out: np.ndarray
) -> None:
    first, neighbour, distance_m = links
    count = len(head)

    # How many heads reach each node, and which if it is just one.
    reached, owner = head.astype(np.int32), np.arange(count)
    nearest = np.where(head, 0.0, 1.0)
    for sitting in np.flatnonzero(head):
        for k in range(first[sitting], first[sitting + 1]):
            v = neighbour[k]
            reached[v] += 1
            owner[v] = v if head[v] else sitting
            nearest[v] = min(nearest[v], (distance_m[k] / range_m[v]) ** 2)
    dependants = np.zeros(count, np.int32)
    for u in range(count):
        dependants[owner[u]] += reached[u] == 1

    shared = np.zeros(count, np.int32)
    for u in range(count):
        # Whom u would newly serve as a head, and which heads it would leave with little to do.
        unserved, closer, spread, cheapest = int(reached[u] == 0), 0.0, 0.0, price[u]
        shared[owner[u]] += reached[u] == 1
        for k in range(first[u], first[u + 1]):
            v, gap = neighbour[k], (distance_m[k] / range_m[u]) ** 2
            unserved += reached[v] == 0
            shared[owner[v]] += reached[v] == 1
            closer += max(nearest[v] - gap, 0.0)
            spread += gap
            cheapest = min(cheapest, price[v])
        relief, freed, part = 0.0, 0.0, 0.0
        for k in range(first[u] - 1, first[u + 1]):
            h = owner[u if k < first[u] else neighbour[k]]
            if shared[h] and h != u:
                relief += max(price[h] - (dependants[h] - shared[h]), 0.0)
                freed += shared[h] == dependants[h]
                part += shared[h] / dependants[h]
            shared[h] = 0
        degree = first[u + 1] - first[u]
        gain = dependants[u] - price[u] if head[u] else unserved + relief - price[u]
        out[u, :LOCAL_COUNTS] = (
            1.0 * head[u],
            1.0 * (reached[u] == 0),
            1.0 * (reached[u] == 1),
            np.log1p(reached[u]),
            np.log1p(degree) - 2,
            np.log1p(unserved),
            np.log1p(dependants[u]),
            np.log(price[u]) - 0.7,
            min(4 * np.log(price[u] / cheapest), 4.0),
            4 * np.log(price[owner[u]] / price[u]),
            min(relief / price[u], 4.0),
            freed,
            part,
            np.arcsinh(gain),
            np.tanh(3 * gain),
            nearest[u],
            np.log1p(closer),
            spread / max(degree, 1),
        )
