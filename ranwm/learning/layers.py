"""Layers whose first axis is the ensemble's members, held as stacked weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ranwm.learning.products import affine

HEADS = 4
FEW_TOKENS = 10


class Linear(nn.Module):
    """(members, ..., inputs) to (members, ..., outputs). A gain of 0 starts it at zero.

    It works in the precision of its input.
    """

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight, rows = self.weight, x.reshape(x.shape[0], -1, x.shape[-1])
        if rows.shape[0] != weight.shape[0]:
            rows = rows.expand(weight.shape[0], -1, -1)
        return affine(rows, weight, self.bias).view(rows.shape[0], *x.shape[1:-1], -1)


class Attention(nn.Module):
    """Four heads over the tokens of (members, ..., tokens, width)."""

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.query_key_value = Linear(members, width, 3 * width)
        self.merge = Linear(members, width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.query_key_value(x).flatten(0, -3).unflatten(-1, (3, HEADS, -1)).unbind(2)
        if x.shape[-2] <= FEW_TOKENS or torch.is_grad_enabled():
            mixed = _all_heads_at_once(*(part.flatten(1, 2) for part in parts))
        else:
            query, key, value = (part.transpose(1, 2) for part in parts)
            mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        return self.merge(mixed.reshape(x.shape))


def _all_heads_at_once(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Over (batch, tokens × heads, width), with other heads masked out.

    torch's kernel is made for long sequences, and is ten times slower when oneDNN multiplies.
    """
    head = torch.arange(query.shape[1]) % HEADS
    mask = torch.where(head[:, None] == head, 0, -math.inf).to(query.dtype)
    scores = torch.baddbmm(mask, query, key.mT, alpha=query.shape[-1] ** -0.5)
    return scores.float().softmax(-1).to(value.dtype) @ value  # four times quicker in float32


def mlp(members: int, inputs: int, hidden: int, outputs: int, gain: float = 1.0) -> nn.Sequential:
    return nn.Sequential(
        Linear(members, inputs, hidden), nn.SiLU(), Linear(members, hidden, outputs, gain)
    )


def normalise(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])
