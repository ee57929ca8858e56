"""The figures of each report, from a command's result."""

from collections.abc import Mapping, Sequence
from typing import Any

from ranwm.reporting.page import colour

Figure = dict[str, Any]
PERCENT = {"tickformat": ".0%"}
DASHES = ("solid", "dash", "dot", "dashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def bar_chart(
    title: str,
    x: str,
    y: str,
    groups: Mapping[str, Mapping[str, tuple[float | None, list[float] | None]]],
    y_axis: Mapping[str, str] | None = None,
    skip: int = 0,
) -> Figure:
    """Each bar is a value and its interval. Skipped groups keep their colours unused."""
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": list(bars),
            "y": [value for value, _ in bars.values()],
            "error_y": {
                "array": [ends and (ends[1] - ends[0]) / 2 for _, ends in bars.values()],
                "visible": any(ends for _, ends in bars.values()),
            },
            "marker": {"color": colour(index)},
        }
        for index, (name, bars) in enumerate(groups.items())
    ]
    axes = {"x": x, "y": y, "x_axis": {"type": "category"}, "y_axis": y_axis}
    return {"title": title, "traces": traces[skip:], **axes}


def line_chart(
    title: str,
    axes: tuple[str, str],
    curves: Mapping[str, tuple[Sequence[Any], Sequence[Any]]],
    mode: str = "lines",
) -> Figure:
    traces = [
        {
            "name": name,
            "x": list(x),
            "y": list(y),
            "mode": mode,
            "line": {"color": colour(index), "dash": DASHES[index % 4]},
            "marker": {
                "color": colour(index),
                "symbol": SYMBOLS[index % 4],
                "size": 5,
                "opacity": 0.7,
            },
        }
        for index, (name, (x, y)) in enumerate(curves.items())
    ]
    return {"title": title, "x": axes[0], "y": axes[1], "traces": traces}


def with_diagonal(figure: Figure) -> Figure:
    xs = [x for trace in figure["traces"] for x in trace["x"]] or [0, 1]
    ends = [min(xs), max(xs)]
    ideal = {
        "name": "ideal",
        "x": ends,
        "y": ends,
        "mode": "lines",
        "line": {"color": "#999", "width": 1},
    }
    return figure | {"traces": [*figure["traces"], ideal]}
