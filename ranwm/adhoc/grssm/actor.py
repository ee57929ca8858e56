"""`g-rssm`: from every node's state in the model, one shared network decides who changes role."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast.adhoc import AdHocScenario, Network, energy
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.kernel import node_draws
from ranwm.adhoc.grssm import model as grssm
from ranwm.adhoc.grssm.dream import Dream
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.grssm.model import CLASSES, GRSSM, LATENT, OBSERVED, State, View, draw, flat
from ranwm.adhoc.grssm.prices import THRIFTS, Prices
from ranwm.adhoc.training.conditions import Trained
from ranwm.adhoc.training.imagination import CHARGES, charge_table_j
from ranwm.adhoc.training.recordings import Stretch

WIDTH = 48
LAYERS = 3
MESSAGE = 8
BIDS = 4
LATENT_GAIN = 0.25  # a sampled latent is mostly noise to a fresh actor
FIRST_LOGIT = -3.0  # a fresh actor seldom changes a role
ROLE_DRAWS, LATENT_DRAWS = 2, 3
FIRST_THRIFT = 0.45
# On the log thrift: for each round per node served past what was asked, and for that summed.
SURPLUS_GAIN, BACKLOG_GAIN = 0.3, 0.005


class Layer(nn.Module):
    """Learned messages along links: summed, summed by nearness, and a softmax among neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.speak = nn.Linear(WIDTH, 4 * MESSAGE)
        self.bid = nn.Linear(WIDTH, BIDS)
        self.hear = nn.Linear(WIDTH + 4 * MESSAGE + 2 * BIDS, WIDTH)

    def forward(self, x: Tensor, graph: Graph, may_speak: Tensor) -> Tensor:
        far, near = (F.relu(self.speak(x)) * may_speak).chunk(2, -1)
        sums = torch.cat([graph.sum_around(far), graph.sum_around(near, by_nearness=True)], -1)
        bids = (4 * self.bid(x)).clamp(-30, 30).exp()
        share = bids / (bids + graph.sum_around(bids))
        heard = [x, (1 + 2 * sums).log(), 2 * share, (share + 1e-4).log() / 4]
        return x + F.silu(self.hear(torch.cat(heard, -1)))


class ActorCritic(nn.Module):
    def __init__(self, known: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Linear(known + 2 + CHARGES, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(layers))
        self.out = grssm.mlp(WIDTH, 3, WIDTH)

    def forward(self, inputs: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """For each flat node, the logit of changing role, and the value of its own rewards."""
        head = inputs[:, 0] > 0
        # Every other message is sent by heads alone.
        may_speak = (head[:, None] | (torch.arange(4 * MESSAGE) % 2 == 0)).float()
        x = F.silu(self.embed(inputs))
        for layer in self.layers:
            x = layer(x, graph, may_speak)
        stand, resign, value = self.out(x).unbind(-1)
        return FIRST_LOGIT + 3 * torch.where(head, resign, stand), value


class Agent(nn.Module):
    """What is stored together. With no `coupling` there is no model, and the actor observes."""

    def __init__(self, coupling: str | None, nodes: int) -> None:
        super().__init__()
        self.model = GRSSM(coupling, nodes) if coupling else None
        self.policy = ActorCritic(grssm.WIDTH + LATENT if coupling else OBSERVED, LAYERS)

    @property
    def world_model(self) -> GRSSM | None:
        return self.model

    def inputs(self, state: State | None, network: Network, prices: Prices) -> Tensor:
        """Each node's role, its prices, and its state."""
        if self.model and state:
            memory, latent = self.model.by_node(state)
            known = [memory, LATENT_GAIN * latent]
        else:
            known = [grssm.observe(network)]
        return torch.cat([2 * flat(network.head)[:, None], prices.as_inputs(), *known], -1)


class Memory(NamedTuple):
    seeds: np.ndarray
    charges: np.ndarray
    surplus_rounds: np.ndarray  # (episodes,): served past what was asked, per node
    log_thrift: np.ndarray  # where that has settled
    round: int = 0
    state: State | None = None
    last: View | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class GraphPolicy(Trained):
    """Filters the model's state from the real network, and acts on it.

    Energy grows dearer while more than `connectivity` of the nodes are served, and cheaper while
    fewer are.
    """

    agent: Agent
    connectivity: float

    def dream(self, past: Stretch, rng: np.random.Generator | None) -> Dream:
        assert self.agent.model
        charges = energy.charges_of(past.scenarios)
        return Dream(self.agent.model, past, lambda now: charge_table_j(charges, now), rng)

    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Memory:
        charges, zeros = energy.charges_of([scenario]).repeat(len(seeds)), np.zeros(len(seeds))
        return Memory(np.array(seeds, np.uint64), charges, zeros, zeros + np.log(FIRST_THRIFT))

    @torch.no_grad()
    def act(self, memory: Memory, network: Network) -> tuple[np.ndarray, Memory]:
        now, nodes = View.of(network), network.head.shape[1]
        state = self._filtered(memory, now)
        thrift = np.exp(memory.log_thrift + SURPLUS_GAIN * memory.surplus_rounds).clip(*THRIFTS)
        prices = Prices.of(network, charge_table_j(memory.charges, network), thrift)
        logits = self.agent.policy(self.agent.inputs(state, network, prices), now.graph)[0]
        draws = node_draws(memory.seeds, ROLE_DRAWS, memory.round, nodes)
        heads = (
            network.head ^ (draws < logits.sigmoid().numpy().reshape(-1, nodes))
        ) & network.active

        served = coverage(network.links, heads.ravel()).reshape(heads.shape).mean(1)
        surplus = memory.surplus_rounds + served - self.connectivity * network.active.mean(1)
        log_thrift = (memory.log_thrift + BACKLOG_GAIN * surplus).clip(*np.log(THRIFTS))
        return heads, memory._replace(
            surplus_rounds=surplus,
            log_thrift=log_thrift,
            round=memory.round + 1,
            state=state,
            last=now,
        )

    def _filtered(self, memory: Memory, now: View) -> State | None:
        """The first round is taken to follow one just like it."""
        if not (model := self.agent.model):
            return None
        state, last = memory.state or model.initial(now.network), memory.last or now
        advanced = model.advance(state, last, flat(now.network.head))
        count = CLASSES * len(advanced) // len(memory.seeds)
        levels = node_draws(memory.seeds, LATENT_DRAWS, memory.round, count)
        return State(advanced, draw(model.believe(advanced, last, now), levels))
