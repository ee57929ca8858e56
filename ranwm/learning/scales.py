"""Fields as a network's inputs."""

import torch
from torch import Tensor, nn

from ransim_fast.fields import Field

LOG_GAIN = 8  # a skewed field's input is linear up to about 1/8 of its usual size, then logarithmic


class Scales(nn.Module):
    """Each field's usual size, taken from the training data, by which it is standardised."""

    scale: Tensor
    centre: Tensor
    spread: Tensor
    skewed: Tensor

    def __init__(self, fields: tuple[Field, ...]) -> None:
        super().__init__()
        self.fields = fields
        skewed = torch.tensor([field.likelihood in ("count", "log") for field in fields])
        self.register_buffer("skewed", skewed, persistent=False)
        for name in ("scale", "centre", "spread"):
            self.register_buffer(name, torch.ones(len(self.fields)))

    def fit(self, rows: Tensor) -> None:
        """`rows` is (samples, fields)."""
        size = rows.square().mean(0).sqrt()
        self.scale.copy_(torch.where(size > 0, size, 1))
        squashed = self._squash(rows / self.scale)
        self.centre.copy_(squashed.mean(0))
        self.spread.copy_(squashed.std(0).clamp(min=0.1))

    def scale_for(self, x: Tensor) -> Tensor:
        return self.scale

    def forward(self, x: Tensor) -> Tensor:
        return (self._squash(x / self.scale_for(x)) - self.centre) / self.spread

    def _squash(self, relative: Tensor) -> Tensor:
        return torch.where(self.skewed, torch.log1p(LOG_GAIN * relative.clamp(min=0)), relative)
