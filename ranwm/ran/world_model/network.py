"""The network: a trunk that reads the tokens, a light head for each plan, and a proposal.

Activations are (episodes, cells, slices, plans, width). No weight belongs to a cell or a slice.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ranwm.learning.distributions import RAW
from ranwm.learning.layers import normalise
from ranwm.ran.world_model import sketch
from ranwm.ran.world_model.tokens import (
    CELL_THETA,
    OWN_FIELDS,
    SLICE_THETA,
    TOKEN_FIELDS,
    Demand,
)

THETA = SLICE_THETA + CELL_THETA
LATER_S = 3  # forecast after the whole seconds of the delay
LONGEST_DELAY_S = 5
PRICE_FEATURES = 4
TRUNK_LAYERS = 3
LEAST_PRICE = 1e-3  # of the mean cell's whole exposure; below it, all prices look alike


class Dense(nn.Linear):
    """Computes in the precision of its input."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs)
        nn.init.normal_(self.weight, std=gain / inputs**0.5)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == self.weight.dtype:
            return F.linear(x, self.weight, self.bias)
        return F.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class Exchange(nn.Module):
    """A token hears its cell's slices, its neighbours' and, for the cloud, the mean cell's."""

    def __init__(self, width: int, message: int) -> None:
        super().__init__()
        self.own, self.say = Dense(width, width), Dense(width, message)
        self.hear, self.out = Dense(3 * message, width, 0.5), Dense(width, width, 0.5)

    def forward(self, x: Tensor, coupling: Tensor) -> Tensor:
        said = F.silu(self.say(x)).sum(2, keepdim=True)
        near = (coupling @ said.flatten(2)).view_as(said)
        heard = torch.cat([said, near, said.mean(1, keepdim=True).expand_as(said)], -1)
        return self.out(F.silu(self.own(x) + self.hear(heard)))


class Network(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        head = width * 3 // 4
        self.embed = Dense(inputs, width)
        self.trunk = nn.ModuleList(Exchange(width, head // 2) for _ in range(TRUNK_LAYERS))
        self.head = Head(width, head)
        self.proposal = Proposal(width)
        self.decoder = Decoder(width, head)

    def read(self, inputs: Tensor, coupling: Tensor) -> Tensor:
        x = self.embed(inputs.unsqueeze(3))
        for layer in self.trunk:
            x = x + layer(normalise(x), coupling)
        return normalise(x)


class Head(nn.Module):
    """What a plan, held for the horizon, does once the delay has passed."""

    def __init__(self, state: int, width: int) -> None:
        super().__init__()
        self.modulate, self.embed = Dense(state, 3 * width, 0.5), Dense(sketch.FEATURES, width)
        self.first, self.second = Exchange(width, width // 3), Exchange(width, width // 4)
        self.out = Dense(width, 3, 0.2)

    def forward(self, state: Tensor, demand: Tensor, plans: Tensor, coupling: Tensor) -> Tensor:
        shift, gain, late_shift = self.modulate(state).chunk(3, -1)
        planned = self.embed(sketch.plan_features(demand, plans, coupling).to(state.dtype))
        x = F.silu(torch.addcmul(shift, 1 + gain, planned))
        x = x + self.first(x, coupling) + late_shift
        return x + self.second(x, coupling)

    def outcomes(self, steered: Tensor) -> Tensor:
        """(episodes, cells, components, plans): missed shares, energy and the share offloaded."""
        missed, energy, offloaded = self.out(steered).float().unbind(-1)
        of_cell = [part.mean(2, keepdim=True) for part in (energy, offloaded)]
        return F.softplus(torch.cat([2 * missed - 2, of_cell[0] - 1, of_cell[1] - 1], 2))


class Proposal(nn.Module):
    """The cheapest plan at given prices. It learns by gradient descent through the head."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed, self.price = Dense(width, width), Dense(PRICE_FEATURES, width, 0.5)
        self.layers = nn.ModuleList(Exchange(width, width // 2) for _ in range(2))
        self.out = Dense(width, THETA, 0.02)

    def forward(
        self, state: Tensor, demand: Tensor, prices: Tensor, default: Tensor, coupling: Tensor
    ) -> Tensor:
        """Logits of θ in the unit box. `prices` (episodes, cells, components) are of outcomes."""
        prices = prices / prices.sum(-1, keepdim=True).mean(1, keepdim=True).clamp(min=1e-12)
        own, energy, cloud = prices.split([prices.shape[-1] - 2, 1, 1], -1)
        load = demand[..., Demand._fields.index("load")]
        features = torch.stack(
            torch.broadcast_tensors(own, own / (5 * load + 0.1), energy, cloud), -1
        )
        features = (features + LEAST_PRICE).log() / 1.5 + 1.5
        x = self.embed(state) + self.price(features.unsqueeze(3).to(state.dtype))
        for layer in self.layers:
            x = x + layer(normalise(x), coupling)
        own, cell = self.out(normalise(x)).float().split([SLICE_THETA, CELL_THETA], -1)
        change = torch.cat([own, cell.mean(2, keepdim=True).expand_as(cell)], -1)
        return change + default.logit().unsqueeze(-2)


class Decoder(nn.Module):
    """The distribution of every field in one second. Traffic is forecast without the plan."""

    is_exogenous: Tensor

    def __init__(self, width: int, head: int) -> None:
        super().__init__()
        outputs = RAW * len(TOKEN_FIELDS)
        self.embed, self.steer = Dense(width, width), Dense(head, width)
        self.second = nn.Parameter(torch.zeros(LONGEST_DELAY_S + LATER_S, width))
        self.later = nn.Parameter(torch.zeros(LATER_S + 1, width))
        self.own, self.hidden = Dense(width, width), Dense(width, width)
        self.traffic, self.steered = Dense(width, outputs, 0.1), Dense(width, outputs, 0.1)
        flags = torch.tensor([field.exogenous for field in TOKEN_FIELDS])
        self.register_buffer("is_exogenous", flags, persistent=False)

    def forward(self, state: Tensor, steered: Tensor, second: Tensor, later: Tensor) -> Tensor:
        """Raw outputs (..., plans, RAW, fields) for each episode's `second` from now.

        That is second number `later` after the delay, counted from 1; it is 0 inside the delay.
        """

        def for_tokens(rows: Tensor) -> Tensor:
            return rows[:, None, None, None].to(state.dtype)

        x = F.silu(self.embed(state) + for_tokens(self.second[second]))
        planned = self.steer(steered) * for_tokens(later[:, None] > 0)
        y = F.silu(self.own(x) + planned + for_tokens(self.later[later]))
        y = y + F.silu(self.hidden(y))
        traffic, others = (
            part.float().unflatten(-1, (RAW, -1)) for part in (self.traffic(x), self.steered(y))
        )
        raw = torch.where(self.is_exogenous, traffic, others)
        own, shared = raw.tensor_split([len(OWN_FIELDS)], -1)
        return torch.cat([own, shared.mean(2, keepdim=True).expand_as(shared)], -1)
