"""The figures of each report, from a command's result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ranwm.latency import CURVE_PERCENTS
from ranwm.player.page import colour
from ranwm.scores import LEVELS

Figure = dict[str, Any]
PERCENT = {"tickformat": ".0%"}
DASHES = ("solid", "dash", "dot", "dashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def of_evaluation(result: dict[str, Any]) -> list[Figure]:
    rows = result["controllers"]
    first, *others = rows
    parts = result.get("scenarios", {}) | {
        "pooled" if "scenarios" in result else result["scenario"]: result
    }
    slices = list(rows[first]["on_time"])
    gains = {
        name: {
            key: (p["controllers"][name]["gain"], p["controllers"][name]["gain_ci95"])
            for key, p in parts.items()
        }
        for name in rows
    }
    on_time = {name: {s: (row["on_time"][s], None) for s in slices} for name, row in rows.items()}
    return [
        _bars(
            f"Gain over {first}, with 95% intervals",
            "scenario",
            "cost saved",
            gains,
            PERCENT,
            skip=int(bool(others)),
        ),
        _bars("Jobs on time", "slice", "share of jobs", on_time, PERCENT),
        *(
            _curves(
                f"Latency of {own} jobs",
                ("latency, ms (dropped jobs at the age they were dropped)", "share of jobs"),
                {
                    name: (row["latency_curve_ms"][own], [p / 100 for p in CURVE_PERCENTS])
                    for name, row in rows.items()
                },
            )
            | {"x_axis": {"type": "log"}, "y_axis": PERCENT}
            for own in slices
        ),
    ]


def of_validation(result: dict[str, Any]) -> list[Figure]:
    rows = result["controllers"]
    plans = _curves(
        "Predicted against true plan cost",
        ("true cost, less the state's mean", "predicted cost, less the state's mean"),
        {
            name: (row["plan_costs"]["true"], row["plan_costs"]["predicted"])
            for name, row in rows.items()
        },
        "markers",
    )
    probabilistic = {name: row for name, row in rows.items() if row["groups"]}
    calibration = _curves(
        "Calibration",
        ("level of the central interval", "share of values inside it"),
        {name: (LEVELS, row["calibration"]) for name, row in probabilistic.items()},
        "lines+markers",
    )
    skills = {
        name: {group: (scored["crps_skill"], None) for group, scored in row["groups"].items()}
        for name, row in probabilistic.items()
    }
    return [
        _with_diagonal(plans),
        _with_diagonal(calibration) | {"x_axis": PERCENT, "y_axis": PERCENT},
        _bars("Forecast skill", "fields", "CRPS saved over persistence", skills, PERCENT),
    ]


def of_sweep(result: dict[str, Any]) -> list[Figure]:
    """The first key runs along each figure, and the others split a controller's curve."""
    along, *others = result["keys"]
    curves = defaultdict(list)
    for row in result["rows"]:
        curves[", ".join([row["controller"], *(f"{k}={row[k]}" for k in others)])].append(row)
    is_number = all(type(row[along]) in (int, float) for row in result["rows"])
    for rows in curves.values() if is_number else ():
        rows.sort(key=lambda row: row[along])

    def figure(title: str, key: str, unit: str, y_axis: Mapping[str, str]) -> Figure:
        lines = {
            name: (
                [r[along] if is_number else str(r[along]) for r in rows],
                [r.get(key) for r in rows],
            )
            for name, rows in curves.items()
        }
        drawn = _curves(title, (along, unit), lines, "lines+markers")
        for trace, rows in zip(drawn["traces"], curves.values(), strict=True):
            if rows[0].get(f"{key}_high") is not None:
                trace["error_y"] = {
                    "array": [(r[f"{key}_high"] or 0) - (r[key] or 0) for r in rows]
                }
        return drawn | {"x_axis": {"type": "linear" if is_number else "category"}, "y_axis": y_axis}

    rates = dict.fromkeys(k for row in result["rows"] for k in row if k.startswith("on_time."))
    first = result["rows"][0]["controller"]
    return [
        figure("Cost, with 95% intervals", "cost", "cost of an episode", {"rangemode": "tozero"}),
        figure(f"Gain over {first}, with 95% intervals", "gain", "cost saved", PERCENT),
        *(figure(f"{key[8:]} jobs on time", key, "share of jobs", PERCENT) for key in rates),
    ]


def of_whatif(result: dict[str, Any]) -> list[Figure]:
    figures = []
    for name, history in result["history"].items():
        forecasts = {"as set": result["targets"][name], "unchanged": result["if_unchanged"][name]}
        ahead = range(len(forecasts["as set"]["mean"]) + 1)
        curves = {k: (ahead, [history[-1], *own["mean"]]) for k, own in forecasts.items()}
        curves["logged"] = (range(1 - len(history), 1), history)
        axes = (f"rows after the last, {result['step_s']:.3g} s apart", name)
        figure = _curves(f"{name}, with 90% intervals", axes, curves, "lines+markers")
        bands = [
            {
                "name": "",
                "showlegend": False,
                "x": [*ahead, *ahead[::-1]],
                "y": [history[-1], *own["low"], *own["high"][::-1], history[-1]],
                "mode": "none",
                "fill": "toself",
                "fillcolor": colour(index) + "30",
                "hoverinfo": "skip",
            }
            for index, own in enumerate(forecasts.values())
        ]
        figures.append(figure | {"traces": bands + figure["traces"], "x_axis": {"dtick": 1}})
    return figures


def of_adhoc_evaluation(result: dict[str, Any]) -> list[Figure]:
    by_category = len(result["scenarios"]) > 6
    groups = result["categories"] | {"all": result["mean"]} if by_category else result["scenarios"]
    metrics = {
        "served_rounds": ("Service", "served rounds per node"),
        "connectivity": ("Connectivity", "share of living node-rounds served"),
        "first_death": ("First death", "rounds"),
        "changes": ("Changes of role", "per living node-round"),
    }
    return [
        _bars(
            f"{title}, with 95% intervals",
            "category" if by_category else "scenario",
            unit,
            {
                policy: {
                    name: (rows[policy][key], rows[policy]["ci95"][key])
                    for name, rows in groups.items()
                }
                for policy in result["mean"]
            },
        )
        for key, (title, unit) in metrics.items()
    ]


def of_adhoc_validation(result: dict[str, Any], quantities: Mapping[str, str]) -> list[Figure]:
    figures = [
        _curves(
            f"Error in {label.split(',')[0]} at {nodes} nodes",
            ("rounds ahead", label),
            {name: ([*map(int, row[key])], [*row[key].values()]) for name, row in rows.items()},
            "lines+markers",
        )
        for nodes, rows in result["nodes"].items()
        for key, label in quantities.items()
    ]
    returns = {
        f"{name}, {nodes} nodes": (row["return"]["each_real"], row["return"]["each_imagined"])
        for nodes, rows in result["nodes"].items()
        for name, row in rows.items()
        if "return" in row
    }
    axes = ("real reward per node-round", "imagined reward per node-round")
    return [
        _with_diagonal(_curves("Imagined against real return", axes, returns, "markers")),
        *figures,
    ]


def _bars(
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


def _curves(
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


def _with_diagonal(figure: Figure) -> Figure:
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
