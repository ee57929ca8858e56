"""The beacon model: a recurrent state-space model with a state at each node.

    memory' = GRU(latent, whether the node changed role; memory)
    latent' ~ posterior(memory', this round's beacons), held close to prior(memory')
Two heads read the state: what the node spends in this round, and its saving in the next.
Movement and links are not learned. Tensors are over flat nodes: (episodes × nodes, ...).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast import InputError
from ransim_fast.adhoc import Links, Network
from ransim_fast.adhoc.elections import coverage
from ransim_fast.adhoc.network import find_links
from ransim_fast.adhoc.savings import INPUTS
from ranwm.adhoc.training.imagination import CHARGES, MEMBERS, charge_table_j

MEMORY = 32
LATENT = 12
STATE = MEMORY + LATENT
HIDDEN = 48
INPUT_NAMES: tuple[str, ...] = INPUTS.names or ()
SAVING, CHANGED = (INPUT_NAMES.index(name) for name in ("saving", "changed"))
SAVING_LIMIT = 1.5  # units; further from zero, its size changes no decision
ALL_PAIRS_M = 1e9


def mlp(inputs: int, outputs: int, hidden: int = HIDDEN) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Filter(nn.Module):
    """The part that runs on a node. A state is its memory and its latent, side by side."""

    def __init__(self, memoryless: bool) -> None:
        super().__init__()
        self.memoryless = memoryless
        self.cell = nn.GRUCell(LATENT + 1, MEMORY)
        self.posterior = mlp(MEMORY + len(INPUT_NAMES), 2 * LATENT)

    def advance(self, state: Tensor, changed: Tensor) -> Tensor:
        """The next memory, given whether each node changed role."""
        memory, latent = state.split([MEMORY, LATENT], -1)
        return self.cell(torch.cat([latent, changed[:, None]], -1), memory.contiguous())

    def believe(self, memory: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The memory that is kept, and the posterior's mean and raw deviation."""
        kept = torch.zeros_like(memory) if self.memoryless else memory
        mean, raw_deviation = self.posterior(torch.cat([kept, inputs], -1)).chunk(2, -1)
        return kept, mean, raw_deviation

    def forward(self, state: Tensor, inputs: Tensor) -> Tensor:
        """The state after a round's beacons, with the latent at its mean."""
        memory = state[:, :MEMORY] if self.memoryless else self.advance(state, inputs[:, CHANGED])
        memory, mean, _ = self.believe(memory, inputs)
        return torch.cat([memory, mean], -1)


class Round(NamedTuple):
    """Networks with the heads that were chosen, and what the range disc makes of them."""

    network: Network
    heads: np.ndarray
    served: np.ndarray
    charges_j: Tensor  # (flat nodes, CHARGES)

    @classmethod
    def of(cls, network: Network, heads: np.ndarray, charges: np.ndarray) -> Round:
        served = coverage(network.links, heads.ravel()).reshape(heads.shape)
        return cls(network, heads, served, charge_table_j(charges, network))


class BeaconModel(Filter):
    def __init__(self, coupling: str, nodes: int, memoryless: bool = False) -> None:
        """`coupling` is which heads a member attends to: those in range, all of them, or none.

        `flat` has one dense layer over the whole network of exactly `nodes` in its place.
        """
        super().__init__(memoryless)
        self.coupling, self.nodes = coupling, nodes
        self.prior, self.saving = mlp(MEMORY, 2 * LATENT), mlp(MEMORY, 1)
        self.log_sharpness = nn.Parameter(torch.tensor(1.0))
        self.whole = mlp(4 * nodes, 2 * nodes, 128) if coupling == "flat" else None
        self.own = nn.Linear(STATE, 8)
        self.usage = mlp(8 + 5, CHARGES, 32)

    def next_saving(self, memory: Tensor, saving: Tensor, changed: Tensor) -> Tensor:
        """What the node would reckon in the next round if it lost no beacon."""
        return carried_saving(saving, changed) + self.saving(memory)[:, 0]

    def spent_j(self, state: Tensor, now: Round) -> Tensor:
        """The energy constants are inputs. How much of each a node pays is learned."""
        roles = np.stack([now.heads, now.heads != now.network.head, now.served], -1, dtype="f4")
        known = [self.own(state) / 4, 2 * torch.as_tensor(roles).flatten(0, 1), 2 * self._hear(now)]
        return (self.usage(torch.cat(known, -1)) * now.charges_j).sum(-1)

    def _hear(self, now: Round) -> Tensor:
        """For a member, the squared distance to the heads it attends to. For a head, its share."""
        network, heads = now.network, now.heads.ravel()
        if self.whole:
            if network.head.shape[1] != self.nodes:
                raise InputError(f"a flat model holds exactly {self.nodes} nodes")
            place = network.position_m / network.range_m[:, None, None] / 2 - 1
            table = np.concatenate([place, now.heads[..., None]], -1, dtype=np.float32)
            return self.whole(torch.as_tensor(table).flatten(1)).view(-1, 2)
        zeros = torch.zeros(len(heads))
        if self.coupling == "none":
            return torch.stack([zeros, zeros], -1)
        links = network.links
        if self.coupling == "all":
            links = find_links(network.position_m, network.active, ALL_PAIRS_M + network.range_m)
        range_m = network.range_m.repeat(network.head.shape[1])
        head, member, gap = map(torch.as_tensor, _head_links(links, heads, range_m))
        least = zeros.scatter_reduce(0, member, gap, "amin", include_self=False)
        weight = torch.exp((2 * self.log_sharpness).exp() * (least[member] - gap))
        weight = weight / zeros.index_add(0, member, weight)[member]
        attended = zeros.index_add(0, member, weight * gap).clamp(max=1)
        return torch.stack([attended, zeros.index_add(0, head, weight) / MEMBERS], -1)


def carried_saving(saving: Tensor, changed: Tensor) -> Tensor:
    """The baseline: a saving stays, and undoing a change of role would lose what it saved."""
    return (saving * (1 - 2 * changed)).clamp(-SAVING_LIMIT, SAVING_LIMIT)


def divergence(p: tuple[Tensor, Tensor], q: tuple[Tensor, Tensor]) -> Tensor:
    """KL(p ‖ q) of Gaussians given by their means and deviations."""
    ratio = (p[1] / q[1]).square()
    return (ratio + ((p[0] - q[0]) / q[1]).square() - 1 - ratio.log()).sum(-1) / 2


def deviation_of(raw: Tensor) -> Tensor:
    return F.softplus(raw - 2) + 0.02


def _head_links(links: Links, heads: np.ndarray, range_m: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each link from a head to a member: its two ends, and its squared length in ranges."""
    chosen = np.flatnonzero(heads)
    begins, counts = links.first[chosen], links.first[chosen + 1] - links.first[chosen]
    index = np.arange(counts.sum()) + (begins - counts.cumsum() + counts).repeat(counts)
    to_member = ~heads[links.neighbour[index]]
    head, index = chosen.repeat(counts)[to_member], index[to_member]
    gap = (links.distance_m[index] / range_m[head]) ** 2
    return head, links.neighbour[index].astype(np.int64), gap.astype(np.float32)
