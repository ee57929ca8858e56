"""Which cells a model may decide for, step by step, and why not the others."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ransim_fast import History
from ransim_fast.fields import Layout

LARGEST = 1e30  # of an input that counts as finite
NAMED_FIELDS = 4  # in one reason


class Familiarity(ABC):
    standing_reasons: tuple[str, ...] = ()  # those that hold whatever is observed

    @abstractmethod
    def screen(self, history: History) -> tuple[np.ndarray, History]:
        """The unfamiliar cells (episodes, cells), and a history that is safe to give the model."""

    def reasons(self, history: History) -> tuple[str, ...]:
        """Why `screen` found some cell unfamiliar, in sentences."""
        return self.standing_reasons or ("The model's own test found a cell's inputs unfamiliar.",)


@dataclass(frozen=True, eq=False)
class InputRange(Familiarity):
    """A cell is familiar while its needed fields and the cloud's are within limits.

    Any other field that is wild counts as unobserved. Each array is a whole row.
    """

    layout: Layout
    low: np.ndarray | float = -LARGEST
    high: np.ndarray | float = LARGEST
    usual: np.ndarray | float = 0.0
    needed: np.ndarray | bool = True
    may_be_true: bool = True  # whether a value past a limit is rare, and not impossible

    def screen(self, history: History) -> tuple[np.ndarray, History]:
        rows = history.observations
        is_wild = ~((rows >= self.low) & (rows <= self.high))
        if not is_wild.any():
            return np.zeros((len(rows), self.layout.cells), bool), history
        cells, cloud = self.layout.split((is_wild & self.needed).any(1))
        # Cells hear each other, so a wild value would mislead the others.
        nearest = np.where(np.isfinite(rows) & self.may_be_true, rows, self.usual)
        stand_in = np.where(self.needed, nearest.clip(self.low, self.high), np.nan)
        safe = np.where(is_wild, stand_in, rows).astype(np.float32, copy=False)
        return cells.any(-1) | cloud.any(-1, keepdims=True), History(safe, history.theta)

    def reasons(self, history: History) -> tuple[str, ...]:
        rows, reasons = history.observations, []
        faults = {
            "were not observed": np.isnan(rows),
            "lay far outside its training": (rows < self.low) | (rows > self.high),
        }
        for fault, is_at_fault in faults.items():
            fields = self.layout.view((is_at_fault & self.needed).any((0, 1)))
            if names := [name for name in self.layout.columns if fields[name].any()]:
                listed = ", ".join(names[:NAMED_FIELDS]) + ", and more" * (
                    len(names) > NAMED_FIELDS
                )
                reasons.append(f"Fields that the model needs {fault}: {listed}.")
        return tuple(reasons)


class Unfamiliar(Familiarity):
    """For a scenario in which the model may decide nothing."""

    def __init__(self, reason: str) -> None:
        self.standing_reasons = (reason,)

    def screen(self, history: History) -> tuple[np.ndarray, History]:
        episodes, _, cells, _ = history.theta.shape
        return np.ones((episodes, cells), bool), history
