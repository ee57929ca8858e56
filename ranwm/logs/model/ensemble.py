"""The neural forecaster: an ensemble of networks for each group of related targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ranwm.learning.distributions import Distribution
from ranwm.learning.weights import seeded
from ranwm.logs.data.schema import HISTORY_ROWS, Schema
from ranwm.logs.model.network import Network

FURTHEST = 1e4  # standard deviations, of an interval's end


class Ensemble(nn.Module):
    """Windows are (B, rows, columns) and forecasts (B, rows ahead, targets), in the log's units."""

    tails: Tensor  # (targets,): the chance left out on each side of a 90% interval

    def __init__(self, schema: Schema, groups: Sequence[Sequence[int]], members: int) -> None:
        super().__init__()
        self.schema, self.groups, self.members = schema, groups, members
        self.networks = nn.ModuleList(Network(schema, group, members) for group in groups)
        self.register_buffer("tails", torch.full((len(schema.targets),), 0.05))

    def part(self, first: int, count: int) -> Ensemble:
        """Some of the members, as an ensemble of their own."""
        part = seeded(lambda: Ensemble(self.schema, self.groups, count))
        weights = {name: own[first : first + count] for name, own in self.named_parameters()}
        part.load_state_dict(self.state_dict() | weights)
        return part

    @torch.inference_mode()
    def means_and_tails(self, windows: np.ndarray, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The means, and for every few windows the chance in the smaller tail from the truth on."""
        rows = torch.as_tensor(self.schema.encode(windows))
        means, tails = [], []
        for index, own in enumerate(self._distributions(rows)):
            truth = rows[::every, HISTORY_ROWS:, index]
            first, second, third = (raw[:, ::every] for raw in (own.first, own.second, own.third))
            at_most = type(own)(first, second, third, own.scale).cdf(truth).mean(0)
            is_empty = (truth <= 0) & (self.schema.targets[index].likelihood == "log")
            means.append(own.mean().mean(0))
            tails.append(torch.minimum(at_most, torch.where(is_empty, 1, 1 - at_most)))
        return self.schema.decode(torch.stack(means, -1).numpy()), torch.stack(tails, -1).numpy()

    @torch.inference_mode()
    def intervals(self, windows: np.ndarray) -> np.ndarray:
        """The low and high ends of the 90% intervals, stacked."""
        found, rows = [], torch.as_tensor(self.schema.encode(windows))
        for own, tail in zip(self._distributions(rows), self.tails, strict=True):
            high = torch.full((2, 1, *own.first.shape[1:]), FURTHEST, dtype=torch.float64)
            low, levels = -high, torch.stack([tail, 1 - tail]).view(2, 1, 1, 1)
            for _ in range(50):  # bisection, since a mixture's quantiles have no formula
                middle = (low + high) / 2
                is_past = own.cdf(middle.float()).mean(1, keepdim=True) >= levels
                low, high = torch.where(is_past, low, middle), torch.where(is_past, middle, high)
            found.append(high[:, 0].round(decimals=8))
        return self.schema.decode(torch.stack(found, -1).numpy())

    def _distributions(self, windows: Tensor) -> list[Distribution]:
        by_target: dict[int, Distribution] = {}
        for network in self.networks:
            assert isinstance(network, Network)
            found = network.distributions(network(windows[None]))
            by_target.update(zip(network.targets, found, strict=True))
        return [by_target[index] for index in range(len(by_target))]
