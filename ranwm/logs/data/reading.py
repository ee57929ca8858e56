"""Reads a user's KPI table as a log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
from msgspec.structs import replace

from ransim_fast import InputError
from ransim_fast.errors import blamed, require_distinct, unknown
from ransim_fast.inputs import tables
from ranwm.logs.data import cleaning
from ranwm.logs.data.log import Log
from ranwm.logs.data.schema import Column, Role, Schema
from ranwm.logs.data.timeline import Timeline, timeline

MAX_COLUMNS = 256
MAX_LABELS = 64
MAX_VALUES = 200_000_000  # rows × fields
STEP_TOLERANCE = 1.3  # between a model's step and that of another log
# Longer steps are usual only as round periods. Others are likelier to be in ms or µs.
SHORT_STEP_S = 2.5
ROUND_PERIODS_S = np.outer([1, 60, 3600], [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 24, 30])
WEEK_S = 604_800  # a clock that starts later than this has likelier counted ms since a boot


def read_new(
    path: Path,
    time: str | tuple[str, ...],
    run: Sequence[str],
    roles: Mapping[Role, Sequence[str]],
    as_text: Sequence[str],
    gap_steps: float,
    time_unit: str | None = None,
) -> Log:
    """A log that defines its own schema."""
    named = [(name, role) for role, names in roles.items() for name in names]
    first_time = time if isinstance(time, str) else time[0]
    require_distinct("column", map(tables.key_of, [first_time, *(name for name, _ in named)]))
    if not roles["target"] or not roles["control"] or len(named) > MAX_COLUMNS:
        raise InputError(f"name a target and a control at least, and {MAX_COLUMNS} columns at most")
    for name in as_text:
        if name not in (choices := [*roles["control"], *roles["context"]]):
            raise unknown("control or context column", name, choices)
    with blamed(path):
        columns = tuple(Column(name, role) for name, role in named)
        schema = Schema(time, tuple(run), columns, 0.0, gap_steps, time_unit and time_unit.lower())
        table = tables.read_table(path, schema.table_columns)
        columns = tuple(_column(table, name, role, name in as_text) for name, role in named)
        schema = replace(schema, columns=columns)
        values, times, is_unit_known = _ordered(table, schema, schema.time_unit)
        if not is_unit_known and times.step_s > SHORT_STEP_S:
            is_round = np.isclose(ROUND_PERIODS_S, times.step_s, rtol=0.02).any()
            is_late = times.step_s < 300 and tables.numbers(table, first_time).min() > WEEK_S
            if is_late or not is_round:
                raise InputError(
                    f"its rows are {times.step_s:,.0f} apart in column {time}, which does not show "
                    "its unit; give --time-unit, as ms, us, ns or s"
                )
        schema = replace(schema, step_s=times.step_s, rounding_s=times.rounding_s)
        return _cleaned(table, schema, values, times, is_new=True)


def read_like(path: Path, schema: Schema, time_unit: str | None = None) -> Log:
    """Another log with the columns of a fitted one."""
    with blamed(path):
        table = tables.read_table(path, schema.table_columns)
        steps_s = []  # unless the unit is given, the model's step shows which of these it is
        for unit in [time_unit.lower()] if time_unit else [schema.time_unit, "s"]:
            values, times, _ = _ordered(table, schema, unit)
            ratio = (times.step_s or schema.step_s) / schema.step_s
            if 1 / STEP_TOLERANCE < ratio < STEP_TOLERANCE:
                return _cleaned(table, schema, values, times, is_new=False)
            steps_s.append(times.step_s)
        raise InputError(
            f"its rows are {steps_s[0]:.3g} s apart, but the model learned rows "
            f"{schema.step_s:.3g} s apart; if its times have another unit, give --time-unit"
        )


def _column(table: tables.Table, name: str, role: Role, as_text: bool) -> Column:
    """With its labels if it is text. Numbers are described later, once they are cleaned."""
    if table.columns[name].is_null().all():
        raise InputError(f"column {name} is empty")
    if role == "target" or (not as_text and tables.is_numeric(table, name)):
        return Column(name, role)
    labels = table.labels(name).drop_nulls().str.to_lowercase().unique().sort()
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"column {name} has {len(labels):,} labels, past the limit of {MAX_LABELS}"
        )
    return Column(name, role, tuple(labels))


def _values(table: tables.Table, column: Column) -> np.ndarray:
    if not column.labels:
        return tables.numbers(table, column.name, largest=np.inf)
    places = {label: float(place) for place, label in enumerate(column.labels)}
    labels = table.labels(column.name).str.to_lowercase()
    return labels.replace_strict(places, default=None, return_dtype=pl.Float64).to_numpy()


def _ordered(
    table: tables.Table, schema: Schema, unit: str | None
) -> tuple[np.ndarray, Timeline, bool]:
    """The values in order of run and time, their times, and whether the unit of those is known."""
    if (count := len(table) * len(schema.fields)) > MAX_VALUES:
        raise InputError(f"the log has {count:,} values, past the limit of {MAX_VALUES:,}")
    if unit not in (None, *(units := get_args(tables.TimeUnit))):
        raise unknown("time unit", str(unit), units)
    values = np.stack([_values(table, column) for column in schema.columns], axis=1)
    time_s, is_unit_known = tables.read_times(table, schema.time, unit)
    times = timeline(table, schema.run, time_s, values)
    return values[times.order], times, is_unit_known


def _cleaned(
    table: tables.Table, schema: Schema, values: np.ndarray, times: Timeline, is_new: bool
) -> Log:
    """Counters become increases, and wild values holes. A new log's columns are described."""
    rounding_s = max(schema.rounding_s, times.rounding_s)
    follows = times.steps_s <= schema.gap_steps * schema.step_s + rounding_s
    columns, totals, is_wild = list(schema.columns), {}, np.zeros(values.shape, bool)
    lines, first_wild = table.places[times.order], {}
    for place, column in enumerate(schema.columns):
        if column.labels:
            continue
        is_code = cleaning.is_never_a_reading(values[:, place])
        own, is_counter = np.where(is_code, np.nan, values[:, place]), column.is_counter
        if is_new and column.role != "control":
            is_counter = cleaning.is_counter(
                own, follows, tables.words_of(table.headers[column.name])
            )
        if is_counter:
            totals[place], own = own, cleaning.increases(own, follows)
        is_reset = is_counter & (own < 0)
        is_far = cleaning.find_wild(np.where(is_reset, np.nan, own))
        if not is_new:
            is_far &= (own < column.low) | (own > column.high)
        is_wild[:, place] = is_code | is_reset | is_far
        for row in np.flatnonzero(is_wild[:, place])[:1]:
            what = "the counter's reset" if is_reset[row] else f"the wild {values[row, place]:.10g}"
            first_wild[column.name] = f"{what} on line {lines[row]}"
        values[:, place] = own = np.where(is_wild[:, place], np.nan, own)
        if is_new:
            if not len(usable := own[~np.isnan(own)]):
                raise InputError(
                    f"column {column.name} has no usable value, only empty or wild ones"
                )
            columns[place] = Column.of_numbers(column.name, column.role, usable, is_counter)
    schema = replace(schema, columns=tuple(columns))
    return Log(
        schema, values, is_wild, first_wild, totals, times.run, times.run_names, follows, lines
    )
