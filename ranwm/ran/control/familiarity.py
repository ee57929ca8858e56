"""Which cells a model may decide for, step by step. The planner leaves the rest to its rule."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ransim_fast import History
from ransim_fast.fields import Layout

LARGEST = 1e30  # of an input that counts as finite


class Familiarity(Protocol):
    """What a model's optional `familiarity(scenario)` returns."""

    def screen(self, history: History) -> tuple[np.ndarray, History]:
        """The unfamiliar cells (episodes, cells), and a history that is safe to give the model."""
        ...


@dataclass(frozen=True, eq=False)
class InputRange:
    """A cell is familiar while its fields and the cloud's are within limits, each a whole row."""

    layout: Layout
    low: np.ndarray | float = -LARGEST
    high: np.ndarray | float = LARGEST
    usual: np.ndarray | float = 0.0

    def screen(self, history: History) -> tuple[np.ndarray, History]:
        rows = history.observations
        cells, cloud = self.layout.split(~((rows >= self.low) & (rows <= self.high)).all(1))
        unfamiliar = cells.any(-1) | cloud.any(-1, keepdims=True)
        if unfamiliar.any():  # cells hear each other, so a wild value would mislead the others
            rows = np.where(np.isfinite(rows), rows, self.usual).clip(self.low, self.high)
        return unfamiliar, History(rows.astype(np.float32, copy=False), history.theta)


class Unfamiliar:
    """For a scenario in which the model may decide nothing."""

    def screen(self, history: History) -> tuple[np.ndarray, History]:
        episodes, _, cells, _ = history.theta.shape
        return np.ones((episodes, cells), bool), history
