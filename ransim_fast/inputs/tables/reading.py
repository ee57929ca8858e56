"""Reads the wanted columns of a text or Parquet table, by their names or their numbers."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from ransim_fast.errors import InputError, unknown
from ransim_fast.inputs.tables import layout
from ransim_fast.inputs.tables.layout import Layout, NoRows
from ransim_fast.inputs.text_files import read_text, refuse_foreign

MAX_BYTES = 512 << 20
MAX_ROWS = 10_000_000
MAX_CELL_BYTES = 1000  # in a wanted column
SAMPLE_ROWS = 2000
PARQUET = (".parquet", ".pq")
BLANKS = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"
SUMMARY = r"(?i)^\s*(grand )?(totals?|sum|average|mean)\s*:?\s*$"
EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "-")
# The names, as keys, of columns that may each hold a part of a time.
TIME_PART = re.compile(
    r"(?:start|begin|local|utc|gps|log|report|record|result|period|sample)?"
    r"(date|day|time|clock|hour|hr|minute|min)(?:ofday|id|utc|\(.*\))?"
)

Names = Sequence[str | int]  # a number counts the columns from 1


class Cells(NamedTuple):
    frame: pl.DataFrame  # all that was read
    found: dict[str, int]  # where each wanted column is in it
    header: Sequence[str]
    first_place: int
    separator: str | None


@dataclass(frozen=True, eq=False)
class Table:
    """The wanted columns under the names asked for. Text is stripped, and an empty cell is null."""

    columns: dict[str, pl.Series]
    places: np.ndarray  # each row's line in a text file, or its number in a Parquet one
    separator: str | None  # None for Parquet
    sample: pl.Series  # the first cells of every column, which show how numbers are written
    headers: dict[str, str]  # each column's name as the file spells it
    unasked: list[str]  # further columns, which came along since they may hold a part of a time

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
        """A column as text, with plain spaces and letters, and whole numbers as 2, never 2.0."""
        text = self.columns[name].cast(pl.String).str.normalize("NFKC")
        return text.str.replace_all("[\u200b\ufeff]", "").str.replace(r"^(-?\d+)[.,]0{1,2}$", "$1")


def key_of(name: str) -> str:
    """What stays the same when a name changes case, spacing or underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def column_names(path: Path, count_wanted: Callable[[list[str]], int]) -> list[str]:
    """The header, for a caller that knows its columns by their kind and not by their names."""
    if path.suffix.lower() in PARQUET:
        with _scanned(path) as lazy:
            return lazy.collect_schema().names()
    return layout.by_header(layout.first_lines(_text(path)), count_wanted).names


def read_table(path: Path, needed: Names, optional: Sequence[str] = ()) -> Table:
    """Columns asked for by number need no header, and are kept under `str(number)`."""
    read = _parquet if path.suffix.lower() in PARQUET else _delimited
    frame, found, header, first_place, separator = read(path, needed, optional)
    wanted, indices = list(found), list(found.values())
    unasked = [name for name in found if name not in map(str, [*needed, *optional])]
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
    asked = pl.nth(range(len(wanted) - len(unasked)))
    useless = kept.select(pl.all_horizontal(asked.is_null())).to_series()
    if separator:
        if not layout.is_row(header):
            names = [kept[str(i)] == header[at] for i, at in enumerate(indices)]
            useless |= pl.select(pl.all_horizontal(names)).to_series().fill_null(False)
        useless.scatter(_summary_rows(frame), True)
    if useless.all():
        raise NoRows("the table has no rows under its header")
    kept = kept.filter(~useless)
    for name, column in zip(wanted, kept, strict=True):
        kind = column.dtype
        if name not in unasked and not (
            kind.is_numeric() or kind.is_temporal() or kind == pl.String
        ):
            raise InputError(f"column {name} holds {kind}, not numbers, times or text")
    cells = [column.head(SAMPLE_ROWS) for column in frame.select(texts)]
    return Table(
        dict(zip(wanted, kept, strict=True)),
        first_place + np.flatnonzero(~useless.to_numpy()),
        separator,
        pl.concat([pl.Series([], dtype=pl.String), *cells]).str.strip_chars(),
        {name: header[at] for name, at in found.items()},
        unasked,
    )


def _summary_rows(frame: pl.DataFrame) -> list[int]:
    """A spreadsheet's lines of totals: near the end, and named as no other row is."""
    end = frame.tail(50)
    found = end.select(pl.any_horizontal(pl.all().str.contains(SUMMARY) & pl.all().is_unique()))
    return [len(frame) - len(end) + row for row in found.to_series().arg_true()]


@contextmanager
def _scanned(path: Path) -> Iterator[pl.LazyFrame]:
    try:
        with path.open("rb") as file:  # by name, polars would take it for a pattern or an address
            yield pl.scan_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"not a whole Parquet file: {str(error).splitlines()[0]}") from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror or error}") from None


def _parquet(path: Path, needed: Names, optional: Sequence[str]) -> Cells:
    with _scanned(path) as lazy:
        _refuse_too_many(lazy.select(pl.len()).collect().item())
        found = _locate(needed, optional, header := lazy.collect_schema().names())
        wanted = (pl.nth(at).alias(str(i)) for i, at in enumerate(found.values()))
        frame = lazy.select(wanted).collect()
    names = [header[at] for at in found.values()]
    return Cells(frame, {name: i for i, name in enumerate(found)}, names, 1, None)


def _text(path: Path) -> str:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError("this is a workbook; save the sheet as CSV")
    text = read_text(path, MAX_BYTES)
    refuse_foreign(text, "CSV or Parquet", XML=r"<\?xml|<meas", HTML=r"(?i)<(!doctype|html|table)")
    _refuse_too_many(text.count("\n") - layout.HEADER_WITHIN_LINES)
    return text


def _layout(lines: Sequence[str], needed: Names) -> Layout:
    names = [name for name in needed if isinstance(name, str)]
    if not names:
        return layout.by_number(lines, [int(number) for number in needed])
    keys = set(map(key_of, names))
    found = layout.by_header(lines, lambda cells: len(keys & set(map(key_of, cells))))
    is_counting = set(names) <= set(found.names) and not layout.is_row(found.names)
    if all(name.isdecimal() for name in names) and not (is_counting and found.lines_above == 1):
        return layout.by_number(lines, [int(number) for number in needed])  # as typed in a flag
    is_unnamed = keys.isdisjoint(map(key_of, found.names))
    if layout.is_row(found.names) or (is_unnamed and any(map(layout.VALUE.fullmatch, found.names))):
        raise InputError(
            f"no line names column '{names[0]}'; if the table has no header, "
            "give each column's number, counted from 1"
        )
    return found


def _delimited(path: Path, needed: Names, optional: Sequence[str]) -> Cells:
    text = _text(path)
    above, separator, header = _layout(layout.first_lines(text), needed)
    found = _locate(needed, optional, header)
    body = layout.without_remarks("".join(text.split("\n", above)[above:]))
    del text
    if separator == layout.SPACES:
        body = layout.single_spaced(body)
    if not body.strip():
        raise NoRows("the table has no rows under its header")
    # Without trailing separators.
    width = max([*found.values(), *(i for i, name in enumerate(header) if name)]) + 1
    schema = {f"{i}:{name}": pl.String for i, name in enumerate(header)}
    try:
        frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
        # Polars fills a short row with nulls, so only a full last column shows that none is.
        if len(header) > width or frame[:, -1].has_nulls() or len(frame) < body.count("\n"):
            raise pl.exceptions.ComputeError
    except pl.exceptions.PolarsError:
        frame = _row_by_row(body, separator, list(schema)[:width], above + 1)
    return Cells(frame, found, header, above + 1, separator)


def _row_by_row(body: str, separator: str, names: list[str], first_line: int) -> pl.DataFrame:
    """Slower, but it counts each row's cells. There is a row for every line."""
    reader, width = layout.cell_reader(io.StringIO(body), separator), len(names)
    schema, blank = dict.fromkeys(names, pl.String), [""] * width
    frames, rows, lines = [], [], 0

    def refuse(why: str) -> NoReturn:
        raise InputError(f"line {first_line + lines}: {why}")

    try:
        for cells in reader:
            if len(cells) != width:
                if not "".join(cells).strip() or cells[0].startswith("# "):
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


def _locate(needed: Names, optional: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    keys, located = [key_of(own) for own in header], {}
    for name in [*needed, *optional]:
        if isinstance(name, int) or (name.isdecimal() and name not in header):
            if not 1 <= int(name) <= len(header):
                raise InputError(
                    f"there is no column {name}: by number, the columns are 1 to {len(header)}"
                )
            located[str(name)] = int(name) - 1
            continue
        exact = [i for i, own in enumerate(header) if own == name]
        found = exact or [i for i, key in enumerate(keys) if key and key == key_of(name)]
        if len(found) > 1:
            raise InputError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name}")
        if found:
            located[name] = found[0]
        elif name in needed:
            raise unknown("column", name, [own[:40] for own in header[:100] if own])
    parts = (i for i, key in enumerate(keys) if TIME_PART.fullmatch(key))
    return located | {header[i]: i for i in parts if i not in located.values()}


def _refuse_too_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the table has more than the limit of {MAX_ROWS:,} rows")
