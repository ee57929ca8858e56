"""An ensemble that reads a window's history, then steps forward one row of controls at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ranwm.learning.distributions import RAW, Distribution, Families, Gaussian, HurdleGamma
from ranwm.learning.layers import Linear, mlp, normalise
from ranwm.learning.scales import Scales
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
    # Each input is a clipped line in one field, so that all take the same few operations.
    source: Tensor  # (inputs,): its place among the standardised fields, then the plain ones
    middle: Tensor  # (inputs, 1), as are the next two
    slope: Tensor
    limit: Tensor
    centre: Tensor
    weights: Tensor  # (targets,): one over the squared error of repeating the last row

    def __init__(self, schema: Schema, targets: Sequence[int], members: int) -> None:
        super().__init__()
        self.targets, self.scales = list(targets), Scales(schema.fields)
        stored_order = sorted(targets, key=lambda target: schema.columns[target].likelihood)
        self.outputs = [stored_order.index(target) for target in targets]

        # A number comes in as it is, and as ramps between knots, which make thresholds easy.
        controls = schema.places("control")
        inputs = [
            (column, field, *ends)
            for column in [*controls, *targets, *schema.places("context")]
            for field in schema.fields_of(column)
            for ends in [(0.0, 0.0), *schema.columns[column].ramps]
        ]
        owner, source, low, high = map(torch.tensor, zip(*inputs, strict=True))
        is_ramp = high > low
        derived = {
            "owner": F.one_hot(owner).float(),
            "source": source + is_ramp * len(schema.fields),
            "middle": (low + high)[:, None] / 2,
            "slope": torch.where(is_ramp, 2 / (high - low), 1)[:, None],
            "limit": torch.where(is_ramp, 1, INPUT_LIMIT)[:, None],
        }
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
        self.scales.fit(sample.flatten(0, 1))
        self.centre += self._inputs(self._fields(sample[:, :1]), len(self.centre)).mean(-1)[0]
        own = sample[:, HISTORY_ROWS - 1 :, self.targets]
        self.weights.copy_(1 / (own[:, 1:] - own[:, :1]).square().mean((0, 1)).clamp(min=1e-3))

    def forward(self, windows: Tensor) -> Tensor:
        """Raw outputs: (RAW, targets, members, B, rows ahead)."""
        fields = self._fields(windows)
        past = self._inputs(fields[:, :HISTORY_ROWS], len(self.centre))
        controls = self._inputs(fields[:, HISTORY_ROWS - 1 :], self.controls)
        changes = torch.cat([controls[:, :-1], controls[:, 1:]], dim=2).permute(1, 0, 3, 2)

        # The controls pass through two linear maps, and multiplying those first is quicker.
        first, second = _layers(self.step)
        of_state, of_push = first.weight.chunk(2, dim=1)
        of_change = self.embed_controls.weight @ of_push
        bias = torch.baddbmm(first.bias, self.embed_controls.bias, of_push)
        state, states = self._embedded(past.flatten(1, 2).mT), []
        for change in changes.expand(-1, len(state), -1, -1):
            hidden = torch.baddbmm(bias, change, of_change).baddbmm_(normalise(state), of_state)
            state = (state + second.bias).baddbmm_(F.silu(hidden), second.weight)
            states.append(state)

        # With the few outputs as rows, this product is three times quicker.
        before_last, last = _layers(self.out)
        hidden = F.silu(before_last(torch.stack(states, dim=2)))
        raw = torch.baddbmm(last.bias.mT, last.weight.mT, hidden.flatten(1, 2).mT)
        return raw.view(len(raw), RAW, len(self.targets), -1, len(states)).movedim(0, 2)

    def distributions(self, raw: Tensor) -> list[Distribution]:
        """Of each target, over (members, B, rows ahead)."""
        found, by_output = [], raw.unbind(1)
        for target, output in zip(self.targets, self.outputs, strict=True):
            first, second, third = by_output[output]
            family = FAMILIES[self.scales.fields[target].likelihood]
            found.append(family(first, second, third, self.scales.scale[target]))
        return found

    def loss(self, windows: Tensor, penalty: float) -> dict[str, Tensor]:
        """Likelihood alone would neglect the means wherever the spread is wide."""
        found = self.distributions(self(windows))
        truth = windows[:, :, HISTORY_ROWS:].movedim(-1, 0)[self.targets].contiguous()
        likelihoods = [own.log_likelihood(x) for own, x in zip(found, truth, strict=True)]
        errors = torch.stack([own.mean() for own in found]) - truth
        return {
            "likelihood": -torch.stack(likelihoods).mean(),
            "error": ERROR_WEIGHT * (self.weights * errors.square().mean((1, 2, 3))).mean(),
            "inputs": penalty * self._inputs_used(),
        }

    def _embedded(self, past: Tensor) -> Tensor:
        """Members that read the same windows share one wide product."""
        if len(past) > 1:
            return self.embed(past)
        first, second = _layers(self.embed)
        return second(F.silu(torch.einsum("bi,miw->mbw", past[0], first.weight) + first.bias))

    def _fields(self, rows: Tensor) -> Tensor:
        """(..., B, rows, fields) as (..., rows, standardised and then plain fields, B)."""
        usual = self.scales(rows).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        return torch.cat([usual, rows], -1).movedim(-3, -1).contiguous()

    def _inputs(self, fields: Tensor, count: int) -> Tensor:
        """The first `count` inputs, as (..., inputs, B). The controls' come first."""
        lines = fields.index_select(-2, self.source[:count])
        lines.sub_(self.middle[:count]).mul_(self.slope[:count])
        return lines.clamp_(-self.limit[:count], self.limit[:count]).sub_(self.centre[:count, None])

    def _inputs_used(self) -> Tensor:
        """A group lasso. With few runs, a needless column only tells the model which run it is."""
        past = (
            self.embed.get_parameter("0.weight").square().sum(-1).unflatten(1, (HISTORY_ROWS, -1))
        )
        ahead = self.embed_controls.weight.square().sum(-1).unflatten(1, (2, -1))
        squares = torch.cat([past @ self.owner, ahead @ self.owner[: self.controls]], dim=1) + 1e-8
        by_column = (squares.sum(1).sqrt() + 0.3).log()
        return (ROW_PENALTY * squares.sqrt().sum() + COLUMN_PENALTY * by_column.sum()) / len(past)


def _layers(perceptron: nn.Sequential) -> list[Linear]:
    """The two of an `mlp`, which has a SiLU between them."""
    return [layer for layer in perceptron if isinstance(layer, Linear)]
