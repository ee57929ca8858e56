"""The model of a log: a network for each group of targets, and what makes its intervals hold."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from ranwm import storage
from ranwm.logs.network import Network
from ranwm.logs.schema import HISTORY_ROWS, Schema
from ranwm.models.distributions import Distribution
from ranwm.weights import load_weights, seeded

KIND = "model of a log"
FURTHEST = 1e4  # standard deviations, of an interval's end


class LogModel(nn.Module):
    """Windows are (B, rows, fields), as `Schema.encode` gives them, and so are forecasts."""

    tails: Tensor  # (targets,): the chance left out on each side of a 90% interval

    def __init__(self, schema: Schema, groups: Sequence[Sequence[int]], members: int) -> None:
        super().__init__()
        self.schema, self.members = schema, members
        self.networks = nn.ModuleList(Network(schema, group, members) for group in groups)
        self.register_buffer("tails", torch.full((len(schema.targets),), 0.05))

    @torch.inference_mode()
    def judge(self, windows: np.ndarray, heard: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """Means (B, rows ahead, targets), and the chance in the smaller tail from the truth on.

        With `heard` (members, B), only those members count.
        """
        rows = torch.as_tensor(windows)
        votes = torch.ones(self.members, 1) if heard is None else torch.as_tensor(heard).float()
        votes = (votes / votes.sum(0))[..., None]
        means, tails = [], []
        for index, own in enumerate(self._distributions(rows)):
            truth = rows[:, HISTORY_ROWS:, index]
            at_most = (votes * own.cdf(truth)).sum(0)
            is_empty = (truth <= 0) & (self.schema.targets[index].likelihood == "log")
            means.append((votes * own.mean()).sum(0))
            tails.append(torch.minimum(at_most, torch.where(is_empty, 1, 1 - at_most)))
        return torch.stack(means, -1).numpy(), torch.stack(tails, -1).numpy()

    @torch.inference_mode()
    def forecast(self, windows: np.ndarray) -> np.ndarray:
        """The mean and the ends of its 90% interval: (3, B, rows ahead, targets)."""
        found = []
        for own, tail in zip(
            self._distributions(torch.as_tensor(windows)), self.tails, strict=True
        ):
            mean = own.mean().mean(0)
            high = torch.full((2, 1, *mean.shape), FURTHEST, dtype=torch.float64)
            low, levels = -high, torch.stack([tail, 1 - tail]).view(2, 1, 1, 1)
            for _ in range(50):  # bisection, since a mixture's quantiles have no formula
                middle = (low + high) / 2
                is_past = own.cdf(middle.float()).mean(1, keepdim=True) >= levels
                low, high = torch.where(is_past, low, middle), torch.where(is_past, middle, high)
            found.append(torch.cat([mean[None], high[:, 0].round(decimals=8)]))
        return torch.stack(found, -1).numpy()

    def _distributions(self, windows: Tensor) -> list[Distribution]:
        by_target: dict[int, Distribution] = {}
        for network in self.networks:
            assert isinstance(network, Network)
            found = network.distributions(network(windows[None]))
            by_target.update(zip(network.targets, found, strict=True))
        return [by_target[index] for index in range(len(by_target))]


def load_model(folder: str | os.PathLike[str]) -> tuple[LogModel, dict[str, Any]]:
    with storage.opened(Path(folder), KIND) as manifest:
        schema = msgspec.convert(manifest["schema"], Schema)
        model = seeded(lambda: LogModel(schema, manifest["groups"], manifest["members"]))
        return load_weights(Path(folder), model), manifest
