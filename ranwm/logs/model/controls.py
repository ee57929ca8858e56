"""Which settings of the controls a log covers, and so which a model may be asked about."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ransim_fast import InputError
from ranwm.logs.data.log import Log
from ranwm.logs.data.schema import FORECAST_ROWS, Column, Schema, plain_label

KEPT_SETTINGS = 2000
FEWEST_CHANGES = 3  # of a control, to tell its effect from whatever else happened then
TOLERANCE = 1e-4  # of a control's spread


class Covered(NamedTuple):
    settings: list[list[float]]  # see `logged_settings`
    changes: Callable[[Log], dict[str, list[list[float]]]]  # as `changes_seen`, for the log at hand


def rows_ahead(
    log: Log, last: np.ndarray, chosen: Mapping[int, list[float]], covered: Covered
) -> np.ndarray:
    """The `last` row again with the `chosen` controls set, if the fitted log covers that."""
    schema, changes = log.schema, covered.changes(log)
    by_row = [{k: v[t] for k, v in chosen.items()} for t in range(FORECAST_ROWS)]
    ahead = np.stack([_with_ties_kept(schema, covered.settings, last, own) for own in by_row])
    for place in schema.places("control"):
        column = schema.columns[place]
        if place not in chosen and ahead[0, place] == last[place]:
            covered_value(column, str(column.shown(last[place])))
        _require_seen_change(column, changes[column.name], np.r_[last[place], ahead[:, place]])
    return ahead


def logged_settings(schema: Schema, values: np.ndarray) -> list[list[float]]:
    """The distinct settings of the numeric controls, or a spread of them."""
    own = values[:: 1 + len(values) // 200_000, _numeric(schema)]
    distinct = np.unique(own[~np.isnan(own).any(1)], axis=0) if own.size else own[:0]
    return distinct[:: 1 + len(distinct) // KEPT_SETTINGS].tolist()


def changes_seen(log: Log) -> dict[str, list[list[float]]]:
    """For each control, the sets of values that changes within runs lead between.

    A set is its labels' places, or a number's lowest and highest. Runs differ in more than their
    controls, so a difference between runs is no evidence of an effect.
    """
    seen, pairs = {}, log.starts(2)
    for place in log.schema.places("control"):
        column, moves = log.schema.columns[place], log.values[:, place][pairs[:, None] + [0, 1]]
        moves = np.sort(moves[moves[:, 0] != moves[:, 1]], axis=1)
        found = _linked_labels(moves) if column.labels else _merged_spans(moves)
        seen[column.name] = found if len(moves) >= FEWEST_CHANGES else []
    return seen


def _linked_labels(moves: np.ndarray) -> list[list[float]]:
    sets: list[set[float]] = []
    for move in set(map(frozenset, moves.tolist())):
        linked = set(move).union(*(own for own in sets if own & move))
        sets = [*(own for own in sets if not own & move), linked]
    return sorted(map(sorted, sets))


def _merged_spans(moves: np.ndarray) -> list[list[float]]:
    if not len(moves):
        return []
    low, high = moves[np.argsort(moves[:, 0])].T
    reach = np.maximum.accumulate(high)
    is_apart = low[1:] > reach[:-1]
    return np.c_[low[np.r_[True, is_apart]], reach[np.r_[is_apart, True]]].tolist()


def _require_seen_change(column: Column, seen: list[list[float]], values: np.ndarray) -> None:
    """`values` are a control's last logged one, and those that it is asked to take."""
    low, high = values.min(), values.max()
    if low == high or any(
        np.isin(values, own).all() if column.labels else min(own) <= low and high <= max(own)
        for own in seen
    ):
        return
    how = f"never went between {column.text(low)} and {column.text(high)} within a run"
    if not seen:
        how = f"never changed within a run, or fewer than {FEWEST_CHANGES} times,"
    raise InputError(f"{column.name} {how} in the fitted log, so its effect is not known")


def covered_value(column: Column, text: str) -> float:
    """A control's value as the user typed it, if the log covers it."""
    if column.labels:
        if (label := plain_label(text)) not in column.labels:
            raise InputError(
                f"{column.name}={text} is outside what the log covers: {', '.join(column.labels)}"
            )
        return column.labels.index(label)
    try:
        value = float(text)
    except ValueError:
        raise InputError(f"{column.name}={text}: that is not a number, such as 12.5") from None
    if not column.low <= value <= column.high:
        raise InputError(
            f"{column.name}={text} is outside what the log covers: "
            f"{column.low:g} to {column.high:g}"
        )
    return value


def _with_ties_kept(
    schema: Schema, logged: list[list[float]], last: np.ndarray, chosen: Mapping[int, float]
) -> np.ndarray:
    """The `last` row with the `chosen` columns set, and others moved only if they are tied to them.

    Controls are tied if the log keeps them to a linear rule, as when PRBs always sum to 50.
    """
    row, places = last.copy(), _numeric(schema)
    row[list(chosen)] = list(chosen.values())
    is_set = np.isin(places, list(chosen))
    if not is_set.any() or not logged:
        return row
    columns = [schema.columns[place] for place in places]
    low, high, unit = np.array([(c.low, c.high, c.unit) for c in columns]).T
    offsets = (np.array(logged) - row[places]) / unit
    spreads, directions = np.linalg.eigh(np.atleast_2d(np.cov(offsets.T, bias=True)))
    ties = directions[:, spreads < TOLERANCE**2].T
    is_tied = np.abs(ties).max(0, initial=0) > TOLERANCE
    if np.abs(ties @ offsets[0]).max(initial=0) < TOLERANCE:
        return row

    # Start from the nearest logged setting, and close what is left of the gap with the free ones.
    free, squares = is_tied & ~is_set, np.square(offsets)
    nearest = offsets[np.lexsort((squares[:, free].sum(1), squares[:, is_tied & is_set].sum(1)))[0]]
    move = nearest * free
    move[free] += np.linalg.lstsq(ties[:, free], ties @ (nearest - move), TOLERANCE)[0]
    row[places] = np.where(free, np.round(row[places] + move * unit, 9), row[places])
    is_inside = ((row[places] - low) / unit > -TOLERANCE) & (
        (high - row[places]) / unit > -TOLERANCE
    )
    if np.abs(ties @ (nearest - move)).max() > TOLERANCE or not is_inside.all():
        names = ", ".join(c.name for c, tied in zip(columns, is_tied, strict=True) if tied)
        raise InputError(
            f"that setting is outside what the log covers, where {names} always move together; "
            "set fewer of them, and the others will follow"
        )
    return row


def _numeric(schema: Schema) -> list[int]:
    return [place for place in schema.places("control") if not schema.columns[place].labels]
