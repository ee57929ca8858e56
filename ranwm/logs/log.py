"""A user's KPI table as rows in order, and the windows that can be cut from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ransim_fast import InputError, tables
from ransim_fast.errors import require_distinct, unknown
from ranwm.logs.schema import WINDOW_ROWS, Column, Role, Schema

MAX_COLUMNS = 256
MAX_LABELS = 64
MAX_VALUES = 200_000_000  # rows × fields
STEP_TOLERANCE = 1.3  # between a model's step and that of another log


@dataclass(frozen=True, eq=False)
class Log:
    """Rows are ordered by run, then time."""

    schema: Schema
    values: np.ndarray  # (rows, columns); NaN where a cell is empty or its label unknown
    run: np.ndarray  # (rows,): a place in `run_names`
    run_names: list[str]
    time_s: np.ndarray
    places: np.ndarray  # (rows,): each one's line in the file

    def starts(self, rows: int = WINDOW_ROWS) -> np.ndarray:
        """The first rows of all the stretches that are whole: in one run, with no gap or hole."""
        longest_s = self.schema.gap_steps * self.schema.step_s
        is_whole = ~np.isnan(self.values).any(1)
        joined = is_whole[:-1] & is_whole[1:] & (np.diff(self.run) == 0)
        breaks = np.r_[0, (~joined | (np.diff(self.time_s) > longest_s)).cumsum()]
        return np.flatnonzero(breaks[rows - 1 :] == breaks[: max(0, len(breaks) - rows + 1)])

    def windows(self, path: Path) -> np.ndarray:
        if not len(starts := self.starts()):
            cause = "".join(f"; {n:,} rows have no usable {k}" for k, n in self.holes().items())
            raise InputError(f"{path} has no {WINDOW_ROWS} rows of one run without a gap{cause}")
        return starts

    def holes(self) -> dict[str, int]:
        counts = zip(self.schema.columns, np.isnan(self.values).sum(0).tolist(), strict=True)
        return {column.name: count for column, count in counts if count}


def read_new(
    path: Path,
    time: str,
    run: Sequence[str],
    roles: Mapping[Role, Sequence[str]],
    as_text: Sequence[str],
    gap_steps: float,
) -> Log:
    """A log that defines its own schema."""
    named = [(name, role) for role, names in roles.items() for name in names]
    require_distinct("column", map(tables.key_of, [time, *(name for name, _ in named)]))
    if not roles["target"] or not roles["control"] or len(named) > MAX_COLUMNS:
        raise InputError(f"name a target and a control at least, and {MAX_COLUMNS} columns at most")
    for name in as_text:
        if name not in (choices := [*roles["control"], *roles["context"]]):
            raise unknown("control or context column", name, choices)
    with _blamed(path):
        table = tables.read_table(path, [*dict.fromkeys([time, *run, *(k for k, _ in named)])])
        found = [_describe(table, name, role, name in as_text) for name, role in named]
        columns, values = zip(*found, strict=True)
        return _ordered(table, Schema(time, tuple(run), columns, 0.0, gap_steps), values)


def read_like(path: Path, schema: Schema) -> Log:
    """Another log with the columns of a fitted one."""
    names = [schema.time, *schema.run, *(column.name for column in schema.columns)]
    with _blamed(path):
        table = tables.read_table(path, [*dict.fromkeys(names)])
        values = [
            _label_places(table, column) if column.labels else tables.numbers(table, column.name)
            for column in schema.columns
        ]
        return _ordered(table, schema, values)


@contextmanager
def _blamed(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _describe(
    table: tables.Table, name: str, role: Role, as_text: bool
) -> tuple[Column, np.ndarray]:
    if table.columns[name].is_null().all():
        raise InputError(f"column {name} is empty")
    if role == "target" or (not as_text and tables.is_numeric(table, name)):
        values = tables.numbers(table, name)
        if np.isnan(values).all():
            raise InputError(f"column {name} is empty")
        return Column.of_numbers(name, role, values[~np.isnan(values)]), values
    labels = table.labels(name).drop_nulls().str.to_lowercase().unique().sort()
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"column {name} has {len(labels):,} labels, past the limit of {MAX_LABELS}"
        )
    column = Column(name, role, tuple(labels))
    return column, _label_places(table, column)


def _label_places(table: tables.Table, column: Column) -> np.ndarray:
    places = {label: float(place) for place, label in enumerate(column.labels)}
    labels = table.labels(column.name).str.to_lowercase()
    return labels.replace_strict(places, default=None, return_dtype=pl.Float64).to_numpy()


def _ordered(table: tables.Table, schema: Schema, columns: Sequence[np.ndarray]) -> Log:
    if (count := len(table) * len(schema.fields)) > MAX_VALUES:
        raise InputError(f"the log has {count:,} values, past the limit of {MAX_VALUES:,}")
    for name in schema.run:
        table.refuse_any(table.columns[name].is_null(), name, "is where its run should be named")
    parts = [table.labels(name) for name in schema.run] or [
        pl.repeat("all", len(table), eager=True)
    ]
    names = pl.select(pl.concat_str(parts, separator="/")).to_series()
    run, time_s = names.rank("dense").to_numpy().astype(int) - 1, tables.times_s(table, schema.time)
    order = np.lexsort((time_s, run))
    values = np.stack([column[order] for column in columns], axis=1)

    # A row that is given twice counts once, but two different rows cannot share a moment.
    repeats = 1 + np.flatnonzero((np.diff(run[order]) == 0) & (np.diff(time_s[order]) == 0))
    own, earlier = np.nan_to_num(values[[repeats, repeats - 1]], nan=np.inf)
    for row in repeats[(own != earlier).any(1)][:1]:
        raise InputError(
            f"{table.place(order[row - 1])} and {table.place(order[row])} differ, but have the "
            "same run and time; if the log has several cells or users, add their column to --run"
        )
    order, values = np.delete(order, repeats), np.delete(values, repeats, axis=0)

    steps_s = np.diff(time_s[order])[np.diff(run[order]) == 0]
    step_s = float(np.median(steps_s)) if len(steps_s) else schema.step_s
    if not schema.step_s:
        schema = Schema(schema.time, schema.run, schema.columns, step_s, schema.gap_steps)
    elif not 1 / STEP_TOLERANCE < step_s / schema.step_s < STEP_TOLERANCE:
        raise InputError(
            f"its rows are {step_s:.3g} s apart, "
            f"but the model learned rows {schema.step_s:.3g} s apart"
        )
    run_names = names.unique().sort().to_list()
    return Log(schema, values, run[order], run_names, time_s[order], table.places[order])
