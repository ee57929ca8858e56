"""The result of `evaluate` as tables in the terminal."""

from typing import Any

from ranwm.ran.reports.comparison import Rows, slices_with, target_tables
from ranwm.ran.reports.evaluation import verdict_of
from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import caption
from ranwm.reporting.terminal import interval, number, print_table

METRICS = {"on_time": "on time", "mbit_per_s": "Mbit/s a user"}


def print_evaluation(result: dict[str, Any]) -> None:
    scenarios = [*result.get("scenarios", {}).values()]
    for part in [*scenarios, result]:
        name, rows = part["scenario"], part["controllers"]
        _print_costs(caption(name, result), rows)
        if any(row["mbit_per_s"] for row in rows.values()):
            _print_slices(f"{name}: slices", rows)
        for table in [] if scenarios and part is result else target_tables(name, rows):
            table.show()
    if result["hidden"]:
        print(f"Hidden from controllers: {', '.join(result['hidden'])}")
    for sentence in result["hopeless"]:
        print(f"Note: {sentence}")
    print(verdict_of(result))


def rate(value: float | None) -> str:
    """With as many decimals as tell it from 1, for a share such as 0.99987."""
    decimals = 3
    while value is not None and decimals < 7 and 0 < 1 - value < 10 ** (1 - decimals):
        decimals += 1
    return number(value, f".{decimals}f")


def _ends(ends: list[float] | None) -> str:
    return " to ".join(map(rate, ends)) if ends else "-"


def _print_costs(title: str, rows: Rows) -> None:
    names, slices = labels(rows), slices_with(rows, "on_time")
    print_table(
        title,
        ["controller", "cost", "gain", "95% interval"]
        + [f"{own}\non time" for own in slices]
        + ["decision\nms"],
        [
            [
                names[name],
                number(row["cost"]),
                number(row["gain"], "+.1%"),
                interval(row["gain_ci95"]),
                *(rate(row["on_time"][own]) for own in slices),
                number(row["decision_ms"], ".1f"),
            ]
            for name, row in rows.items()
        ],
        footnotes(rows),
    )


def _print_slices(title: str, rows: Rows) -> None:
    names, latency = labels(rows), "Latency in ms\np50 / p95 / p99 / p99.9"
    print_table(
        title,
        ["slice", "controller", "Mbit/s\na cell", "on time,\n95% interval", latency],
        [
            [
                own,
                names[name],
                number(row["mbit_per_s"][own]),
                _ends(row["on_time_ci95"][own]),
                " / ".join(number(ms, ".1f") for ms in row["latency_ms"][own].values()),
            ]
            for own in next(iter(rows.values()))["mbit_per_s"]
            for name, row in rows.items()
        ],
    )
