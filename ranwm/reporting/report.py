"""A result as a reader gets it: figures and tables, with the warnings that go with them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ranwm.reporting.figures import Figure
from ranwm.reporting.terminal import number, print_table

# Lists that only figures need. Any other list gives a row for each entry.
CURVES = ("latency_curve_ms", "plan_costs", "each_real", "each_imagined")
# The options that make a run differ from what its scenario's or controller's name says.
CHANGES = {
    "nodes": "{:,} nodes",
    "range_m": "a range of {:g} m",
    "duration_s": "at most {:,} rounds",
    "trace_units": "the trace in {}",
    "beacon_loss": "a beacon loss of {:g}",
    "connectivity": "an asked connectivity of {:g}",
    "samples": "searches of {:,} samples",
    "iterations": "searches of {:,} iterations",
}


@dataclass(frozen=True)
class Table:
    """The first `named_columns` hold names, and the others numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    named_columns: int = 1

    def show(self) -> None:
        print_table(self.title, self.header, self.rows, self.notes)


@dataclass(frozen=True)
class Report:
    """
    Attributes:
        about: How the numbers were got, in a line.
        warnings: A figure repeats these and `about`, unless it has an `about` of its own.
        terms: What each word of ours means.
        numbers: A header and then rows, for `--csv`.
    """

    title: str
    about: str
    figures: list[Figure]
    tables: list[Table]
    warnings: list[str] = field(default_factory=list)
    verdict: str = ""
    terms: Sequence[tuple[str, str]] = ()
    numbers: Sequence[Sequence[Any]] = ()

    def show(self) -> None:
        """In the terminal."""
        for table in self.tables:
            table.show()
        if self.verdict:
            print(self.verdict)

    def standalone_figures(self) -> list[Figure]:
        """Those that have something to show, each with all that a reader of it alone needs."""
        return [
            figure
            if figure.about
            else replace(figure, about=self.about, notes=figure.notes + self.warnings)
            for figure in map(Figure.with_zeros_explained, self.figures)
            if any(y is not None for series in figure.series for y in series.y)
        ]


def with_interval(value: float | None, ends: Sequence[float | None] | None, style: str) -> str:
    """Such as "17.0% (14.6% to 19.4%)"."""
    if not ends or None in ends or ends[0] == ends[1]:
        return number(value, style)
    return f"{number(value, style)} ({' to '.join(number(end, style) for end in ends)})"


def lead_words(share: float, ends: Sequence[float] | None) -> str:
    """Such as "17.0% (95% interval 14.6% to 19.4%)", for a verdict."""
    if not ends:
        return f"{share:.1%}"
    doubt = ", so the two may be equal" * (ends[0] <= 0)
    return f"{share:.1%} (95% interval {ends[0]:.1%} to {ends[1]:.1%}{doubt})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def changed(**options: Any) -> dict[str, Any]:
    """For a result's `changed`: those of the CHANGES that were given."""
    return {name: value for name, value in options.items() if value is not None}


def with_changes(name: str, changes: Mapping[str, Any]) -> str:
    """Such as "manet (with 20 nodes)", so that no caption passes for the stock scenario's."""
    words = ", ".join(CHANGES[option].format(value) for option, value in changes.items())
    return f"{name} (with {words})" if words else name


def caption(name: str, result: Mapping[str, Any]) -> str:
    """What was run, on which episodes."""
    episodes = f"{counted(result['episodes'], 'paired episode')} from seed {result['seed']}"
    where = ", in ns-3" * (result.get("network") == "ns3")
    return f"{with_changes(name, result.get('changed', {}))}: {episodes}{where}"


def one_to_a_row(header: Sequence[str], groups: Mapping[Any, Mapping[str, Any]]) -> list[list[Any]]:
    """`groups[a][b]` holds the metrics of the rows that start with a and b under `header`."""
    rows = [
        [outer, inner, *pair]
        for outer, group in groups.items()
        for inner, metrics in group.items()
        for pair in _flatten(metrics, "")
    ]
    return [[*header, "metric", "value"], *rows]


def _flatten(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key not in CURVES:
                yield from _flatten(item, f"{name}.{key}" if name else str(key))
    else:
        yield name, value
