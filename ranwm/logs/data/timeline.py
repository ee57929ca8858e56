"""Puts a table's rows in order of run and time, and finds its step and its gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ransim_fast import InputError
from ransim_fast.inputs import tables

CROWDED_STAMPS = 12  # so many shared stamps in a row are not an accident of rounding
OFTEN = 0.02  # of the rows
CLEAR = 3  # as a z-score


class Timeline(NamedTuple):
    order: np.ndarray  # the table's rows, less those that are given twice
    run: np.ndarray
    run_names: list[str]
    steps_s: np.ndarray  # from the row before; infinite at the start of a run
    step_s: float  # the usual one, or 0 if no run has two times
    rounding_s: float  # of the stamps, if some reports share one


def timeline(
    table: tables.Table, run_columns: Sequence[str], time_s: np.ndarray, values: np.ndarray
) -> Timeline:
    """Reports that share a stamp keep the file's order, or its reverse if the newest is first."""
    run, run_names = _runs(table, run_columns)
    is_newest_first = np.sign(np.diff(time_s)).sum() < 0
    order = np.lexsort((np.arange(len(run)) * (-1 if is_newest_first else 1), time_s, run))

    def steps_of(rows: np.ndarray) -> np.ndarray:
        is_first = np.diff(run[rows], prepend=-1) != 0
        return np.where(is_first, np.inf, np.diff(time_s[rows], prepend=0))

    steps_s = steps_of(order)
    between_stamps_s = steps_s[(steps_s > 0) & (steps_s < np.inf)]
    step_s = float(np.median(between_stamps_s)) if len(between_stamps_s) else 0.0
    if steps_s.all():
        return Timeline(order, run[order], run_names, steps_s, step_s, 0.0)

    # A row that is given twice counts once.
    rows = pl.DataFrame(np.c_[run, time_s, values][order])
    once = order[rows.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()]
    is_new_stamp = steps_of(once) > 0
    is_shared = np.diff(np.flatnonzero(is_new_stamp), append=len(once)) > 1
    longest = np.diff(np.flatnonzero(np.r_[True, ~is_shared, True])).max() - 1
    evidence = _evidence_of_one_series(values[once], is_new_stamp)
    if is_shared.mean() <= 0.5 and (longest < CROWDED_STAMPS or evidence.min() > -CLEAR):
        order = once
    elif evidence.max() > CLEAR and evidence.min() > -CLEAR:
        step_s *= np.count_nonzero(steps_s) / len(order)
    else:
        row = int(is_new_stamp.argmin())
        raise InputError(
            f"{table.place(once[row - 1])} and {table.place(once[row])} differ, but have the same "
            "run and time, as many rows do; if the log has several cells or users, add their "
            "column to --run, and otherwise write its times with more digits"
        )
    # Two reports in one tick may happen to be alike. Skipped ticks then show the rounding.
    tick_s = float(between_stamps_s.min(initial=step_s))
    skips = np.isclose(between_stamps_s, 2 * tick_s).sum()
    is_rounded = is_shared.any() or min(skips, len(run) - len(once)) > OFTEN * len(run)
    rounding_s = tick_s if is_rounded else 0.0
    return Timeline(order, run[order], run_names, steps_of(order), step_s, rounding_s)


def _runs(table: tables.Table, columns: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the names of the runs, and those names."""
    if not columns:
        return np.zeros(len(table), int), ["all"]
    for name in columns:
        table.refuse_any(table.columns[name].is_null(), name, "is where its run should be named")
    parts = [table.labels(name) for name in columns]
    names = pl.select(pl.concat_str(parts, separator="/")).to_series()
    distinct = names.unique().sort()
    return names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(int), distinct.to_list()


def _evidence_of_one_series(values: np.ndarray, is_new_stamp: np.ndarray) -> np.ndarray:
    """Each column's z-score for a stamp's rows being quick reports of one cell, not of several.

    In one series, a stamp's first row resembles the last row of the stamp before. Among several
    cells, it resembles that stamp's first row, which is of the same cell.
    """
    first, values = np.flatnonzero(is_new_stamp), values.clip(-1e300, 1e300)
    now, same_place, adjacent = values[first[1:]], values[first[:-1]], values[first[1:] - 1]
    votes = np.nan_to_num(np.sign(np.abs(now - same_place) - np.abs(now - adjacent)))
    return votes.sum(0) / np.sqrt(np.abs(votes).sum(0).clip(1))
