"""A column of times or of gaps in seconds, and the unit that its numbers are in."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from ransim_fast.errors import InputError
from ransim_fast.inputs.tables.dates import DAY_S, dates_s, digit_dates_s
from ransim_fast.inputs.tables.numbers import is_numeric, numbers
from ransim_fast.inputs.tables.reading import TIME_PART, Table, key_of

TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "days"]
UNITS_PER_S = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
S_PER_UNIT = {"min": 60, "h": 3600, "days": DAY_S}
EPOCH_S = (9e8, 5e9)  # 1998 to 2128
SERIAL_DAYS = (36_526, 55_000)  # 2000 to 2050, as spreadsheets count
DOTTED_DATE = r"\d{4}\.\d\d?\.\d|\d\d?\.\d\d?\.\d\d(\d\d|\s)"  # 10.11.12 alone may be a clock
DATE_ALONE = r"(?i)^((\d+[-/.]\w+[-/.]\d+)|20\d{6}|[\w ,]*[a-z]{3}[\d ,]+\d{4})([ T]0?0:00[:.0]*)?$"
SERIAL_DATE = r"^[45]\d{4}([.,]0+)?$"
CLOCK_ALONE = r"^\d\d?:\d\d"
HOUR, MINUTE = r"^([01]?\d|2[0-4])([.,]0+)?$", r"^[0-5]?\d([.,]0+)?$"
# Searched for in a name's words. A short form counts only where a unit would stand.
UNIT_WORDS = {
    "ms": r"\b(msecs?|millis?|milli ?sec\w*)\b|(\b|time|stamp)(ms|msecs?|millis)( since.*)?$",
    "us": r"\b([uμ]secs?|micros?|micro ?sec\w*)\b|(\b|time|stamp)([uμ]s|usecs?)( since.*)?$",
    "ns": r"\b(nsecs?|nanos?|nano ?sec\w*)\b|(\b|time|stamp)(ns|nsecs?)( since.*)?$",
    "s": r"\b(secs?|seconds?)\b|\bs$",
    "min": r"\bminutes\b|\b(mins?|minute)$",
    "h": r"\bhours\b|\b(h|hrs?|hour)$",
    "days": r"\bdays\b",
}


def words_of(name: str) -> str:
    """`timeMs`, `TIME_MS` and `Time (ms)` all give `time ms`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=\b[a-z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spaced).lower()))


def times_s(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    """Seconds. Plain numbers stand as they are; dates and epoch counts start from the earliest."""
    return read_times(table, name, unit)[0]


def read_times(
    table: Table, names: str | Sequence[str], unit: str | None = None
) -> tuple[np.ndarray, bool]:
    """`times_s`, and whether the unit is known. If nothing shows it, numbers are taken as s."""
    name, *rest = _parts_of(table, names) if isinstance(names, str) else names
    if rest:
        return _joined_s(table, name, *rest), True
    column = table.columns[name]
    table.refuse_any(column.is_null(), name, "is where a time should be")
    if isinstance(column.dtype, pl.Datetime | pl.Duration):
        counts = column.to_physical().to_numpy()
        zero = counts.min() if column.dtype == pl.Datetime else 0
        return (counts - zero) / UNITS_PER_S[column.dtype.time_unit], True
    if not is_numeric(table, name) or re.match(DOTTED_DATE, str(column[0])):
        return dates_s(table, name), True
    unit = unit or _named_unit(table, name)
    if not unit and (seconds := digit_dates_s(column)) is not None:
        return seconds, True
    values = numbers(table, name)
    table.refuse_any(np.isnan(values), name, "is where a time should be")
    first = values.min()
    if unit in (None, "days") and SERIAL_DAYS[0] < first <= values.max() < SERIAL_DAYS[1]:
        is_named = bool(unit) or "date" in words_of(table.headers[name]).split()
        if (seconds := _serial_dates_s(values, is_named)) is not None:
            return seconds, True
    epoch_units = [k for k, per_s in UNITS_PER_S.items() if EPOCH_S[0] < first / per_s < EPOCH_S[1]]
    unit = unit or next(iter(epoch_units), None)
    if unit not in epoch_units:
        return _in_s(values, unit or "s"), bool(unit)
    if column.dtype == pl.String:
        table.refuse_any(
            column.str.contains(r"^\d[.,]\d{0,6}[eE]"),
            name,
            "has lost its last digits, as when a spreadsheet shortens a long number",
        )
    return _in_s(values - first, unit or "s"), True


def read_gaps(table: Table, name: str, unit: str | None = None) -> tuple[np.ndarray, bool]:
    """As `read_times`, from each row's time since the row before. The first may be empty."""
    column = table.columns[name]
    if isinstance(column.dtype, pl.Duration):
        gaps, unit = column.to_physical().cast(pl.Float64).to_numpy(), column.dtype.time_unit
    else:
        gaps, unit = numbers(table, name), unit or _named_unit(table, name)
    gaps = np.r_[np.nan_to_num(gaps[0]), gaps[1:]]
    table.refuse_any(~(gaps >= 0), name, "is not a gap of 0 or more")
    return np.round(_in_s(gaps.cumsum(), unit or "s"), 9), bool(unit)


def _fits(table: Table, name: str, form: str) -> bool:
    """Most of its first cells do, so that reading it should name those that do not."""
    first = table.columns[name].head(1000)
    if first.dtype.is_nested() or first.dtype in (pl.Duration, pl.Binary):
        return False
    return 2 * first.cast(str).str.contains(form).sum() > len(first)


def _parts_of(table: Table, name: str) -> list[str]:
    """A date's column and the clock's, or the hour's and minute's, if `name` is one of those."""

    def find(among: Sequence[str], form: str, *words: str) -> list[str]:
        kinds = {own: TIME_PART.fullmatch(key_of(table.headers[own])) for own in among}
        named = [own for own, kind in kinds.items() if kind and kind[1] in words]
        return [own for own in named if _fits(table, own, form)]

    everything, any_date = list(table.columns), f"{DATE_ALONE}|{SERIAL_DATE}"
    is_date = _fits(table, name, DATE_ALONE) or bool(find([name], any_date, "date"))
    # A date that tells runs apart is no part of the time within them.
    dates = [name] if is_date else find(table.unasked, any_date, "date", "day")
    clocks = find(everything, CLOCK_ALONE, "time", "clock", "hour", "hr")
    hours = find(everything, HOUR, "hour", "hr", *["time"] * is_date)
    if not is_date:
        clocks = [name] * _fits(table, name, CLOCK_ALONE)
        hours = [name] * (name in hours and table.columns[name].n_unique() <= 25)
    if len(dates) != 1 or len(clocks or hours) != 1:
        return [name]
    return [*dates, *(clocks or hours + find(everything, MINUTE, "minute", "min")[:1])]


def _joined_s(table: Table, date: str, clock: str, *minute: str) -> np.ndarray:
    """Seconds from the earliest, of a date and either a clock or an hour with any minute."""
    is_serial = _fits(table, date, SERIAL_DATE)
    if len(minute) > 1 or not (is_serial or _fits(table, date, DATE_ALONE)):
        raise InputError("of a time in several columns, name the date, then the clock or the hour")
    for name in (date, clock, *minute):
        table.refuse_any(table.columns[name].is_null(), name, "is where a time should be")
    day = table.columns[date].cast(str).str.replace(r"[ T]0?0:00[:.0]*$", "")
    seconds = np.zeros(len(table))
    if is_serial:  # the days are counted here, so any one date serves for the clock
        seconds, day = DAY_S * numbers(table, date), pl.repeat("2000-01-01", len(table), eager=True)
    if _fits(table, clock, CLOCK_ALONE):
        period = r"^(\d\d?:\d\d)\s*[-~]\s*\d\d?:\d\d$"  # which counts from its start
        day += " " + table.columns[clock].cast(str).str.replace(period, "$1")
    else:
        for name, unit_s, most in zip((clock, *minute), (3600, 60), (24, 59), strict=False):
            count = numbers(table, name)
            table.refuse_any(~((count >= 0) & (count <= most)), name, f"is not from 0 to {most}")
            seconds += unit_s * count
    seconds += dates_s(replace(table, columns={date: day}), date)
    return seconds - seconds.min()


def _in_s(values: np.ndarray, unit: str) -> np.ndarray:
    return values * S_PER_UNIT[unit] if unit in S_PER_UNIT else values / UNITS_PER_S[unit]


def _named_unit(table: Table, name: str) -> str | None:
    for words in (words_of(name), words_of(table.headers[name])):
        for unit, pattern in UNIT_WORDS.items():
            if re.search(pattern, words):
                return unit
    return None


def _serial_dates_s(days: np.ndarray, is_named: bool) -> np.ndarray | None:
    """A spreadsheet's dates, or None for what may be seconds, such as those since midnight.

    They are dates if they fall on whole minutes, seconds or milliseconds more closely than by
    chance, or if as seconds they would all lie within one.
    """
    decimals = next((n for n in range(11) if (np.round(days, n) == days).all()), 11)
    if decimals <= 3 and not is_named:
        return None
    seconds, error_s = days * DAY_S, 0.5 * 10.0**-decimals * DAY_S + 2e-6
    distinct = len(np.unique(days))
    for step_s in (60, 1, 0.001):
        rounded = np.round(seconds / step_s) * step_s
        is_on_steps = np.abs(rounded - seconds).max() <= min(error_s, 0.49)
        if is_on_steps and min(2 * error_s / step_s, 1) ** distinct < 1e-3:
            return np.round(rounded - rounded.min(), 3)
    if is_named or np.ptp(days) < 1:
        seconds = np.round(seconds, 0 if decimals <= 5 else 3)
        return np.round(seconds - seconds.min(), 3)
    return None
