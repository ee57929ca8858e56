"""Finds the header and the separator from the names of the wanted columns, and reads those."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from ransim_fast.errors import InputError, unknown
from ransim_fast.text_files import read_text

MAX_BYTES = 512 << 20
MAX_ROWS = 10_000_000
MAX_CELL_BYTES = 1000  # in a wanted column
HEADER_WITHIN_LINES = 100
SAMPLE_ROWS = 2000
# The first that fits wins, so a lone column of decimal commas is not split.
SEPARATORS = (";", ",", "\t", "|")
# All that was read, where each wanted column is in it, its first row's place, and the separator.
Cells = tuple[pl.DataFrame, dict[str, int], int, str | None]
BLANKS = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"
SUMMARY = r"(?i)^\s*(grand )?(totals?|sum|average|mean)\s*:?\s*$"
EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "-")


class NoRows(InputError):
    """The file is empty, or has only a header."""


@dataclass(frozen=True, eq=False)
class Table:
    """The wanted columns under the names asked for. Text is stripped, and an empty cell is null."""

    columns: dict[str, pl.Series]
    places: np.ndarray  # each row's line in a text file, or its number in a Parquet one
    separator: str | None  # None for Parquet
    sample: pl.Series  # the first cells of every column, which show how numbers are written

    def __len__(self) -> int:
        return len(self.places)

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.places[row]}"

    def refuse_any(self, faulty: pl.Series | np.ndarray, name: str, why: str) -> None:
        """Stop at the first faulty row, if there is one."""
        mask = faulty.fill_null(False).to_numpy() if isinstance(faulty, pl.Series) else faulty
        if mask.any():
            value = self.columns[name][row := int(mask.argmax())]
            shown = "an empty cell" if value is None else f"'{str(value)[:40]}'"
            raise InputError(f"{self.place(row)}, column {name}: {shown} {why}")

    def labels(self, name: str) -> pl.Series:
        """A column as text, with whole numbers written as 2 and never as 2.0."""
        return self.columns[name].cast(pl.String).str.replace(r"^(-?\d+)[.,]0{1,2}$", "$1")


def key_of(name: str) -> str:
    """What stays the same when a name changes case, spacing or underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def read_table(path: Path, needed: Sequence[str], optional: Sequence[str] = ()) -> Table:
    read = _parquet if path.suffix.lower() in (".parquet", ".pq") else _delimited
    frame, found, first_place, separator = read(path, needed, optional)
    wanted, indices = list(found), list(found.values())
    texts = pl.col(pl.String)
    kept = frame.select(pl.nth(index).alias(str(i)) for i, index in enumerate(indices))
    kept = kept.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Boolean).cast(pl.String))
    for name, column in zip(wanted, kept, strict=True):
        if column.dtype == pl.String and (column.str.len_bytes() > MAX_CELL_BYTES).any():
            raise InputError(f"column {name} has a cell past the limit of {MAX_CELL_BYTES:,} bytes")
    kept = kept.with_columns(texts.str.strip_chars(BLANKS))
    kept = kept.with_columns(
        pl.when((texts.str.len_bytes() > 4) | ~texts.str.to_lowercase().is_in(EMPTY)).then(texts)
    )
    # Blank rows go, and so do totals, and the header where joined files repeat it.
    useless = kept.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if separator:
        names = [
            kept[str(i)] == frame.columns[at].partition(":")[2] for i, at in enumerate(indices)
        ]
        useless |= pl.select(pl.all_horizontal(names)).to_series().fill_null(False)
        useless.scatter(_summary_rows(frame), True)
    if useless.all():
        raise NoRows("the table has no rows under its header")
    kept = kept.filter(~useless)
    for name, column in zip(wanted, kept, strict=True):
        if not (
            column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.String
        ):
            raise InputError(f"column {name} holds {column.dtype}, not numbers, times or text")
    cells = [column.head(SAMPLE_ROWS) for column in frame.select(texts)]
    return Table(
        dict(zip(wanted, kept, strict=True)),
        first_place + np.flatnonzero(~useless.to_numpy()),
        separator,
        pl.concat([pl.Series([], dtype=pl.String), *cells]).str.strip_chars(),
    )


def _summary_rows(frame: pl.DataFrame) -> list[int]:
    """A spreadsheet's lines of totals: near the end, and named as no other row is."""
    end = frame.tail(50)
    found = end.select(pl.any_horizontal(pl.all().str.contains(SUMMARY) & pl.all().is_unique()))
    return [len(frame) - len(end) + row for row in found.to_series().arg_true()]


def _parquet(path: Path, needed: Sequence[str], optional: Sequence[str]) -> Cells:
    try:
        with path.open("rb") as file:  # by name, polars would take it for a pattern or an address
            lazy = pl.scan_parquet(file)
            _refuse_too_many(lazy.select(pl.len()).collect().item())
            found = _locate(needed, optional, lazy.collect_schema().names())
            frame = lazy.select(
                pl.nth(at).alias(str(i)) for i, at in enumerate(found.values())
            ).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"not a whole Parquet file: {str(error).splitlines()[0]}") from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror or error}") from None
    return frame, {name: i for i, name in enumerate(found)}, 1, None


def _delimited(path: Path, needed: Sequence[str], optional: Sequence[str]) -> Cells:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError("this is a workbook; save the sheet as CSV")
    text = read_text(path, MAX_BYTES)
    _refuse_too_many(text.count("\n") - HEADER_WITHIN_LINES)
    above, separator, header = _find_header(text, needed)
    found = _locate(needed, optional, header)
    body = "".join(text.split("\n", above + 1)[above + 1 :])
    del text
    if not body.strip():
        raise NoRows("the table has no rows under its header")
    width = max(i for i, name in enumerate(header) if name) + 1  # without trailing separators
    schema = {f"{i}:{name}": pl.String for i, name in enumerate(header)}
    try:
        frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
        # Polars fills a short row with nulls, so only a full last column shows that none is.
        if len(header) > width or frame[:, -1].has_nulls() or len(frame) < body.count("\n"):
            raise pl.exceptions.ComputeError
    except pl.exceptions.PolarsError:
        frame = _row_by_row(body, separator, list(schema)[:width], above + 2)
    return frame, found, above + 2, separator


def _row_by_row(body: str, separator: str, names: list[str], first_line: int) -> pl.DataFrame:
    """Slower, but it counts each row's cells. There is a row for every line."""
    reader, width = _reader(io.StringIO(body), separator), len(names)
    schema, blank = dict.fromkeys(names, pl.String), [""] * width
    frames, rows, lines = [], [], 0

    def refuse(why: str) -> NoReturn:
        raise InputError(f"line {first_line + lines}: {why}")

    try:
        for cells in reader:
            if len(cells) != width:
                if not "".join(cells).strip() or cells[0].startswith("#"):
                    cells = blank
                elif len(cells) < width or "".join(cells[width:]).strip():
                    hint = ", so a decimal comma or a separator may need quotes" * (
                        len(cells) > width
                    )
                    refuse(f"it has {len(cells)} cells and the header has {width}{hint}")
            rows.append(cells[:width])
            if reader.line_num > lines + 1:  # a quoted cell ran over several lines
                rows += [blank] * (reader.line_num - lines - 1)
            lines = reader.line_num
            if len(rows) >= 50_000:
                frames.append(pl.DataFrame(rows, schema, orient="row"))
                rows = []
    except csv.Error as error:
        refuse(f"a quoted cell is not closed properly ({error})")
    return pl.concat([*frames, pl.DataFrame(rows, schema, orient="row")])


def _reader(lines: io.StringIO | list[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _find_header(text: str, wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line, separator and names that hold most of the wanted columns."""
    keys, candidates = set(map(key_of, wanted)), []
    for index, line in enumerate(text[: 1 << 20].split("\n")[:HEADER_WITHIN_LINES]):
        for separator in SEPARATORS:
            try:
                names = [name.strip() for name in next(_reader([line], separator), [])]
            except csv.Error:
                continue
            if any(names):
                names[0] = names[0].lstrip("# ") if key_of(names[0]) not in keys else names[0]
                found = len(keys & set(map(key_of, names)))
                candidates.append(((found, sum(map(bool, names))), (index, separator, names)))
    if not candidates:
        raise NoRows("the file is empty")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _locate(
    needed: Sequence[str], optional: Sequence[str], header: Sequence[str]
) -> dict[str, int]:
    keys, located = [key_of(own) for own in header], {}
    for name in [*needed, *optional]:
        exact = [i for i, own in enumerate(header) if own == name]
        found = exact or [i for i, key in enumerate(keys) if key and key == key_of(name)]
        if len(found) > 1:
            raise InputError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name}")
        if found:
            located[name] = found[0]
        elif name in needed:
            raise unknown("column", name, [own[:40] for own in header[:100] if own])
    return located


def _refuse_too_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the table has more than the limit of {MAX_ROWS:,} rows")
