"""Numbers with a decimal point or comma, and with or without marks between thousands."""

import numpy as np
import polars as pl

from ransim_fast.inputs.tables.reading import Table

LARGEST = 1e19
EXPONENT = r"(?:[eE][-+]?\d+)?"
EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234 or 1,234
# What counters' exports, spreadsheets and programs write for no number. As labels they are text.
NO_NUMBER = (
    r"(?i)^(nil|/0|#?div/0!?|#(value|num|ref|null)!|n\.a\.?|<na>|\\N|[-+]?nan(\(ind\))?|missing"
    r"|undefined|no data|[-\u2013\u2014?]+)$"
)
NUMBER = rf"(?i)^[-+\u2212]?([\d.,'\u2019\s]+{EXPONENT}|inf(inity)?|\u221e)$"
WRITTEN_WITH = {
    mark: rf"^[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+)(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+){EXPONENT}$"
    for mark, other in (".,", ",.")
}


def is_numeric(table: Table, name: str) -> bool:
    """Most of it is numbers, so that `numbers` should name whatever is not."""
    column = table.columns[name]
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    first = column.drop_nulls().head(10_000)
    first = first.filter(~first.str.contains(NO_NUMBER))
    return 2 * first.str.contains(NUMBER).sum() >= len(first)


def numbers(table: Table, name: str, largest: float = LARGEST) -> np.ndarray:
    """As float64, with NaN for an empty cell."""
    column = table.columns[name]
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64)
    else:
        values = _parse(table, name, column.cast(pl.String))
    array = values.to_numpy()
    table.refuse_any(np.abs(array) > largest, name, f"is not a number within ±{largest:g}")
    return array


def _parse(table: Table, name: str, text: pl.Series) -> pl.Series:
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and table.separator in (",", " ", None):
        return plain
    text = text.set(text.str.contains(f"{NO_NUMBER}|^none$").fill_null(False), None)
    text = text.str.replace("\u2212", "-").str.replace(r"(?i)(inf(inity)?|\u221e)$", "1e999")
    mark = _decimal_mark(text) or _decimal_mark(table.sample)
    if mark is None:
        # Only a file with semicolons is likely to put points between thousands.
        doubtful = text.str.contains("," if table.separator != ";" else "[.,]")
        table.refuse_any(
            doubtful & text.str.contains(EITHER),
            name,
            "could be a whole number or a fraction; save it without marks between thousands, "
            "or with more decimals",
        )
        mark = "."
    word = "point" if mark == "." else "comma"
    table.refuse_any(
        ~text.str.contains(WRITTEN_WITH[mark]), name, f"is not a number with a decimal {word}"
    )
    digits = text.str.replace_all(rf"[^-+\deE{mark}]", "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False)
    table.refuse_any(values.is_null() & text.is_not_null(), name, "is not a number")
    return values


def _decimal_mark(text: pl.Series) -> str | None:
    """The mark that more of the cells can only have been written with."""
    marked = text.filter(text.str.contains("[.,]"))
    point, comma = (marked.str.contains(WRITTEN_WITH[mark]) for mark in ".,")
    lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
    return None if not lead else "." if lead > 0 else ","
