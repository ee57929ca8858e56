"""What the reports of these verbs show."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ranwm.latency import CURVE_PERCENTS
from ranwm.reporting.figures import PERCENT, Figure, bar_chart, line_chart, with_diagonal
from ranwm.reporting.forecast_metrics import LEVELS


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
        bar_chart(
            f"Gain over {first}, with 95% intervals",
            "scenario",
            "cost saved",
            gains,
            PERCENT,
            skip=int(bool(others)),
        ),
        bar_chart("Jobs on time", "slice", "share of jobs", on_time, PERCENT),
        *(
            line_chart(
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
    plans = line_chart(
        "Predicted against true plan cost",
        ("true cost, less the state's mean", "predicted cost, less the state's mean"),
        {
            name: (row["plan_costs"]["true"], row["plan_costs"]["predicted"])
            for name, row in rows.items()
        },
        "markers",
    )
    probabilistic = {name: row for name, row in rows.items() if row["groups"]}
    calibration = line_chart(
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
        with_diagonal(plans),
        with_diagonal(calibration) | {"x_axis": PERCENT, "y_axis": PERCENT},
        bar_chart("Forecast skill", "fields", "CRPS saved over persistence", skills, PERCENT),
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
        drawn = line_chart(title, (along, unit), lines, "lines+markers")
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
