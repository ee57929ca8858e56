"""G-RSSM: a recurrent state-space model with a state for each node, coupled by attention.

    memory' = attention across nodes of GRU(latent, observation, the node's action; memory)
    latent' ~ prior(memory'), or from real rounds posterior(memory', GATv2(next observation))
Heads read movement, energy, links, reward (being served) and continuation from that state.
Tensors are over flat nodes: (episodes × nodes, ...).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast import InputError
from ransim_fast.adhoc import Network
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.training.imagination import CHARGES

WIDTH = 32
HEADS = 4
CLASSES = 8  # the latent is this many categoricals of this many classes
LATENT = CLASSES * CLASSES
OBSERVED = 10
FLAT_WIDTH = 256
SPEED_UNIT = 0.02  # of the range, per round
UNIT_J = 8e-3  # a round of the default head's backhaul
RESERVE_J = 10 * UNIT_J  # a battery this low is nearly empty
LINK_REACH = 1.3  # the link head judges pairs up to this many ranges apart
ALL_PAIRS = 1e9  # as a reach


class State(NamedTuple):
    memory: Tensor
    latent: Tensor  # (..., LATENT)


class View(NamedTuple):
    """A network as the model sees it."""

    network: Network
    observed: Tensor
    graph: Graph

    @classmethod
    def of(cls, network: Network) -> View:
        return cls(network, observe(network), Graph.of(network))


class Prediction(NamedTuple):
    acceleration: Tensor  # (nodes, 3), in SPEED_UNIT
    spent_j: Tensor
    served_logit: Tensor
    alive_logit: Tensor
    link_code: Tensor  # (nodes, 4)


def mlp(inputs: int, outputs: int, hidden: int = 2 * WIDTH) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def flat(array: np.ndarray) -> Tensor:
    return torch.as_tensor(np.asarray(array, np.float32)).flatten(0, 1)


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
    return flat(np.concatenate(columns, -1, dtype=np.float32))


class GatV2(nn.Module):
    """score(i, j) = a · LeakyReLU(W x_i + V x_j + u distance), for each of four heads."""

    def __init__(self) -> None:
        super().__init__()
        self.ends = nn.Linear(2 * OBSERVED, 2 * WIDTH)
        self.by_distance = nn.Parameter(torch.randn(WIDTH))
        self.score = nn.Parameter(0.3 * torch.randn(HEADS, WIDTH // HEADS, 1))

    def forward(self, observed: Tensor, graph: Graph) -> Tensor:
        own, sent = self.ends(observed).chunk(2, dim=-1)
        heard = graph.at_far_end(sent)
        pair = torch.addr(graph.at_near_end(own) + heard, graph.distance, self.by_distance)
        scores = F.leaky_relu(pair, 0.2) @ torch.block_diag(*self.score)
        return F.silu(own + graph.attend(scores, heard))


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
        match = attended.at_near_end(self.query(x)) * attended.at_far_end(self.key(x))
        by_head = torch.eye(HEADS).repeat_interleave(4, dim=0)
        scores = torch.addmm(gap[:, None] @ self.bias_by_distance[None], match, by_head)
        values = torch.addr(attended.at_far_end(self.value(x)), gap, self.value_by_distance)
        mixed = attended.attend(scores, values)
        counts = links.sum_around(F.relu(self.counted(x))) / 4
        return x + self.merge(torch.cat([x, mixed, counts], dim=-1))


class GRSSM(nn.Module):
    def __init__(self, coupling: str, nodes: int, charges: int = CHARGES) -> None:
        """`coupling` is where attention reaches: neighbours, all pairs, or none.

        `flat` is the ordinary RSSM, with one state for the whole network of exactly `nodes`.
        """
        super().__init__()
        self.coupling, self.nodes = coupling, nodes
        if coupling == "flat":
            width = FLAT_WIDTH
            self.embed = nn.Linear(LATENT + nodes * (OBSERVED + 4), width)
            self.gather, self.scatter = (
                nn.Linear(nodes * WIDTH, width),
                nn.Linear(width + LATENT, nodes * WIDTH),
            )
        else:
            width = WIDTH
            self.embed = nn.Linear(LATENT + OBSERVED + 1, width)
        self.cell = nn.GRUCell(width, width)
        layers = 2 if coupling in ("neighbours", "all") else 0
        self.attention = nn.ModuleList(Attention() for _ in range(layers))
        self.encoder = GatV2()
        self.prior, self.posterior = mlp(width, LATENT), mlp(2 * width, LATENT)
        self.movement = mlp(WIDTH + LATENT + OBSERVED, 3 + 4)
        self.energy_and_reward = mlp(WIDTH + 2, charges + 1)
        self.continuation = mlp(WIDTH + 1, 1, 16)
        self.link_sharpness = nn.Parameter(torch.tensor(3.0))

    def initial(self, network: Network) -> State:
        episodes, nodes = network.active.shape
        if self.coupling == "flat" and nodes != self.nodes:
            raise InputError(f"a flat model holds exactly {self.nodes} nodes, not {nodes}")
        rows = episodes if self.coupling == "flat" else episodes * nodes
        return State(torch.zeros(rows, self.cell.hidden_size), torch.zeros(rows, LATENT))

    def advance(self, state: State, now: View, action: Tensor) -> Tensor:
        """The next memory, given who is a head now."""
        network, inputs = now.network, torch.cat([now.observed, action[:, None]], dim=-1)
        if self.coupling == "flat":  # without links, it needs positions to know who is near
            place = flat(network.position_m / network.range_m[:, None, None])
            inputs = torch.cat([inputs, place / 2 - 1], -1).view(len(state.memory), -1)
        embedded = F.silu(self.embed(torch.cat([state.latent, inputs], dim=-1)))
        memory = self.cell(embedded, state.memory)
        attended = Graph.of(network, ALL_PAIRS) if self.coupling == "all" else now.graph
        for layer in self.attention:
            memory = layer(memory, attended, now.graph)
        return F.layer_norm(memory, memory.shape[-1:])

    def expect(self, memory: Tensor) -> Tensor:
        """The prior."""
        return _probabilities(self.prior(memory))

    def believe(self, memory: Tensor, before: View, after: View) -> Tensor:
        """The posterior, once the round's end has been seen."""
        change = 8 * (after.observed - before.observed).clamp(-1, 1)
        encoded = self.encoder(torch.cat([after.observed, change], -1), after.graph)
        if self.coupling == "flat":
            encoded = self.gather(encoded.view(len(memory), -1))
        return _probabilities(self.posterior(torch.cat([memory, encoded], dim=-1)))

    def by_node(self, state: State) -> State:
        """A flat model's one state is decoded into a row for each node."""
        if self.coupling != "flat":
            return state
        memory = self.scatter(torch.cat(state, dim=-1)).view(-1, WIDTH)
        return State(memory, state.latent.repeat_interleave(self.nodes, dim=0))

    def predict(self, state: State, now: View, action: Tensor, charges_j: Tensor) -> Prediction:
        """What the round that led from `now` to `state` did.

        The energy constants are inputs. How much of each a node pays is learned.
        """
        memory, latent = self.by_node(state)
        moving = self.movement(torch.cat([memory, latent, now.observed], dim=-1)) / 4
        roles = torch.stack([action, (action != flat(now.network.head)).float()], dim=-1)
        outcome = self.energy_and_reward(torch.cat([memory, 4 * roles], dim=-1))
        spent_j = (F.softplus(outcome[:, :-1].contiguous()) * charges_j).sum(-1) / 4
        left = (flat(now.network.energy_j) - spent_j.detach()) / UNIT_J
        alive_logit = self.continuation(torch.cat([memory, 20 * left.clamp(-1, 1)[:, None]], -1))
        return Prediction(moving[:, :3], spent_j, outcome[:, -1], alive_logit[:, 0], moving[:, 3:])

    def link_logits(self, link_code: Tensor, pairs: Graph) -> Tensor:
        """The link head, on pairs at their predicted distances. It is symmetric."""
        code = link_code.contiguous()
        ends = (pairs.at_near_end(code) * pairs.at_far_end(code)) @ code.new_ones(code.shape[1])
        return self.link_sharpness.exp() * (1 - pairs.distance) + ends


def _probabilities(logits: Tensor) -> Tensor:
    """(rows, classes, categoricals): a short softmax is many times quicker on a middle axis."""
    return 0.99 * logits.unflatten(-1, (CLASSES, CLASSES)).softmax(-2) + 0.01 / CLASSES


def draw(probabilities: Tensor, levels: np.ndarray | np.random.Generator | None) -> Tensor:
    """One-hot samples at uniform `levels`, with the probabilities' gradient; or else the mean."""
    if levels is None:
        return probabilities.flatten(1)
    if isinstance(levels, np.random.Generator):
        levels = levels.random((len(probabilities), CLASSES), np.float32)
    chances, level = probabilities.detach(), torch.as_tensor(levels).float().view(-1, 1, CLASSES)
    above = chances.cumsum(-2)
    sample = ((above > level) & (above - chances <= level)).float()
    return (sample + (probabilities - chances) if probabilities.requires_grad else sample).flatten(
        1
    )
