"""Times written as numbers, as epoch counts, or as dates in the usual spellings."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from ransim_fast.tables.numbers import is_numeric, numbers
from ransim_fast.tables.reading import Table

UNITS_PER_S = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH_S = (9e8, 5e9)  # 1998 to 2128
DAY_S = 86_400
MOMENT = (
    r"(?i)^(?P<date>.*?)(?:[\s_,]*(?:at\s+|T)?(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap])?\.?(?:m\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:[-+]\d\d(?::?\d\d)?)?))?$"
)
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.IGNORECASE)
CERTAIN = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))


def times_s(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    """Seconds. Plain numbers stand as they are; dates and epoch counts start from the earliest."""
    column = table.columns[name]
    table.refuse_any(column.is_null(), name, "is where a time should be")
    if isinstance(column.dtype, pl.Datetime | pl.Duration):
        counts = column.to_physical().to_numpy()
        zero = counts.min() if column.dtype == pl.Datetime else 0
        return (counts - zero) / UNITS_PER_S[column.dtype.time_unit]
    if is_numeric(table, name):
        return _counted(table, name, unit)
    text = column.cast(pl.String)
    usual = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if not usual.has_nulls() and text.str.contains(r"^\d{4}-").all():
        return (usual.to_physical() - usual.to_physical().min()).to_numpy() / 1e6
    return _spelt(table, name, text)


def _counted(table: Table, name: str, unit: str | None) -> np.ndarray:
    values = numbers(table, name)
    table.refuse_any(np.isnan(values), name, "is where a time should be")
    first = values.min()
    epoch_units = [k for k, per_s in UNITS_PER_S.items() if EPOCH_S[0] < first / per_s < EPOCH_S[1]]
    named = re.search(r"[\W_](s|ms|us|ns)\W*$", name.lower().replace("µ", "u"))
    unit = unit or (named and named[1]) or next(iter(epoch_units), "s")
    if unit not in epoch_units:
        return values / UNITS_PER_S[unit]
    if table.columns[name].dtype == pl.String:
        table.refuse_any(
            table.columns[name].str.contains(r"^\d[.,]\d{0,6}[eE]"),
            name,
            "has lost its last digits, as when a spreadsheet shortens a long number",
        )
    return (values - first) / UNITS_PER_S[unit]


def _spelt(table: Table, name: str, text: pl.Series) -> np.ndarray:
    parts = text.str.extract_groups(MOMENT).struct.unnest()
    hour, minute, second = (
        parts[key].str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        for key in ("hour", "minute", "second")
    )
    dates, half = parts["date"].fill_null("?"), parts["half"].str.to_lowercase()
    twelve = half.is_not_null().to_numpy()
    hours_allowed = np.where(twelve, 12, np.where((dates == "").to_numpy(), 99, 23))
    table.refuse_any((hour > hours_allowed) | (minute > 59) | (second >= 61), name, "is not a time")
    hour = np.where(twelve, hour % 12 + 12 * (half == "p").fill_null(False).to_numpy(), hour)
    zones = parts["zone"].fill_null("")
    table.refuse_any(
        (zones == "") != (zones[0] == ""), name, "differs from the first row in giving a time zone"
    )
    offsets_s = {zone: _offset_s(zone) for zone in zones.unique()}
    clock_s = 3600 * hour + 60 * minute + second - zones.replace_strict(offsets_s).to_numpy()

    if (dates == "").all():
        table.refuse_any(parts["second"].is_null(), name, "could be hours or minutes; add seconds")
        wraps = np.abs(np.diff(clock_s, prepend=clock_s[0])) > DAY_S / 2
        table.refuse_any(wraps, name, "may be on another day than the row before; add dates")
        seconds = clock_s
    else:
        seconds = DAY_S * _days(table, name, dates) + clock_s
    return np.round(seconds - seconds.min(), 6)


def _offset_s(zone: str) -> int:
    found = re.search(r"([-+])(\d\d):?(\d\d)?", zone)
    return int(f"{found[1]}60") * (60 * int(found[2]) + int(found[3] or 0)) if found else 0


def _days(table: Table, name: str, dates: pl.Series) -> np.ndarray:
    """Days from the earliest. Day and month may come in either order if that changes nothing."""
    distinct, readings = dates.unique(maintain_order=True).to_list(), []
    table.refuse_any(dates.is_in(distinct[40_000:]), name, "is not a date among those before it")
    for order in ORDERS:
        # Points mean that the day is first, and only hyphens that a short year may be.
        allowed = {"%d": "./- ", "%m": "/- ", "%y": "-"}[order[0][:2]]
        readings.append(
            {
                date: _ordinal(date, CERTAIN + order * any(mark in date for mark in allowed))
                for date in distinct
            }
        )
    best = min(readings, key=lambda reading: [*reading.values()].count(None))
    unread = [date for date, day in best.items() if day is None]
    table.refuse_any(dates.is_in(unread), name, "is not a time, such as 2024-01-31 18:30:05.25")
    days = [
        dates.replace_strict(reading).to_numpy()
        for reading in readings
        if None not in reading.values()
    ]
    for other in days[1:]:
        table.refuse_any(
            other - other[0] != days[0] - days[0][0],
            name,
            "could have its day or its month first; write dates as 2024-01-31",
        )
    return days[0] - days[0].min()


def _ordinal(date: str, forms: tuple[str, ...]) -> int | None:
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,]", " ", WEEKDAY.sub("", date))
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(" ".join(words.split()), form).toordinal()
    return None
