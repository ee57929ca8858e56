"""What a figure holds. `web/plots.js` draws it in a page, and `vector.py` as PDF or SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple


class Shades(NamedTuple):
    light: str
    dark: str


# The first six are Okabe and Ito's, which stay distinct under the common kinds of colour blindness.
SERIES_COLOURS = {
    "blue": Shades("#0072B2", "#4DA6E8"),
    "vermilion": Shades("#D55E00", "#FF8A3D"),
    "green": Shades("#009E73", "#2EC99B"),
    "pink": Shades("#CC79A7", "#E79BC5"),
    "orange": Shades("#E69F00", "#F0D142"),
    "sky": Shades("#56B4E9", "#B3E3FF"),
    "wine": Shades("#882255", "#E0566F"),
    "olive": Shades("#999933", "#A9B84A"),
    "indigo": Shades("#332288", "#9D8CFF"),
    "brown": Shades("#7A5230", "#C49A6C"),
}
COLOURS = SERIES_COLOURS | {
    "ink": Shades("#1D2430", "#E8ECF1"),
    "grey": Shades("#7D8694", "#9AA4B2"),
    "faint": Shades("#C3C9D1", "#4A5463"),
    "grid": Shades("#E8EBEF", "#2C343F"),
    "paper": Shades("#FFFFFF", "#1A2029"),
}
# Lengths of ink and of gap, in line widths.
SOLID, DASHED, DOTTED = (), (4, 2), (1, 1.5)
DASHES = (SOLID, DASHED, DOTTED, (5, 1.5, 1, 1.5), (8, 2), (5, 1.5, 1, 1.5, 1, 1.5))
UP = "triangle-up"
SYMBOLS = ("circle", "square", "diamond", UP, "triangle-down", "cross", "x")
BAND_OPACITY, CLOUD_OPACITY = 0.22, 0.6
CLOUD_POINTS = 50
GROUP_WIDTH = 0.8  # of the room for one category

Values = Sequence[float | None]
Kind = Literal["line", "points", "line+points", "bars", "band"]


class Estimate(NamedTuple):
    value: float | None
    interval: Sequence[float | None] | None = None
    is_lower_bound: bool = False


@dataclass(frozen=True)
class Axis:
    label: str
    percent: bool = False
    log: bool = False
    from_zero: bool = False
    range: tuple[float, float] | None = None
    ticks: Sequence[tuple[float, str]] = ()
    categories: bool = False  # the ticks are names, and the places between them mean nothing


@dataclass(frozen=True)
class Series:
    """`low` and `high` are error bars, or a band's edges. One with no name is not in the key."""

    name: str
    x: Values
    y: Values
    kind: Kind = "line"
    colour: str = "ink"
    dash: Sequence[float] = SOLID
    symbol: str = "circle"
    low: Values = ()
    high: Values = ()
    bar_width: float = 0
    is_cloud: bool = False  # of so many points that they must be seen through


@dataclass(frozen=True)
class Figure:
    """`about` and `notes` go with the figure wherever it is saved."""

    title: str
    x: Axis
    y: Axis
    series: list[Series]
    notes: list[str] = field(default_factory=list)
    about: str = ""

    def with_series(self, *more: Series) -> Figure:
        return replace(self, series=[*self.series, *more])

    def with_zeros_explained(self) -> Figure:
        """If all is zero, an axis fitted to it would look broken."""
        if any(value for own in self.series for value in (*own.y, *own.low, *own.high)):
            return self
        notes = ["Every value is zero.", *self.notes]
        return replace(self, y=replace(self.y, range=(-0.05, 1)), notes=notes)


def colour(index: int) -> str:
    return list(SERIES_COLOURS)[index % len(SERIES_COLOURS)]


def styled(series: Series, index: int, pattern: int | None = None) -> Series:
    """The `index`th colour, with the `pattern`th dash and symbol, which follow it if unset."""
    pattern = index if pattern is None else pattern
    dash, symbol = DASHES[pattern % len(DASHES)], SYMBOLS[pattern % len(SYMBOLS)]
    return replace(series, colour=colour(index), dash=dash, symbol=symbol)


def estimated(name: str, x: Values, estimates: Iterable[Estimate], kind: Kind) -> Series:
    listed = list(estimates)
    series = Series(name, x, [each.value for each in listed], kind)
    if not any(each.interval for each in listed):
        return series
    low, high = zip(*(each.interval or (None, None) for each in listed), strict=True)
    return replace(series, low=low, high=high)


def lines(curves: Mapping[str, tuple[Values, Values]], kind: Kind = "line") -> list[Series]:
    """A series for each curve. An empty one keeps its colour unused."""
    return [
        styled(
            Series(
                name, list(x), list(y), kind, is_cloud=kind == "points" and len(x) > CLOUD_POINTS
            ),
            index,
        )
        for index, (name, (x, y)) in enumerate(curves.items())
        if x
    ]


def by_category(
    title: str,
    category: str,
    y: Axis,
    groups: Mapping[str, Mapping[str, Estimate]],
    kind: Kind = "bars",
    targets: Mapping[str, float] = frozendict(),
) -> Figure:
    """A bar or point for each group in each category. An empty group keeps its colour unused."""
    categories = list(dict.fromkeys(name for group in groups.values() for name in group))
    drawn = [(index, name, group) for index, (name, group) in enumerate(groups.items()) if group]
    width = GROUP_WIDTH / max(len(drawn), 1)
    kind = "points" if len(groups) > len(SERIES_COLOURS) else kind  # symbols tell more apart
    series: list[Series] = []
    bounds: dict[float, float | None] = {}
    for place, (index, name, group) in enumerate(drawn):
        x = [categories.index(own) + (place + 0.5) * width - GROUP_WIDTH / 2 for own in group]
        own = estimated(name, x, group.values(), kind)
        series.append(styled(replace(own, bar_width=0.92 * width), index))
        bounds |= {at: e.value for at, e in zip(x, group.values(), strict=True) if e.is_lower_bound}
    if bounds:
        series.append(Series("at least", [*bounds], [*bounds.values()], "points", symbol=UP))
    for place, name in enumerate(name for name in categories if name in targets):
        ends = [categories.index(name) + side * GROUP_WIDTH / 2 for side in (-1, 1)]
        series.append(Series("" if place else "target", ends, [targets[name]] * 2, dash=DASHED))
    return Figure(title, category_axis(category, categories), y, series)


def with_diagonal(figure: Figure) -> Figure:
    xs = [x for series in figure.series for x in series.x if x is not None]
    ends = [min(xs), max(xs)] if xs else []
    return figure.with_series(Series("ideal", ends, ends, colour="grey"))


def category_axis(label: str, names: Sequence[str]) -> Axis:
    return Axis(
        label, range=(-0.5, len(names) - 0.5), ticks=list(enumerate(names)), categories=True
    )


def whole_axis(label: str, values: Iterable[int]) -> Axis:
    """An axis whose ticks are never fractions."""
    listed = list(values)
    low, high = min(listed), max(listed)
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if high - low <= 8 * step)
    return Axis(label, ticks=[(v, f"{v:,}") for v in range(low + -low % step, high + 1, step)])


def log_axis(label: str, values: Iterable[float], percent: bool = False) -> Axis:
    """An axis that says that it is logarithmic, and writes each tick in full."""
    listed = [value for value in values if value > 0] or [1]
    low, high = min(listed) / 1.3, max(listed) * 1.3
    decades = math.log10(high / low)
    digits = (1,) if decades > 2.7 else (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 5, 7)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)), 1 + int(decades / 7))
    ticks = [
        (value, f"{100 * value:,.8g}%" if percent else f"{value:,.8g}")
        for value in (digit * 10.0**power for power in powers for digit in digits)
        if low <= value <= high
    ]
    return Axis(f"{label} (logarithmic)", percent, log=True, range=(low, high), ticks=ticks)
