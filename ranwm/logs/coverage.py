"""Which settings of the controls a log covers, and so which a model may be asked about."""

from collections.abc import Mapping

import numpy as np

from ransim_fast import InputError
from ranwm.logs.schema import Column, Schema

KEPT_SETTINGS = 2000
TOLERANCE = 1e-4  # of a control's spread


def logged_settings(schema: Schema, values: np.ndarray) -> list[list[float]]:
    """The distinct settings of the numeric controls, or a spread of them."""
    own = values[:: 1 + len(values) // 200_000, _numeric(schema)]
    distinct = np.unique(own[~np.isnan(own).any(1)], axis=0) if own.size else own[:0]
    return distinct[:: 1 + len(distinct) // KEPT_SETTINGS].tolist()


def covered_value(column: Column, text: str) -> float:
    """A control's value as the user typed it, if the log covers it."""
    if column.labels:
        if (label := text.strip().lower()) not in column.labels:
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


def with_ties_kept(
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
