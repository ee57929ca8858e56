"""The field table: what one step of observation holds, and in which order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from ransim_fast.errors import InputError, unknown

Array = Any  # a NumPy array or a torch tensor
Likelihood = Literal["count", "log", "linear"]
MIN_POWER_DB = -60  # of a command


@dataclass(frozen=True)
class Field:
    name: str
    unit: str
    likelihood: Likelihood | None  # None for a condition, which is never predicted
    group: str
    meaning: str
    exogenous: bool = False  # no command can change it

    @property
    def role(self) -> Literal["target", "condition"]:
        return "target" if self.likelihood else "condition"

    @property
    def over_steps(self) -> Literal["total", "last", "mean"]:
        own = self.name.rpartition(".")[2]
        return "total" if own in TOTALS else "last" if own in STOCKS else "mean"


SLICE_FIELDS = (
    Field("arrivals", "jobs", "count", "traffic", "jobs that arrived", True),
    Field("arrived_mbit", "Mbit", "log", "traffic", "their total size", True),
    Field("on_time", "jobs", "count", "outcomes", "jobs completed within the deadline"),
    Field("late", "jobs", "count", "outcomes", "jobs completed after it"),
    Field("dropped", "jobs", "count", "outcomes", "jobs given up"),
    Field("queue_mbit", "Mbit", "log", "queues", "unsent data at the step's end"),
    Field("hol_delay_s", "s", "log", "queues", "age of the oldest unsent job then"),
    Field("sessions", "sessions", "linear", "traffic", "sessions attached then", True),
)
BUFFER_FIELDS = (  # only a full-buffer slice has these, and of the others only sessions moves
    Field("served_mbit", "Mbit", "log", "outcomes", "full buffer only: data delivered"),
    Field("shortfall_mbit", "Mbit", "log", "outcomes", "full buffer only: short of the target"),
)
CELL_FIELDS = (
    Field("spectral_efficiency", "bit/s/Hz", "linear", "radio", "mean over users and ticks"),
    Field("utilization", "share", "linear", "radio", "share of airtime used"),
    Field("energy", "share", "linear", "radio", "mean of utilisation × linear power"),
    Field("edge_jobs", "jobs", "count", "compute", "at the cell's GPU at the step's end"),
    Field("edge_wait_s", "s", "log", "compute", "how long a new job would wait there"),
    Field("cloud_done", "jobs", "count", "compute", "jobs completed in the cloud"),
    Field("announced_sessions", "sessions", "log", "traffic", "announced, not yet begun", True),
)
CLOUD_FIELDS = (
    Field("cloud.jobs", "jobs", "count", "compute", "offloaded and not yet back"),
    Field("cloud.wait_s", "s", "log", "compute", "time those and the tenants add to a new job"),
)
CLOUD_NAMES = tuple(field.name for field in CLOUD_FIELDS)
GNB_SLICE_FIELDS = ("arrived_mbit", "queue_mbit", "sessions")
GNB_CELL_FIELDS = ("utilization", "spectral_efficiency")
# Over several steps, totals add up and stocks keep their last value. Other fields are means.
TOTALS: tuple[str, ...] = ("arrivals", "arrived_mbit", "on_time", "late", "dropped", "cloud_done")
TOTALS += ("served_mbit", "shortfall_mbit")
STOCKS: tuple[str, ...] = ("queue_mbit", "hol_delay_s", "sessions", "edge_jobs", "edge_wait_s")
STOCKS += ("announced_sessions", "jobs", "wait_s")
COMMAND_STAGES = {"effective": "in effect", "pending": "issued"}


def _of_each(slices: tuple[str, ...], fields: tuple[Field, ...]) -> list[Field]:
    return [replace(field, name=f"{name}.{field.name}") for name in slices for field in fields]


def _command_fields(slices: tuple[str, ...]) -> Iterator[Field]:
    parts = [(f"{name}_share", "share") for name in slices]
    for stage, verb in COMMAND_STAGES.items():
        for name, unit in [*parts, ("offload", "share"), ("power_db", "dB")]:
            yield Field(f"{stage}.{name}", unit, None, "commands", f"mean command {verb}")


@dataclass(frozen=True)
class Layout:
    """Where each field lies in a row of observation: cell by cell, and then the cloud's."""

    slices: tuple[str, ...]
    cells: int
    buffers: tuple[str, ...] = ()  # the full-buffer slices

    @cached_property
    def cell_fields(self) -> tuple[Field, ...]:
        per_slice = _of_each(self.slices, SLICE_FIELDS)
        per_buffer = _of_each(self.buffers, BUFFER_FIELDS)
        return (*per_slice, *CELL_FIELDS, *_command_fields(self.slices), *per_buffer)

    @cached_property
    def gnb_fields(self) -> tuple[str, ...]:
        """What a real base station reports, and the commands, which are always known."""
        own = [f"{name}.{field}" for name in self.slices for field in GNB_SLICE_FIELDS]
        return (*own, *GNB_CELL_FIELDS, *(field.name for field in _command_fields(self.slices)))

    @cached_property
    def targets(self) -> tuple[Field, ...]:
        """A cell's targets, then the cloud's."""
        return tuple(field for field in (*self.cell_fields, *CLOUD_FIELDS) if field.likelihood)

    @cached_property
    def width(self) -> int:
        return self.cells * len(self.cell_fields) + len(CLOUD_FIELDS)

    @property
    def names(self) -> list[str]:
        names = [f"cell{c}.{field.name}" for c in range(self.cells) for field in self.cell_fields]
        return names + [field.name for field in CLOUD_FIELDS]

    @cached_property
    def columns(self) -> dict[str, slice]:
        """For each field, its column in every cell; a cloud field has just one."""
        step, cloud = len(self.cell_fields), self.width - len(CLOUD_FIELDS)
        found = {field.name: slice(i, cloud, step) for i, field in enumerate(self.cell_fields)}
        return found | {
            field.name: slice(i, i + 1) for i, field in enumerate(CLOUD_FIELDS, start=cloud)
        }

    @cached_property
    def steerable_columns(self) -> np.ndarray:
        """The columns of the targets that commands can change."""
        row = np.arange(self.width)
        return np.sort(np.r_[*(row[self.columns[f.name]] for f in self.targets if not f.exogenous)])

    @cached_property
    def _over_steps(self) -> np.ndarray:
        fields = [*self.cell_fields * self.cells, *CLOUD_FIELDS]
        return np.array([field.over_steps for field in fields])

    def merged(self, rows: np.ndarray, stretch: float = 1.0) -> np.ndarray:
        """(..., steps, width) as one step (..., width), which lasts `stretch` times as long."""
        divisor = np.where(self._over_steps == "total", 1 / stretch, rows.shape[-2])
        together = rows.sum(-2) / divisor.astype(rows.dtype)
        return np.where(self._over_steps == "last", rows[..., -1, :], together)

    def split(self, rows: Array) -> tuple[Array, Array]:
        """(..., width) as (..., cells, cell fields) and (..., cloud fields)."""
        cloud = self.width - len(CLOUD_FIELDS)
        per_cell = rows[..., :cloud].reshape(*rows.shape[:-1], self.cells, len(self.cell_fields))
        return per_cell, rows[..., cloud:]

    def view(self, rows: Array) -> FieldView:
        """`view(rows)["xr.late"]` is that field as (..., cells), without a copy."""
        if rows.shape[-1] != self.width:
            raise InputError(f"observations must have {self.width} fields, not {rows.shape[-1]}")
        return FieldView(self, rows)


class FieldView(Mapping[str, Array]):
    def __init__(self, layout: Layout, rows: Array) -> None:
        self._columns = layout.columns
        self._rows = rows

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            raise KeyError(str(unknown("field", name, self._columns)))
        return self._rows[..., self._columns[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


layout_of = lru_cache(maxsize=64)(Layout)
