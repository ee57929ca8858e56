"""What a node knows from two hops of neighbours, as the policy's input, and the reward's price."""

from typing import NamedTuple

import numpy as np

from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.kernel import kernel

UNIT_J = 8e-3  # energies are in rounds of the default head's backhaul
RESERVE_J = 10 * UNIT_J  # keeps the price of a nearly empty battery finite
LOCAL_COUNTS = 18
FEATURES = LOCAL_COUNTS + 5
PRICES = (0.8, 8.0)  # the policy learns these ranges of thrift, and is told which applies
STEEPNESSES = (0.5, 2.5)


class Thrift(NamedTuple):
    """A node's reward is 1 if it is served, less price × the energy it spends."""

    price: np.ndarray  # (episodes,): in served rounds per unit, for a battery of mean charge
    steepness: np.ndarray  # (episodes,): how fast that rises as a battery falls behind

    def prices(self, network: Network) -> np.ndarray:
        """(episodes, nodes)."""
        living = network.active.sum(1, keepdims=True).clip(1)
        mean_j = (network.energy_j * network.active).sum(1, keepdims=True) / living
        behind = ((mean_j + RESERVE_J) / (network.energy_j + RESERVE_J)) ** self.steepness[:, None]
        return self.price[:, None] * behind.clip(0.25, 4)

    def reward(self, network: Network, served: np.ndarray, spent_j: np.ndarray) -> np.ndarray:
        return (served - self.prices(network) * spent_j / UNIT_J) * network.active


def features(network: Network, thrift: Thrift) -> np.ndarray:
    """(episodes × nodes, FEATURES)."""
    prices, nodes = thrift.prices(network), network.active.shape[1]
    range_m = network.range_m.repeat(nodes)
    found = np.empty((network.active.size, FEATURES), np.float32)
    _count_around(network.links, network.head.ravel(), prices.ravel(), range_m, found)
    found[:, LOCAL_COUNTS] = 2 * np.log(thrift.price).repeat(nodes) - 2
    found[:, LOCAL_COUNTS + 1] = thrift.steepness.repeat(nodes) - 2
    found[:, LOCAL_COUNTS + 2] = (range_m / 250).clip(max=2) ** 2 - 1
    found[:, LOCAL_COUNTS + 3] = np.exp(-network.energy_j.ravel() / RESERVE_J)
    speed = np.sqrt(np.einsum("enk,enk->en", network.velocity_m_per_s, network.velocity_m_per_s))
    found[:, LOCAL_COUNTS + 4] = (20 * speed.ravel() / range_m).clip(max=3)
    return found


@kernel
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


@kernel
def team_advantage(links: Links, advantage: np.ndarray) -> np.ndarray:
    """Credit each node with its own and its neighbours' advantage, and some of theirs in turn.

    A node two hops off counts by the neighbours it shares, since a new head frees old ones
    through those. The whole network's advantage would bury a node's part in everyone's noise.
    """
    first, neighbour, _ = links
    team, weight = np.zeros_like(advantage), np.zeros(len(advantage))
    for u in range(len(advantage)):
        near = neighbour[first[u] : first[u + 1]]
        team[u], weight[u] = advantage[u] + advantage[near].sum(), 1
        weight[near] = 1
        step = min(1.0, 4 / max(len(near), 1))
        for v in near:
            for w in neighbour[first[v] : first[v + 1]]:
                more = min(step, 1 - float(weight[w]))
                team[u] += more * advantage[w]
                weight[w] += more
        for v in near:
            weight[v] = 0
            weight[neighbour[first[v] : first[v + 1]]] = 0
        weight[u] = 0
    return team
