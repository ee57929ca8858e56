"""G-RSSM: a recurrent state-space model with a state for each node, coupled by attention.

    memory' = attention across nodes of GRU(latent, observation, action; memory)
    latent' ~ prior(memory'), or from recorded rounds posterior(memory', GATv2(next observation))
Heads read movement, energy, reward (being served), continuation and adjacency from that state.
Tensors are over flat nodes: (episodes × nodes, ...).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast import InputError
from ransim_fast.adhoc import Network
from ranwm.adhoc.agent.two_hop.counts import RESERVE_J, UNIT_J
from ranwm.adhoc.agent.two_hop.graph import Graph

WIDTH = 32
HEADS = 4
CLASSES = 8  # the latent is this many categoricals of this many classes
OBSERVED = 10
FLAT_WIDTH = 256
SPEED_UNIT = 0.02  # of the range, per round
LINK_REACH = 1.3  # the adjacency head judges pairs up to this many ranges apart
ALL_PAIRS = 1e9  # as a reach
COUPLINGS = ("neighbours", "all", "none", "flat")


class State(NamedTuple):
    memory: Tensor
    latent: Tensor  # (..., CLASSES × CLASSES)


class Evidence(NamedTuple):
    """What the posterior reads: a round's observations before and after, and the links after."""

    before: Tensor
    after: Tensor
    links: Graph


class Prediction(NamedTuple):
    acceleration: Tensor  # (nodes, 3), in SPEED_UNIT
    spent: Tensor  # in UNIT_J
    served_logit: Tensor
    alive_logit: Tensor
    link_code: Tensor  # (nodes, 4)


def mlp(inputs: int, outputs: int, hidden: int = 2 * WIDTH) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def velocity(network: Network) -> np.ndarray:
    return network.velocity_m_per_s / (SPEED_UNIT * network.range_m[:, None, None])


def observe(network: Network) -> Tensor:
    """Lengths are in ranges and walls are felt only nearby, so nothing depends on the area."""
    range_m = network.range_m[:, None, None]
    gaps = np.stack([network.position_m, network.size_m[:, None] - network.position_m])
    walls = np.exp(-2 * (gaps / range_m).clip(0))
    columns = [
        velocity(network).clip(-8, 8) / 2,
        walls[0] - walls[1],
        np.stack([network.head, network.active, np.exp(-network.energy_j / RESERVE_J)], -1),
        np.broadcast_to((range_m / 250).clip(max=2) ** 2 - 1, (*network.head.shape, 1)),
    ]
    return torch.as_tensor(np.concatenate(columns, -1, dtype=np.float32)).flatten(0, 1)


class GatV2(nn.Module):
    """score(i, j) = a · LeakyReLU(W x_i + V x_j + u distance), for each of four heads."""

    def __init__(self) -> None:
        super().__init__()
        self.ends = nn.Linear(2 * OBSERVED, 2 * WIDTH)
        self.by_distance = nn.Parameter(torch.randn(WIDTH))
        self.score = nn.Parameter(0.3 * torch.randn(HEADS, WIDTH // HEADS, 1))

    def forward(self, observed: Tensor, graph: Graph) -> Tensor:
        own, sent = self.ends(observed).chunk(2, dim=-1)
        heard = sent.index_select(0, graph.neighbour)
        pair = torch.addr(own.index_select(0, graph.node) + heard, graph.distance, self.by_distance)
        scores = F.leaky_relu(pair, 0.2) @ torch.block_diag(*self.score)
        return F.silu(own + graph.attend(scores, heard.unflatten(1, (HEADS, -1))))


class Attention(nn.Module):
    """Four heads across nodes. A plain sum goes with them, since means cannot count."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, 4 * HEADS) for _ in range(3))
        self.counted = nn.Linear(WIDTH, WIDTH // 2)
        self.bias_by_distance = nn.Parameter(-torch.arange(HEADS) * 3.0)
        self.value_by_distance = nn.Parameter(torch.randn(4 * HEADS))
        self.merge = mlp(WIDTH + 4 * HEADS + WIDTH // 2, WIDTH)

    def forward(self, x: Tensor, attended: Graph, links: Graph) -> Tensor:
        gap = attended.distance.clamp(max=2).square()
        match = self.query(x).index_select(0, attended.node) * self.key(x).index_select(
            0, attended.neighbour
        )
        by_head = torch.eye(HEADS).repeat_interleave(4, dim=0)
        scores = torch.addr(match @ by_head, gap, self.bias_by_distance)
        values = torch.addr(
            self.value(x).index_select(0, attended.neighbour), gap, self.value_by_distance
        )
        mixed = attended.attend(scores, values.unflatten(1, (HEADS, -1)))
        counts = links.sum_around(F.relu(self.counted(x))) / 4
        return x + self.merge(torch.cat([x, mixed, counts], dim=-1))


class GRSSM(nn.Module):
    def __init__(self, coupling: str, nodes: int) -> None:
        """`coupling` is where attention reaches: neighbours, all pairs, or none.

        `flat` is the ordinary RSSM, with one state for the whole network of exactly `nodes`.
        """
        super().__init__()
        self.coupling, self.nodes, latent = coupling, nodes, CLASSES * CLASSES
        if coupling == "flat":
            width = FLAT_WIDTH
            self.embed = nn.Linear(latent + nodes * (OBSERVED + 4), width)
            self.gather, self.scatter = (
                nn.Linear(nodes * WIDTH, width),
                nn.Linear(width + latent, nodes * WIDTH),
            )
        else:
            width = WIDTH
            self.embed = nn.Linear(latent + OBSERVED + 1, width)
        self.cell = nn.GRUCell(width, width)
        self.attention = nn.ModuleList(Attention() for _ in range(2 * (coupling in COUPLINGS[:2])))
        self.encoder = GatV2()
        self.prior, self.posterior = mlp(width, latent), mlp(2 * width, latent)
        self.movement = mlp(WIDTH + latent + OBSERVED, 3 + 4)
        self.energy_and_reward = mlp(WIDTH + 2, 2)
        self.continuation = mlp(WIDTH + 1, 1, 16)
        self.link_sharpness = nn.Parameter(torch.tensor(3.0))

    def initial(self, network: Network) -> State:
        episodes, nodes = network.active.shape
        if self.coupling == "flat" and nodes != self.nodes:
            raise InputError(f"a flat model holds exactly {self.nodes} nodes, not {nodes}")
        rows = episodes if self.coupling == "flat" else episodes * nodes
        return State(torch.zeros(rows, self.cell.hidden_size), torch.zeros(rows, CLASSES * CLASSES))

    def advance(
        self, state: State, network: Network, links: Graph, seen: Tensor, action: Tensor
    ) -> Tensor:
        """The next memory, given `seen`, the network's observation, and who is a head now."""
        inputs = torch.cat([seen, action[:, None]], dim=-1)
        if self.coupling == "flat":  # without links, it needs positions to know who is near
            place = torch.as_tensor(network.position_m / network.range_m[:, None, None]).float()
            inputs = torch.cat([inputs, place.flatten(0, 1) / 2 - 1], -1).view(
                len(state.memory), -1
            )
        memory = self.cell(
            F.silu(self.embed(torch.cat([state.latent, inputs], dim=-1))), state.memory
        )
        attended = Graph.of(network, ALL_PAIRS) if self.coupling == "all" else links
        for layer in self.attention:
            memory = layer(memory, attended, links)
        return F.layer_norm(memory, memory.shape[-1:])

    def believe(self, memory: Tensor, evidence: Evidence | None = None) -> Tensor:
        """(rows, CLASSES, CLASSES): the prior, or given the next round the posterior."""
        if evidence is None:
            logits = self.prior(memory)
        else:
            before, after, links = evidence
            encoded = self.encoder(torch.cat([after, 8 * (after - before).clamp(-1, 1)], -1), links)
            if self.coupling == "flat":
                encoded = self.gather(encoded.view(len(memory), -1))
            logits = self.posterior(torch.cat([memory, encoded], dim=-1))
        # Classes go on the middle axis, where a short softmax is many times quicker.
        return 0.99 * logits.unflatten(-1, (CLASSES, CLASSES)).softmax(-2) + 0.01 / CLASSES

    def predict(self, state: State, network: Network, seen: Tensor, action: Tensor) -> Prediction:
        """What the round that led to `state` did to `network`."""
        memory, latent = state
        if self.coupling == "flat":
            memory = self.scatter(torch.cat(state, dim=-1)).view(-1, WIDTH)
            latent = latent.repeat_interleave(self.nodes, dim=0)
        moved, link_code = self.movement(torch.cat([memory, latent, seen], dim=-1)).split(
            [3, 4], -1
        )
        was_head = torch.as_tensor(network.head).flatten()
        roles = torch.stack([action, (action != was_head).float()], dim=-1)
        spent, served_logit = self.energy_and_reward(torch.cat([memory, 4 * roles], dim=-1)).unbind(
            -1
        )
        spent = F.softplus(spent) / 4
        left = torch.as_tensor(network.energy_j).flatten().float() / UNIT_J - spent.detach()
        alive_logit = self.continuation(torch.cat([memory, 20 * left.clamp(-1, 1)[:, None]], -1))
        return Prediction(moved / 4, spent, served_logit, alive_logit[:, 0], link_code / 4)

    def link_logits(self, link_code: Tensor, pairs: Graph) -> Tensor:
        """The adjacency head, on pairs at their predicted distances. It is symmetric."""
        ends = link_code.index_select(0, pairs.node) * link_code.index_select(0, pairs.neighbour)
        return self.link_sharpness.exp() * (1 - pairs.distance) + ends.sum(-1)


def draw(probabilities: Tensor, rng: np.random.Generator | None) -> Tensor:
    """One-hot samples; without `rng`, the probabilities."""
    if rng is None:
        return probabilities.flatten(1)
    level = torch.as_tensor(rng.random((len(probabilities), 1, CLASSES), np.float32))
    above = probabilities.cumsum(-2)
    return ((above > level) & (above - probabilities <= level)).float().flatten(1)
