"""The study's latent model: a JEPA, with a decoder so that the cost can be read from it.

z = encoder(target fields of the history)      one vector for the whole network
z' = z + predictor(z, θ)                       once for each step
distributions = decoder(z)
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ransim_fast import History, InputError, Rule, Scenario
from ransim_fast.fields import CLOUD_NAMES
from ranwm.learning.distributions import RAW
from ranwm.learning.layers import Attention, Linear, mlp, normalise
from ranwm.ran.specialists.base import LearnedModel, Shape
from ranwm.ran.specialists.data.windows import Windows
from ranwm.ran.specialists.heads import HeadForecast, Heads, by_cell
from ranwm.ran.specialists.obs import FAMILIES, LAYERS

JEPA_WEIGHT = 0.1  # beside likelihoods that are means over fields
SIGREG_WEIGHT = 0.09 * JEPA_WEIGHT
RECONSTRUCTION_WEIGHT = 0.25
DIRECTIONS = 128
KNOTS = 17


class _Characteristic(torch.autograd.Function):
    """The batch's mean cosine and sine at each knot. Its gradient reuses them, at half the cost."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
        angles = knots[:, None] * projected.unsqueeze(-2)  # (..., batch, knots, directions)
        cosines, sines = angles.cos(), angles.sin_()
        ctx.save_for_backward(cosines, sines, knots[:, None] / projected.shape[-2])
        return cosines.mean(-3), sines.mean(-3)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        cosines, sines, slopes = ctx.saved_tensors
        of_real, of_imaginary = ((slopes * own).unsqueeze(-3) for own in gradients)
        return (cosines * of_imaginary).addcmul_(sines, of_real, value=-1).sum(-2), None


def sigreg(latents: Tensor, generator: torch.Generator) -> Tensor:
    """How far (..., batch, width) is from a standard Gaussian along random directions.

    The Epps-Pulley statistic on the characteristic function: about 1.05 for a true Gaussian.
    """
    directions = torch.randn(latents.shape[-1], DIRECTIONS, generator=generator, device="cpu")
    directions = directions.to(latents.device)
    knots = torch.linspace(0, 3, KNOTS)
    gaussian = torch.exp(-(knots**2) / 2)
    weights = torch.full((KNOTS,), 2 * 3 / (KNOTS - 1))
    weights[[0, -1]] /= 2
    real, imaginary = _Characteristic.apply(latents @ (directions / directions.norm(dim=0)), knots)
    gap = (real - gaussian[:, None]) ** 2 + imaginary**2
    return latents.shape[-2] * ((weights * gaussian) @ gap).mean()


class LatentModel(LearnedModel):
    description = "a world model (which steps a compressed state of the whole network)"

    def __init__(self, shape: Shape, scenario: Scenario, box: Rule) -> None:
        super().__init__(shape, scenario, box)
        members, width, history_steps = shape.members, shape.width, scenario.history_steps
        self.heads = Heads(self.scales, scenario.layout.targets, FAMILIES)
        self.in_cell = torch.tensor(
            [i for i, field in enumerate(scenario.layout.cell_fields) if field.role == "target"]
        )
        self.embed_cell = mlp(members, history_steps * len(self.in_cell), width, width)
        self.embed_cloud = Linear(members, history_steps * len(CLOUD_NAMES), width)
        self.places = nn.Parameter(0.3 * torch.randn(members, 1, scenario.cells + 2, width))
        self.attention = nn.ModuleList(Attention(members, width) for _ in range(LAYERS))
        self.mlps = nn.ModuleList(mlp(members, width, 2 * width, width, 0.5) for _ in range(LAYERS))
        self.project = Linear(members, width, width)
        self.predictor = mlp(members, width + box.size, 2 * width, width, 0.1)
        self.decoder = nn.Sequential(Linear(members, width, 2 * width), nn.SiLU())
        self.out = Linear(members, 2 * width, scenario.cells * RAW * len(self.heads), 0.1)

    def check(self, scenario: Scenario) -> None:
        super().check(scenario)
        if scenario.cells != self.scenario.cells:
            raise InputError(
                f"this latent model learned an embedding for each of {self.scenario.cells} cells, "
                f"so it cannot run on the {scenario.cells} of scenario {scenario.name}"
            )

    def loss(self, batch: Windows, precision: torch.dtype = torch.float32) -> dict[str, Tensor]:
        history_steps, horizon_steps = self.scenario.history_steps, self.horizon_steps
        rows = torch.as_tensor(np.concatenate([batch.history, batch.future], axis=1))
        observed = self.dealt(by_cell(batch.scenario.layout, rows))

        # One step of the horizon is encoded for each batch, at a third of the cost of all.
        ahead = batch.seed % horizon_steps + 1
        both = torch.cat([observed[:, :, t : t + history_steps] for t in (0, ahead)], dim=1)
        now, later = self._latent(both, precision).chunk(2, dim=1)
        theta = self.dealt(self.unit(batch.theta))[:, :, history_steps:]
        predicted = self._roll(now, theta, precision)
        generator = torch.Generator().manual_seed(batch.seed)
        of_now, of_predicted = (self._decode(own.to(precision)) for own in (now, predicted))
        reconstruction = self.heads.loss(of_now, observed[:, :, history_steps - 1])
        return {
            "likelihood": self.heads.loss(of_predicted, observed[:, :, history_steps:]),
            "reconstruction": RECONSTRUCTION_WEIGHT * reconstruction,
            "jepa": JEPA_WEIGHT * (predicted[:, :, ahead - 1] - later).square().mean(),
            "sigreg": SIGREG_WEIGHT * sigreg(torch.stack([now, later]), generator),
        }

    @torch.inference_mode()
    def _encode(self, scenario: Scenario, history: History) -> Tensor:
        return self._latent(by_cell(scenario.layout, torch.tensor(history.observations))[None])

    @torch.inference_mode()
    def _forecast(self, context: Tensor, plans: np.ndarray) -> HeadForecast:
        start = context[:, :, None].expand(-1, -1, plans.shape[1], -1)
        theta = self.by_step(plans).expand(len(start), -1, -1, -1, -1)
        raw = self._decode(self._roll(start, theta))
        return HeadForecast(
            self.heads, lambda name: raw[..., self.heads.place[name]], self.scenario.cells
        )

    def _latent(self, observed: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
        """(members, batch, steps, cells, entity fields), pooled through a CLS token."""
        inputs = self.scales(observed).to(precision).transpose(-2, -3)
        cells = self.embed_cell(inputs[..., self.in_cell].flatten(-2))
        cloud = self.embed_cloud(inputs[..., :1, :, -len(CLOUD_NAMES) :].flatten(-2))
        x = torch.cat([torch.zeros_like(cloud), cells, cloud], dim=-2) + self.places.to(precision)
        for layer, (attention, feed) in enumerate(zip(self.attention, self.mlps, strict=True)):
            x = x + attention(normalise(x))
            x = x[..., :1, :] if layer == LAYERS - 1 else x  # only the CLS token is read
            x = x + feed(normalise(x))
        return self.project(normalise(x[..., 0, :])).float()

    def _roll(
        self, latent: Tensor, theta: Tensor, precision: torch.dtype = torch.float32
    ) -> Tensor:
        """θ (..., steps, P) in the unit box to latents (..., steps, width)."""
        latents = []
        for own in theta.unbind(-2):
            latent = latent + self.predictor(torch.cat([latent, 4 * own - 2], dim=-1).to(precision))
            latents.append(latent)
        return torch.stack(latents, dim=-2)

    def _decode(self, latents: Tensor) -> Tensor:
        raw = self.out(self.decoder(latents)).float()
        return raw.unflatten(-1, (self.scenario.cells, RAW, -1))
