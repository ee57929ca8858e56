"""Layers whose first axis is the ensemble's members, held as stacked weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Linear(nn.Module):
    """(members, ..., inputs) to (members, ..., outputs). A gain of 0 starts it at zero."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(len(x), -1, x.shape[-1]).expand(len(self.weight), -1, -1)
        return torch.baddbmm(self.bias, rows, self.weight).unflatten(1, x.shape[1:-1])


class Attention(nn.Module):
    """Four heads over the tokens of (members, ..., tokens, width)."""

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.query_key_value = Linear(members, width, 3 * width)
        self.merge = Linear(members, width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.query_key_value(x).flatten(0, -3).unflatten(-1, (3, 4, -1))
        query, key, value = (part.transpose(1, 2) for part in parts.unbind(2))
        mixed = F.scaled_dot_product_attention(query, key, value)
        return self.merge(mixed.transpose(1, 2).reshape(x.shape))


def mlp(members: int, inputs: int, hidden: int, outputs: int, gain: float = 1.0) -> nn.Sequential:
    return nn.Sequential(
        Linear(members, inputs, hidden), nn.SiLU(), Linear(members, hidden, outputs, gain)
    )


def normalise(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])
