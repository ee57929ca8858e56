"""`--report`, `--table` and `--csv`: a verb's result as figures, as tables, or as numbers."""

import csv
import functools
import inspect
import io
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ranwm.reporting import page, typeset
from ranwm.reporting.new_files import Unwritten, new_file, require_suffix, reserved
from ranwm.reporting.report import Report
lazy from ranwm.reporting import vector

Result = dict[str, Any]
SUFFIXES = {"report": (*page.SUFFIXES, ".pdf", ".svg"), "table": (".tex", ".md")}


def exporting[**Arguments](
    report_of: Callable[[Result], Report],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Makes a verb write the files that its `report`, `table` and `csv` arguments name.

    They are reserved before the verb runs, so that neither a file nor a long run is lost.
    """

    def decorate(verb: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(verb)
        def exported(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
            given = inspect.signature(verb).bind(*positional, **named).arguments
            paths = {option: Path(given[option]) for option in WRITERS if given.get(option)}
            for option, suffixes in SUFFIXES.items():
                require_suffix(f"--{option}", paths.get(option), suffixes)
            with reserved(*paths.values()):
                result = verb(*positional, **named)
                if paths:
                    _write(paths, report_of(result), result)
            return result

        return exported

    return decorate


def _write(paths: Mapping[str, Path], report: Report, result: Result) -> None:
    failures = []
    for option, path in paths.items():
        try:
            with new_file(path) as file:
                file.write(WRITERS[option](report, path.suffix.lower()))
        except (InputError, OSError) as error:
            failures.append(getattr(error, "strerror", None) or str(error))
    if failures:
        raise Unwritten("; ".join(failures), result)


def as_figures(report: Report, suffix: str = ".html") -> bytes:
    figures = report.standalone_figures()
    if suffix not in page.SUFFIXES:
        return vector.drawn(figures, suffix.removeprefix("."))
    shown = replace(report, figures=figures, numbers=())
    return page.page_of("report", report.title, asdict(shown))


def as_tables(report: Report, suffix: str) -> bytes:
    return (typeset.latex if suffix == ".tex" else typeset.markdown)(report.tables).encode()


def as_csv(report: Report, suffix: str = ".csv") -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in report.numbers)
    return text.getvalue().encode()


WRITERS = {"csv": as_csv, "table": as_tables, "report": as_figures}


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if is_risky else value
