"""Where a text table's rows begin, what separates their cells, and which lines are remarks."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from statistics import median_low
from typing import Any, NamedTuple

from ransim_fast.errors import InputError

HEADER_WITHIN_LINES = 100
SPACES = " "  # as a separator: any run of spaces and tabs
# The first that fits wins, so a column of decimal commas is not split.
SEPARATORS = (";", "\t", "|", ",", SPACES)
MARK = r"(?:#(?!N/A|REF!|NUM!|NAME\?|VALUE!|DIV/0!)|%|//)"  # a spreadsheet's errors are cells
REMARK = re.compile(rf'^ *(?:{MARK}.*|"{MARK}[^"\n]*"[,;\t ]*)$', re.MULTILINE)
BEFORE_NAMES = re.compile(rf"^ *{MARK}+\s*(?:[A-Za-z ]+:\s+)?")  # as in `# Columns: a, b`
VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/_ eETZ]*|.*\d:\d\d:\d\d.*")
DATE_THEN_CLOCK = re.compile(r"(\d[-/.]\d\d?[-/.]\d{1,4}) +(?=\d\d?:\d\d)")


class NoRows(InputError):
    """The file is empty, or has only a header."""


class Layout(NamedTuple):
    lines_above: int  # the rows
    separator: str
    names: list[str]  # the columns' numbers if there is no header


def cell_reader(lines: io.StringIO | list[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def first_lines(text: str) -> list[str]:
    return text[: 1 << 20].split("\n")[: HEADER_WITHIN_LINES + 1]


def by_header(lines: Sequence[str], count_wanted: Callable[[list[str]], int]) -> Layout:
    """The header is the line that names most of the wanted columns. It may be a remark."""
    candidates = []
    for index, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for separator in SEPARATORS:
            for written in dict.fromkeys([BEFORE_NAMES.sub("", line), line]):
                if any(names := _cells(written, separator)):
                    found, is_plain = count_wanted(names), not REMARK.match(line)
                    rank = (found, separator != SPACES, found and is_plain, _count_names(names))
                    layout = Layout(index + 1, separator, names)
                    candidates.append(((*rank, sum(map(bool, names))), layout))
    if not candidates:
        raise NoRows("the file is empty")
    best = max(candidates, key=lambda candidate: candidate[0])[1]
    if REMARK.match(lines[best.lines_above - 1]):
        # A remark may list the names with other marks than the rows have between their cells.
        row = next(iter(_rows(lines[best.lines_above :])), "")
        fitting = (
            s for s in (best.separator, *SEPARATORS) if len(_cells(row, s)) == len(best.names)
        )
        return best._replace(separator=next(fitting, best.separator))
    return best


def by_number(lines: Sequence[str], numbers: Sequence[int]) -> Layout:
    """The rows begin at the first line with a number or a time in one of these columns."""
    if not (rows := _rows(lines)):
        raise NoRows("the file is empty")
    numbered = [row for row in rows if re.search(r"\d", row)] or rows
    widths = {s: median_low(len(_cells(row, s)) for row in numbered) for s in SEPARATORS}
    separator = next((s for s in SEPARATORS if widths[s] > 1), ";")
    if separator == "," and max(numbers) == 1 and _is_one_column_of_decimals(rows):
        separator = ";"
    names = [str(number + 1) for number in range(widths[separator])]
    for index, line in enumerate(lines):
        cells = dict(enumerate(_cells(line, separator), start=1))
        if line in rows and any(VALUE.fullmatch(cells.get(number, "")) for number in numbers):
            return Layout(index, separator, names)
    return Layout(lines.index(rows[0]), separator, names)


def is_row(names: Sequence[str]) -> bool:
    """Values, and not names. pandas calls unnamed columns 0, 1, 2."""
    given = [name for name in names if name]
    is_counting = len(names) > 1 and given == [str(number) for number in range(len(given))]
    return not is_counting and not _count_names(given)


def without_remarks(body: str) -> str:
    """Each becomes a blank line. If every row starts with a mark, as in `#1`, they are labels."""
    if not any(mark in body for mark in ("#", "%", "//")) or not re.search(
        rf'\n *"?{MARK}', "\n" + body
    ):
        return body
    are_labels = not re.search(rf"^(?! *{MARK}).*\w", body, re.MULTILINE)
    kept, start, quotes = [], 0, 0
    for remark in REMARK.finditer(body):
        kept.append(body[start : remark.start()])
        quotes += kept[-1].count('"')
        is_label = are_labels and re.match(r"#\w", remark[0])
        start = remark.start() if quotes % 2 or is_label else remark.end()
    return "".join([*kept, body[start:]])


def single_spaced(text: str) -> str:
    text = re.sub(r"[ \t]+", " ", DATE_THEN_CLOCK.sub(r"\1_", text))
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _count_names(cells: Sequence[str]) -> int:
    return sum(bool(cell) and not VALUE.fullmatch(cell) for cell in cells)


def _is_one_column_of_decimals(rows: Sequence[str]) -> bool:
    """`3,25` is two cells, unless one name heads it or another row is like `3,05`."""
    return all(re.fullmatch(r"\d+(,\d+)?", row) for row in rows[1:-1]) and (
        rows[0].isidentifier() or any(re.fullmatch(r"\d+,0\d+", row) for row in rows)
    )


def _rows(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.strip(" \t,;|") and not REMARK.match(line)]


def _cells(line: str, separator: str) -> list[str]:
    line = single_spaced(line) if separator == SPACES else line
    try:
        return [cell.strip() for cell in next(cell_reader([line], separator), [])]
    except csv.Error:
        return []
