"""Dates and clocks in the usual spellings. Polars parses them, in forms that leave no doubt."""

import re

import numpy as np
import polars as pl

from ransim_fast.inputs.tables.reading import Table

DAY_S = 86_400
YEAR_FIRST = (
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y.%m.%d_%H.%M.%S%.f",
)
DIGITS_ONLY = (8, 10, 12, 14)  # the lengths of a date, and of one with an hour, minute or second
RESPELT = {
    r"^\[(.*)\]$": "$1",
    r"\[\w+/\w+\]$": "",  # a zone's name after its offset
    r"((?:^|[\sT_])\d\d?:\d\d:\d\d):(\d{3})$": "$1.$2",
    r"([\s_T])(\d\d?)[-._](\d\d)[-._](\d\d(?:[.,]\d+)?(?:\s*[A-Za-z+].*)?)$": "$1$2:$3:$4",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[-\s_T](\d\d)(\d\d)(\d\d(?:\D.*)?)$": "$1 $2:$3:$4",
    r"^(\d+[-/.]\d+[-/.]\d+)[\sT_](\d\d?)$": "$1 $2:00",
    r"^(.*) (\d\d?:\d\d:\d\d.*) (\d{4})$": "$1 $3 $2",  # the year last, as `date` writes it
}
MOMENT = (
    r"(?i)^(?P<date>.*?)(?:[\s_,:]*(?:at\s+|T)?(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap])?\.?(?:m\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:[-+]\d\d(?::?\d\d)?)?)"
    r"(?:\s+\(?(?P<zone_name>\pL[\pL. /_]+)\)?)?)?$"
)
# A zone's name in summer, and in winter.
WINTER_NAMES = {
    r"^([CEWM]E)S([TZ])$": r"\1\2",
    r"^([A-Z]{1,2})DT$": r"\1ST",
    r"^BST$": "GMT",
    r"Summer|Daylight": "Standard",
}
CERTAIN = ("%Y %m %d", "%Y%m%d", "%d %B %Y", "%B %d %Y", "%Y %B %d", "%d %B %y")
ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))


def digit_dates_s(column: pl.Series) -> np.ndarray | None:
    """Seconds from the earliest, if every number is a date such as 20240131183005."""
    is_as_long = len(str(column[0]).partition(".")[0]) in DIGITS_ONLY
    if is_as_long and (text := column.cast(pl.String)).str.contains("^20[0-4]").all():
        return _parsed_s(text.str.pad_end(14, "0"), "%Y%m%d%H%M%S%.f")
    return None


def dates_s(table: Table, name: str) -> np.ndarray:
    """Seconds from the earliest."""
    text = table.columns[name].cast(pl.String)
    if text.str.contains(r"^\d{4}\D").all():
        for form in YEAR_FIRST:
            if (seconds := _parsed_s(text, form)) is not None:
                return seconds
    for pattern, usual in RESPELT.items():
        text = text.str.replace(pattern, usual)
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
    clock_s = 3600 * hour + 60 * minute + second - _offsets_s(table, name, parts)

    if (dates == "").all():
        table.refuse_any(parts["second"].is_null(), name, "could be hours or minutes; add seconds")
        wraps = np.abs(np.diff(clock_s, prepend=clock_s[0])) > DAY_S / 2
        table.refuse_any(wraps, name, "may be on another day than the row before; add dates")
        seconds = clock_s
    else:
        seconds = DAY_S * _days(table, name, dates) + clock_s
    return np.round(seconds - seconds.min(), 6)


def _parsed_s(text: pl.Series, form: str) -> np.ndarray | None:
    for rows in (text.head(1), text):
        counts = rows.str.to_datetime(form, time_unit="us", strict=False).to_physical()
        if counts.has_nulls():
            return None
    return (counts - counts.min()).to_numpy() / 1e6


def _offsets_s(table: Table, name: str, parts: pl.DataFrame) -> np.ndarray:
    """Only differences count, so a zone given by name needs no offset but its summer hour."""
    zones = parts["zone"].fill_null("")
    if (zones != "").all():
        return zones.replace_strict({zone: _offset_s(zone) for zone in zones.unique()}).to_numpy()
    names = zones + parts["zone_name"].fill_null("")
    winter = names.replace_strict({own: _winter_name(own) for own in names.unique()})
    table.refuse_any(
        winter != winter[0], name, "differs from the first row in its time zone; give offsets"
    )
    return 3600 * (names != winter).to_numpy()


def _offset_s(zone: str) -> int:
    found = re.search(r"([-+])(\d\d):?(\d\d)?", zone)
    return int(f"{found[1]}60") * (60 * int(found[2]) + int(found[3] or 0)) if found else 0


def _winter_name(zone_name: str) -> str:
    for summer, winter in WINTER_NAMES.items():
        zone_name = re.sub(summer, winter, zone_name)
    return zone_name


def _days(table: Table, name: str, dates: pl.Series) -> np.ndarray:
    """Days from the earliest. Day and month may come in either order if that changes nothing."""
    distinct, readings = dates.unique(maintain_order=True), []
    words = (
        distinct.str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace_all(r"[-/.,_\s]+", " ")
        .str.strip_chars()
    )
    for order in ORDERS:
        # Points mean that the day is first, and only hyphens that a short year may be.
        marks = {"%d": "[-./ ]", "%m": "[-/ ]", "%y": "-"}[order[0][:2]]
        allowed = words.set(~distinct.str.contains(marks), "")
        tried = [_day(words, form) for form in CERTAIN] + [_day(allowed, form) for form in order]
        readings.append(pl.select(pl.coalesce(tried)).to_series())
    unread = distinct.filter(min(readings, key=pl.Series.null_count).is_null()).to_list()
    table.refuse_any(dates.is_in(unread), name, "is not a time, such as 2024-01-31 18:30:05.25")
    days = [
        dates.replace_strict(distinct, reading).to_numpy().astype(np.int64)
        for reading in readings
        if not reading.has_nulls()
    ]
    for other in days[1:]:
        table.refuse_any(
            other - other[0] != days[0] - days[0][0],
            name,
            "could have its day or its month first; write dates as 2024-01-31",
        )
    return days[0] - days[0].min()


def _day(words: pl.Series, form: str) -> pl.Series:
    """Polars lets %Y match two digits, and a form without spaces match fewer than eight."""
    fits = words.str.contains(r"^\d{8}$" if " " not in form else " ")
    day = words.str.to_date(form, strict=False)
    return day.to_physical().set(~(fits & (day.dt.year() > 1000)).fill_null(False), None)
