"""What a log's columns are and which values it covers. It is stored with the model."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np

from ransim_fast.fields import Field, Likelihood

HISTORY_ROWS = 4
FORECAST_ROWS = 5
WINDOW_ROWS = HISTORY_ROWS + FORECAST_ROWS
EVEN_KNOTS = 5
TARGET_KNOTS = 48  # more, at its quantiles
Role = Literal["target", "control", "context"]


def plain_label(text: str) -> str:
    """As a table's labels are read."""
    return unicodedata.normalize("NFKC", text).strip().lower()


class Column(msgspec.Struct, frozen=True):
    name: str
    role: Role
    labels: tuple[str, ...] = ()  # of a text column, whose values are then places in this list
    low: float = 0.0
    high: float = 0.0
    origin: float = 0.0  # subtracted from the values, since heads take positive ones
    unit: float = 1.0
    likelihood: Likelihood = "linear"
    knots: tuple[float, ...] = ()  # its few values, or steps from low to high
    is_counter: bool = False  # it is cumulative, so its values here are each row's increase

    @classmethod
    def of_numbers(cls, name: str, role: Role, values: np.ndarray, is_counter: bool) -> Column:
        """A stock that is often near zero and sometimes huge gets the `log` likelihood."""
        low, high, spread = float(values.min()), float(values.max()), float(values.std())
        is_stock = role != "control" and low >= 0 and spread > 0.8 * values.mean() > 0
        spread = spread or max(1e-3 * abs(high), 1e-9)
        knots = np.unique(values)
        if len(knots) > EVEN_KNOTS + 2:
            quantiles = np.quantile(values, np.linspace(0, 1, TARGET_KNOTS * (role == "target")))
            knots = np.unique(np.r_[np.linspace(low, high, EVEN_KNOTS), quantiles])
        ends = tuple(knots.tolist())
        if is_stock:
            return cls(name, role, (), low, high, 0.0, spread, "log", ends, is_counter)
        return cls(name, role, (), low, high, low - spread, spread, "linear", ends, is_counter)

    @property
    def ramps(self) -> list[tuple[float, float]]:
        """The spans between knots, as encoded."""
        spans = pairwise((knot - self.origin) / self.unit for knot in self.knots)
        return [(low, high) for low, high in spans if high - low > 1e-5 * (1 + abs(high))]

    def shown(self, value: float) -> str | float:
        return self.labels[int(value)] if self.labels else float(value)

    def text(self, value: float) -> str:
        return self.labels[int(value)] if self.labels else f"{value:g}"


class Schema(msgspec.Struct, frozen=True, dict=True):
    time: str | tuple[str, ...]  # or a date, then a clock or an hour
    run: tuple[str, ...]
    columns: tuple[Column, ...]  # targets, then controls, then context
    step_s: float  # the median between rows
    gap_steps: float
    time_unit: str | None = None
    rounding_s: float = 0.0  # of the time stamps, where that lets two reports share one

    @property
    def table_columns(self) -> list[str]:
        times = [self.time] if isinstance(self.time, str) else self.time
        return [*dict.fromkeys([*times, *self.run, *(column.name for column in self.columns)])]

    def places(self, role: Role) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.role == role]

    @property
    def targets(self) -> list[Column]:
        return [self.columns[index] for index in self.places("target")]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The field table. A text column has a field for each label."""
        return tuple(
            Field(
                f"{index}.{label}",
                "",
                column.likelihood
                if column.role == "target" or column.likelihood == "log"
                else None,
                column.role,
                column.name,
            )
            for index, column in enumerate(self.columns)
            for label in range(len(column.labels) or 1)
        )

    def fields_of(self, column: int) -> list[int]:
        return [i for i, field in enumerate(self.fields) if field.name.startswith(f"{column}.")]

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(..., columns) as (..., fields)."""
        parts = [
            own[..., None] == np.arange(len(column.labels))
            if column.labels
            else (own[..., None] - column.origin) / column.unit
            for own, column in zip(np.moveaxis(values, -1, 0), self.columns, strict=True)
        ]
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def indicators(self, values: np.ndarray, places: Sequence[int]) -> np.ndarray:
        """Inputs in 0..1 for a linear fit: one for each label, or each span between two knots."""
        parts = []
        for place in places:
            own, column = values[..., place, None], self.columns[place]
            if column.labels:
                parts.append(own == np.arange(len(column.labels)))
            else:
                parts.append(((own - column.knots[:-1]) / np.diff(column.knots)).clip(0, 1))
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def accumulated(self, ahead: np.ndarray) -> np.ndarray:
        """(..., rows ahead, targets), with a counter's increases summed since the last row."""
        is_counter = [column.is_counter for column in self.targets]
        return np.where(is_counter, ahead.cumsum(-2), ahead) if any(is_counter) else ahead

    def floored(self, targets: np.ndarray, last: np.ndarray | float = 0) -> np.ndarray:
        """What never was negative, in the fitted log or in the `last` row, does not become so."""
        lowest = np.minimum([column.low for column in self.targets], last)
        return np.maximum(targets, np.where(lowest >= 0, 0, -np.inf))

    def decode(self, targets: np.ndarray) -> np.ndarray:
        """(..., targets) back in their own units."""
        origin, unit = np.array([(column.origin, column.unit) for column in self.targets]).T
        return self.floored(origin + unit * targets)
