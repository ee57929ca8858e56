"""One small graph network, shared by all nodes, that decides when to change role."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast.adhoc import AdHocScenario, Network
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.kernel import node_draws
from ranwm.adhoc.agent.conditions import TrainedOn
from ranwm.adhoc.agent.two_hop.counts import FEATURES, PRICES, EnergyPrice, features
from ranwm.adhoc.agent.two_hop.dream import Dream
from ranwm.adhoc.agent.two_hop.graph import Graph
from ranwm.adhoc.agent.two_hop.world_model import GRSSM
from ranwm.adhoc.model.recordings import Stretch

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
        lead = bids - graph.max_around(bids)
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
        self.model = GRSSM(coupling, nodes) if coupling else None
        self.policy = ActorCritic()


class Steering(NamedTuple):
    seeds: np.ndarray
    round: int
    log_price: np.ndarray  # (episodes,)


@dataclass(frozen=True, eq=False)
class TwoHop:
    """The `Policy` protocol over a trained network. It needs no world model to act.

    The price of energy creeps up while more than `connectivity` of the nodes are served, and
    down while fewer are, so one setting suits sparse and dense networks alike.
    """

    agent: TwoHopAgent
    connectivity: float
    steepness: float
    seen_seeds: tuple[range, ...]
    trained_on: TrainedOn

    def was_tuned_for(self, scenario: AdHocScenario) -> bool:
        return self.trained_on.includes(scenario)

    @property
    def world_model(self) -> GRSSM | None:
        return self.agent.model

    def dream(self, past: Stretch, rng: np.random.Generator | None) -> Dream:
        assert self.agent.model
        return Dream(self.agent.model, past, rng)

    def pricing(self, state: Steering) -> EnergyPrice:
        price = np.exp(state.log_price).clip(*PRICES)
        return EnergyPrice(price, np.full_like(price, self.steepness))

    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Steering:
        return Steering(np.array(seeds, np.uint64), 0, np.full(len(seeds), np.log(FIRST_PRICE)))

    @torch.inference_mode()
    def act(self, state: Steering, network: Network) -> tuple[np.ndarray, Steering]:
        inputs = torch.from_numpy(features(network, self.pricing(state)))
        chance = self.agent.policy(inputs, Graph.of(network))[0].sigmoid().numpy()
        draws = node_draws(state.seeds, POLICY_DRAWS, state.round, network.head.shape[1])
        heads = (network.head ^ (draws < chance.reshape(draws.shape))) & network.active
        served = coverage(network.links, heads.ravel()).reshape(heads.shape).sum(1)
        surplus = (served - self.connectivity * network.active.sum(1)) / heads.shape[1]
        return heads, Steering(state.seeds, state.round + 1, state.log_price + PRICE_GAIN * surplus)
