"""The actor of the policies that release 0.2.0 stored. It reads counts within two hops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast.adhoc import AdHocScenario, Links, Network
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.kernel import node_draws
from ranwm.adhoc.grssm.dream import Dream
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.grssm.model import GRSSM, RESERVE_J, UNIT_J
from ranwm.adhoc.training.conditions import Trained
from ranwm.adhoc.training.recordings import Stretch

LOCAL_COUNTS = 18
FEATURES = LOCAL_COUNTS + 5
PRICES = (0.8, 8.0)  # in served rounds per UNIT_J, for a battery of mean charge
WIDTH = 48
MESSAGE = 12
BIDS = 3
FIRST_LOGIT = -3.0  # a fresh policy seldom changes role
POLICY_DRAWS = 2
FIRST_PRICE = 2.0
PRICE_GAIN = 0.15  # on the log price, per round and share of the nodes served past the target


class Layer(nn.Module):
    """A node hears the mean of its neighbours, the sum of the heads, and the highest bids.

    Bids let neighbours who could all do a job see which of them is best placed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.speak = nn.Linear(WIDTH, 2 * MESSAGE + BIDS)
        self.hear = nn.Linear(WIDTH + 2 * MESSAGE + 2 * BIDS, WIDTH)

    def forward(self, x: Tensor, graph: Graph, head: Tensor, degree: Tensor) -> Tensor:
        to_all, as_head, bids = self.speak(x).split([MESSAGE, MESSAGE, BIDS], dim=-1)
        from_all, from_heads = graph.sum_around(torch.cat([to_all, as_head * head], -1)).chunk(
            2, -1
        )
        bids = F.softplus(bids.contiguous())
        index = graph.node[:, None].expand(-1, BIDS)
        lead = bids - torch.zeros_like(bids).scatter_reduce(
            0, index, graph.at_far_end(bids), "amax"
        )
        heard = [x, from_all / degree, from_heads / 2, lead, torch.tanh(20 * lead)]
        return x + F.silu(self.hear(torch.cat(heard, dim=-1)))


class ActorCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(FEATURES, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.layers = nn.ModuleList(Layer() for _ in range(2))
        self.out = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 3))

    def forward(self, inputs: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """For each flat node, the logit of changing role, and the value of its own rewards."""
        head = inputs[:, :1]
        degree = torch.from_numpy(np.diff(graph.links.first).clip(1)[:, None]).float()
        x = self.embed(inputs)
        for layer in self.layers:
            x = layer(x, graph, head, degree)
        stand, resign, value = self.out(x).unbind(-1)
        return FIRST_LOGIT + 3 * torch.where(head[:, 0] > 0, resign, stand), value


class TwoHopAgent(nn.Module):
    """What is stored together: a policy, and the world model that it was trained in, if any."""

    def __init__(self, coupling: str | None, nodes: int) -> None:
        super().__init__()
        self.model = GRSSM(coupling, nodes, charges=1) if coupling else None
        self.policy = ActorCritic()

    @property
    def world_model(self) -> GRSSM | None:
        return self.model


class Steering(NamedTuple):
    seeds: np.ndarray
    round: int
    log_price: np.ndarray  # (episodes,)


@dataclass(frozen=True, kw_only=True, eq=False)
class TwoHop(Trained):
    """The `Policy` protocol over a trained network. It needs no world model to act.

    The price of energy creeps up while more than `connectivity` of the nodes are served, and
    down while fewer are, so one setting suits sparse and dense networks alike.
    """

    agent: TwoHopAgent
    connectivity: float
    steepness: float  # how fast a price rises as a battery falls behind

    def dream(self, past: Stretch, rng: np.random.Generator | None) -> Dream:
        """Its model learned the energy constants, so it is told only their unit."""
        return Dream(self.world_model, past, lambda now: torch.tensor([UNIT_J]), rng)

    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Steering:
        return Steering(np.array(seeds, np.uint64), 0, np.full(len(seeds), np.log(FIRST_PRICE)))

    @torch.inference_mode()
    def act(self, state: Steering, network: Network) -> tuple[np.ndarray, Steering]:
        price = np.exp(state.log_price).clip(*PRICES)
        inputs = torch.from_numpy(features(network, price, self.steepness))
        chance = self.agent.policy(inputs, Graph.of(network))[0].sigmoid().numpy()
        draws = node_draws(state.seeds, POLICY_DRAWS, state.round, network.head.shape[1])
        heads = (network.head ^ (draws < chance.reshape(draws.shape))) & network.active
        served = coverage(network.links, heads.ravel()).reshape(heads.shape).sum(1)
        surplus = (served - self.connectivity * network.active.sum(1)) / heads.shape[1]
        return heads, Steering(state.seeds, state.round + 1, state.log_price + PRICE_GAIN * surplus)


def features(network: Network, price: np.ndarray, steepness: float) -> np.ndarray:
    """(episodes × nodes, FEATURES)."""
    living = network.active.sum(1, keepdims=True).clip(1)
    mean_j = (network.energy_j * network.active).sum(1, keepdims=True) / living
    behind = ((mean_j + RESERVE_J) / (network.energy_j + RESERVE_J)) ** steepness
    prices, nodes = price[:, None] * behind.clip(0.25, 4), network.active.shape[1]
    range_m = network.range_m.repeat(nodes)
    found = np.empty((network.active.size, FEATURES), np.float32)
    _count_around(network.links, network.head.ravel(), prices.ravel(), range_m, found)
    found[:, LOCAL_COUNTS] = 2 * np.log(price).repeat(nodes) - 2
    found[:, LOCAL_COUNTS + 1] = steepness - 2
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
