"""`--report` and `--csv`: a command's result as a page of figures, or as a tidy table."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ransim_fast import InputError
from ranwm import storage

# Lists that only figures need. Any other list gives a row for each entry.
CURVES = ("latency_curve_ms", "plan_costs", "each_real", "each_imagined")


def require_new(*paths: Path | None) -> None:
    """Called before the work, so that neither a file nor a long run is lost."""
    given = [Path(path).resolve() for path in paths if path]
    for path in given:
        if path.exists():
            raise InputError(f"{path} exists already; choose another name or remove it")
        if given.count(path) > 1:
            raise InputError(f"{path} is named for two outputs")
        if not next(parent for parent in path.parents if parent.exists()).is_dir():
            raise InputError(f"{path} cannot be made, since one of its folders is a file")


class Exports(NamedTuple):
    report: Path | None
    csv: Path | None

    @classmethod
    def checked(cls, report: Path | None, table: Path | None) -> "Exports":
        require_new(report, table)
        return cls(report, table)

    def write(
        self,
        title: str,
        result: dict[str, Any],
        figures_of: Callable[[dict[str, Any]], list[dict[str, Any]]],
        header: Sequence[str],
        groups: Mapping[Any, Mapping[str, Any]],
    ) -> None:
        """`groups[a][b]` holds the metrics of the rows that start with a and b under `header`."""
        if self.csv:
            rows = [
                (outer, inner, *pair)
                for outer, group in groups.items()
                for inner, metrics in group.items()
                for pair in _flatten(metrics, "")
            ]
            write_csv(Path(self.csv), [*header, "metric", "value"], rows)
        if self.report:
            write_report(Path(self.report), title, figures_of(result), result)


def write_report(
    path: Path, title: str, figures: list[Any], about: str | Mapping[str, Any]
) -> None:
    """`about` is the page's footer, or a result whose episodes and seed it then states."""
    from ranwm.reporting.page import write_page

    if not isinstance(about, str):
        about = f"{about['episodes']} episodes from seed {about['seed']}."
    write_page(path, "report", title, {"figures": figures, "about": about})


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([map(inert, row) for row in (header, *rows)])
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.atomic(path) as file:
        file.write(text.getvalue().encode())


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if is_risky else value


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key not in CURVES:
                yield from _flatten(item, f"{name}.{key}" if name else str(key))
    else:
        yield name, value
