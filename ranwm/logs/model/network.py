"""An ensemble that reads a window's history, then steps forward one row of controls at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ranwm.learning.distributions import Distribution, Gaussian, HurdleGamma
from ranwm.learning.heads import RAW, Families, Heads, Scales
from ranwm.learning.layers import Linear, mlp, normalise
from ranwm.logs.data.schema import HISTORY_ROWS, Schema

FAMILIES: Families = {"log": HurdleGamma, "linear": Gaussian}
WIDTH = 48
INPUT_LIMIT = 6.0  # standard deviations
ERROR_WEIGHT = 10.0
ROW_PENALTY, COLUMN_PENALTY = 0.04, 0.03


class Network(nn.Module):
    """Forecasts some of the targets, from their own past, the controls and the context.

    A row's forecast never sees later controls, since whoever set those had seen that row.
    Windows are (1 or members, B, rows, fields), as `Schema.encode` gives them.
    """

    owner: Tensor  # (inputs, columns): 1 at the column that each comes from
    source: Tensor  # (inputs,): its field
    ramps: Tensor  # (2, inputs): where each starts and ends; both 0 for the field itself
    centre: Tensor
    weights: Tensor  # (targets,): one over the squared error of repeating the last row

    def __init__(self, schema: Schema, targets: Sequence[int], members: int) -> None:
        super().__init__()
        self.targets, self.scales = list(targets), Scales(schema.fields)
        self.names = [schema.fields[index].name for index in targets]
        self.heads = Heads(self.scales, [schema.fields[index] for index in targets], FAMILIES)

        # A number comes in as it is, and as ramps between knots, which make thresholds easy.
        controls = schema.places("control")
        inputs = [
            (column, field, *ends)
            for column in [*controls, *targets, *schema.places("context")]
            for field in schema.fields_of(column)
            for ends in [(0.0, 0.0), *schema.columns[column].ramps]
        ]
        owner, source, *ends = map(torch.tensor, zip(*inputs, strict=True))
        derived = {"owner": F.one_hot(owner).float(), "source": source, "ramps": torch.stack(ends)}
        for name, values in derived.items():
            self.register_buffer(name, values, persistent=False)
        self.register_buffer("centre", torch.zeros(len(inputs)))
        self.register_buffer("weights", torch.ones(len(targets)))
        self.controls = sum(column in controls for column, *_ in inputs)

        self.embed = mlp(members, HISTORY_ROWS * len(inputs), WIDTH, WIDTH)
        self.embed_controls = Linear(members, 2 * self.controls, WIDTH)
        self.step = mlp(members, 2 * WIDTH, WIDTH, WIDTH, 0.5)
        self.out = mlp(members, WIDTH, WIDTH, RAW * len(targets), 0.1)

    def fit_scales(self, sample: Tensor) -> None:
        """`sample` is (B, rows, fields)."""
        self.scales.fit([sample[:, :, None]])
        self.centre += self._inputs(sample[:, 0], len(self.centre)).mean(0)
        own = sample[:, HISTORY_ROWS - 1 :, self.targets]
        self.weights.copy_(1 / (own[:, 1:] - own[:, :1]).square().mean((0, 1)).clamp(min=1e-3))

    def forward(self, windows: Tensor) -> Tensor:
        """Raw outputs: (members, B, rows ahead, RAW, targets)."""
        past = self._inputs(windows[:, :, :HISTORY_ROWS], len(self.centre))
        controls = self._inputs(windows[:, :, HISTORY_ROWS - 1 :], self.controls)
        pushes = self.embed_controls(torch.cat([controls[:, :, :-1], controls[:, :, 1:]], dim=-1))
        state, states = self.embed(past.flatten(2)), []
        for push in pushes.unbind(2):
            state = state + self.step(torch.cat([normalise(state), push], dim=-1))
            states.append(state)
        return self.out(torch.stack(states, dim=2)).unflatten(-1, (RAW, -1))

    def distributions(self, raw: Tensor) -> list[Distribution]:
        return [self.heads.distribution(k, raw[..., self.heads.place[k]], 1) for k in self.names]

    def loss(self, windows: Tensor, penalty: float) -> dict[str, Tensor]:
        """Likelihood alone would neglect the means wherever the spread is wide."""
        raw, future = self(windows), windows[:, :, HISTORY_ROWS:]
        means = torch.stack([own.mean() for own in self.distributions(raw)], dim=-1)
        errors = self.weights * (means - future[..., self.targets]).square()
        return {
            "likelihood": self.heads.loss(raw.unsqueeze(-3), future.unsqueeze(-2)),
            "error": ERROR_WEIGHT * errors.mean(),
            "inputs": penalty * self._inputs_used(),
        }

    def _inputs(self, rows: Tensor, count: int) -> Tensor:
        """(..., fields) to the first `count` inputs; the controls' come first."""
        source, (low, high) = self.source[:count], self.ramps[:, :count]
        usual = self.scales(rows.unsqueeze(-2)).squeeze(-2).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        # Each input is a clipped line in one field, so they all take the same few operations.
        is_ramp = high > low
        slope = torch.where(is_ramp, 2 / (high - low), 1)
        picked = torch.cat([usual, rows], -1).index_select(-1, source + is_ramp * rows.shape[-1])
        limit = torch.where(is_ramp, 1, INPUT_LIMIT)
        lines = picked.sub_((low + high) / 2).mul_(slope)
        return lines.clamp_(-limit, limit).sub_(self.centre[:count])

    def _inputs_used(self) -> Tensor:
        """A group lasso. With few runs, a needless column only tells the model which run it is."""
        past = (
            self.embed.get_parameter("0.weight").square().sum(-1).unflatten(1, (HISTORY_ROWS, -1))
        )
        ahead = self.embed_controls.weight.square().sum(-1).unflatten(1, (2, -1))
        squares = torch.cat([past @ self.owner, ahead @ self.owner[: self.controls]], dim=1) + 1e-8
        by_column = (squares.sum(1).sqrt() + 0.3).log()
        return (ROW_PENALTY * squares.sqrt().sum() + COLUMN_PENALTY * by_column.sum()) / len(past)
