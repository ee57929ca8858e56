"""The study's observation-space model: an entity transformer conditioned on θ through adaLN.

Each cell's history is a token and the cloud's is one more. Cells share weights and carry no
index, so permuting them permutes the forecast. The whole horizon is predicted in one shot.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ransim_fast import History, Rule, Scenario
from ransim_fast.fields import CLOUD_NAMES
from ranwm.learning.distributions import RAW, Families, Gaussian, LogGaussian, NegativeBinomial
from ranwm.learning.layers import Attention, Linear, mlp, normalise
from ranwm.ran.specialists.base import LearnedModel, Shape
from ranwm.ran.specialists.data.windows import Windows
from ranwm.ran.specialists.heads import HeadForecast, Heads, by_cell

LAYERS = 3
FAMILIES: Families = {"count": NegativeBinomial, "log": LogGaussian, "linear": Gaussian}


class Context(NamedTuple):
    tokens: Tensor  # (members, episodes, cells + 1, width)
    past: Tensor  # (episodes, steps, P), in the unit box


class Block(nn.Module):
    """adaLN-Zero: the condition shifts, scales and gates both halves, and starts as identity."""

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.modulate = Linear(members, width, 6 * width, gain=0)
        self.attention = Attention(members, width)
        self.mlp = mlp(members, width, 2 * width, width)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        modulation = self.modulate(condition).unsqueeze(-2).chunk(6, dim=-1)
        for layer, first in ((self.attention, 0), (self.mlp, 3)):
            shift, scale, gate = modulation[first : first + 3]
            x = torch.addcmul(x, gate, layer(torch.addcmul(shift, normalise(x), 1 + scale)))
        return x


class ObsModel(LearnedModel):
    description = "a world model (a transformer over the observed fields)"

    def __init__(self, shape: Shape, scenario: Scenario, box: Rule) -> None:
        super().__init__(shape, scenario, box)
        members, width, history_steps = shape.members, shape.width, scenario.history_steps
        layout = scenario.layout
        self.cell_heads, self.cloud_heads = (
            Heads(
                self.scales,
                [f for f in layout.targets if (f.name in CLOUD_NAMES) == cloud],
                FAMILIES,
            )
            for cloud in (False, True)
        )
        self.heads = Heads(self.scales, layout.targets, FAMILIES)
        self.embed_cell = mlp(members, history_steps * len(layout.cell_fields), width, width)
        self.embed_cloud = Linear(members, history_steps * len(CLOUD_NAMES), width)
        self.embed_theta = mlp(
            members, (history_steps + self.horizon_steps) * box.size, width, width
        )
        self.blocks = nn.ModuleList(Block(members, width) for _ in range(LAYERS))
        self.cell_out = Linear(members, width, self.horizon_steps * RAW * len(self.cell_heads), 0.1)
        self.cloud_out = Linear(
            members, width, self.horizon_steps * RAW * len(self.cloud_heads), 0.1
        )

    def loss(self, batch: Windows, precision: torch.dtype = torch.float32) -> dict[str, Tensor]:
        layout = batch.scenario.layout
        observed = self.dealt(by_cell(layout, torch.as_tensor(batch.history)))
        cells, cloud = self._raw(
            self._tokens(observed, precision), self.dealt(self.unit(batch.theta))
        )
        future = self.dealt(by_cell(layout, torch.as_tensor(batch.future)))
        share = len(CLOUD_NAMES) / (len(CLOUD_NAMES) + layout.cells * len(self.cell_heads))
        cloud_loss = self.cloud_heads.loss(cloud.expand(-1, -1, -1, layout.cells, -1, -1), future)
        return {
            "likelihood": (1 - share) * self.cell_heads.loss(cells, future) + share * cloud_loss
        }

    @torch.inference_mode()
    def _encode(self, scenario: Scenario, history: History) -> Context:
        observed = by_cell(scenario.layout, torch.tensor(history.observations))
        return Context(self._tokens(observed[None]), self.unit(history.theta.mean(2)))

    @torch.inference_mode()
    def _forecast(self, context: Context, plans: np.ndarray) -> HeadForecast:
        count, ahead = plans.shape[1], self.by_step(plans)
        theta = torch.cat([context.past[:, None].expand(-1, count, -1, -1), ahead], dim=2)
        cells, cloud = self._raw(
            context.tokens[:, :, None].expand(-1, -1, count, -1, -1), theta[None]
        )

        def raw_of(name: str) -> Tensor:
            raw, heads = (
                (cloud, self.cloud_heads) if name in CLOUD_NAMES else (cells, self.cell_heads)
            )
            return raw[..., heads.place[name]]

        return HeadForecast(self.heads, raw_of, cells.shape[-3])

    def _tokens(self, observed: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """(..., steps, cells, entity fields) to (members, ..., cells + 1, width)."""
        inputs = self.scales(observed).to(precision).transpose(-2, -3)
        cells = self.embed_cell(inputs[..., : -len(CLOUD_NAMES)].flatten(-2))
        cloud = self.embed_cloud(inputs[..., :1, :, -len(CLOUD_NAMES) :].flatten(-2))
        return torch.cat([cells, cloud], dim=-2)

    def _raw(self, tokens: Tensor, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The cells' and the cloud's outputs, each (members, ..., steps, tokens, RAW, fields)."""
        condition = F.silu(self.embed_theta((4 * theta.flatten(-2) - 2).to(tokens.dtype)))
        for block in self.blocks:
            tokens = block(tokens, condition)
        cells, cloud = normalise(tokens).split([tokens.shape[-2] - 1, 1], dim=-2)
        shape = (self.horizon_steps, RAW, -1)
        return (
            self.cell_out(cells).float().unflatten(-1, shape).transpose(-3, -4),
            self.cloud_out(cloud).float().unflatten(-1, shape).transpose(-3, -4),
        )
