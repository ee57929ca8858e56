"""What a player holds: scenes, the runs of each, and their charts. `web/player.js` plays them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ranwm.reporting.figures import DASHES, SOLID, colour
from ranwm.reporting.new_files import new_file, require_suffix, reserved
from ranwm.reporting.page import SUFFIXES, page_of
from ranwm.reporting.report import Table


@dataclass(frozen=True)
class Line:
    """
    Attributes:
        values: Of the step that ends at each time.
        forecasts: Made before each step: its mean, low and high for the steps from that one on.
        lane: The values at the bottom and top of a strip that the line has to itself.
    """

    name: str
    colour: str
    values: list[float | None]
    dash: Sequence[float] = SOLID
    forecasts: list[dict[str, list[float]] | None] | None = None
    lane: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    lines: list[Line]
    note: str = ""
    target: float | None = None  # the axis then starts near the lines, and not at zero


@dataclass(frozen=True)
class Run:
    """One controller's episode. `map` is for the painter, and `charts` has a list a place.

    `label` names its line in the scene's charts.
    """

    name: str
    map: dict[str, Any]
    charts: list[list[Chart]] = field(default_factory=list)
    label: str = ""


@dataclass(frozen=True)
class Summary:
    verdict: str
    warnings: list[str]
    tables: list[Table]


@dataclass(frozen=True)
class Scene:
    """
    Attributes:
        places: What the charts can be of, such as the whole network or one cell.
        charts: For each place, those that compare the runs.
        ground: What the painter needs that is the same for every run.
        key: The symbol, colour and meaning of each thing on a map.
        clock: How a time is written, with {} for the number.
    """

    name: str
    seed: int
    summary: Summary
    places: list[str]
    charts: list[list[Chart]]
    runs: list[Run]
    ground: dict[str, Any]
    key: list[tuple[str, str, str]]
    step_s: float = 1
    clock: str = "{} s"
    time_label: str = "time, s"


def player_page(
    title: str,
    gist: str,
    scenes: list[Scene],
    terms: Sequence[tuple[str, str]],
    painter: Traversable,
    side_by_side: bool = False,
    evidence: Summary | None = None,
) -> bytes:
    """
    Args:
        gist: What a newcomer must know to read the verdict.
        painter: A script that defines `paintMap`, and may define `placeAt`.
        side_by_side: Show every run's map at once, and not the chosen run's.
        evidence: The result of more episodes than the page plays.
    """
    data = {"gist": gist, "scenes": scenes, "terms": terms, "evidence": evidence}
    shown = msgspec.to_builtins(data | {"side_by_side": side_by_side})
    return page_of("player", title, shown, painter)


def saved(out: Path, record: Callable[[], bytes]) -> dict[str, Any]:
    """Reserve `out`, and only then record the page that goes there. Returns a verb's result."""
    require_suffix("--out", out, SUFFIXES)
    with reserved(out):
        page = record()
        with new_file(out) as file:
            file.write(page)
    return {"page": str(out), "bytes": len(page)}


def show(result: dict[str, Any]) -> None:
    print(f"Open {result['page']} ({result['bytes'] / 1e6:.1f} MB) in a browser.")


def compared(values: Mapping[str, np.ndarray], digits: int | None = None) -> list[Line]:
    """A line for each run, with the colour and dashes that it has in every such chart."""
    return [
        Line(name, colour(index), rounded(own, digits), DASHES[index % len(DASHES)])
        for index, (name, own) in enumerate(values.items())
    ]


def decimals_for(values: np.ndarray) -> int:
    """Two, or as many more as keep a line of small values from turning into stairs."""
    largest = np.abs(values).max(initial=0, where=np.isfinite(values))
    return int(np.clip(2 - np.floor(np.log10(largest)), 2, 6)) if largest else 2


def rounded_m(positions_m: Any, across_m: float) -> list[Any]:
    """To a thousandth of `across_m` or finer, which is less than a pixel of a map so wide."""
    return rounded(positions_m, max(0, int(np.ceil(3 - np.log10(across_m)))))


def rounded(values: Any, digits: int | None = None) -> list[Any]:
    """Nested lists that are short as JSON, with None for whatever is not finite."""
    array = np.asarray(values, float)
    array = np.round(array, decimals_for(array) if digits is None else digits)
    if not np.isfinite(array).all():
        return np.ma.masked_invalid(array).tolist()
    return (array.astype(int) if (array % 1 == 0).all() else array).tolist()
