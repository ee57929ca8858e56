"""The report of `evaluate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ranwm.ran.reports.comparison import cost_table, target_tables, verdict
from ranwm.ran.reports.glossary import terms_with
from ranwm.ran.reports.slices import slice_figures, slice_tables, target_figures
from ranwm.reporting.figures import (
    Axis,
    Estimate,
    Figure,
    by_category,
)
from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import Report, caption, counted, one_to_a_row
from ranwm.reporting.statistics import mean_interval


def verdict_of(result: Mapping[str, Any]) -> str:
    occasion = f"Over {counted(result['episodes'], 'paired episode')} of {result['scenario']}"
    scenarios = {name: part["controllers"] for name, part in result.get("scenarios", {}).items()}
    return verdict(result["controllers"], occasion, scenarios)


def of_evaluation(result: dict[str, Any]) -> Report:
    rows = result["controllers"]
    names, first = labels(rows), next(iter(rows))
    parts = {name: part["controllers"] for name, part in result.get("scenarios", {}).items()}
    pooled = "pooled" if "pooled" not in parts else result["scenario"]
    parts[pooled if parts else result["scenario"]] = rows
    scenarios = [*result.get("scenarios", {}).values()] or [result]
    with_intervals = ", with 95% intervals" * (result["episodes"] > 1)
    hopeless = result["hopeless"]

    gains = {
        names[name]: {
            key: Estimate(part[name]["gain"], part[name]["gain_ci95"])
            for key, part in parts.items()
            if name != first
        }
        for name in rows
    }
    costs = {
        names[name]: {
            key: Estimate(part[name]["cost"], mean_interval(part[name]["episode_costs"], low=0))
            for key, part in parts.items()
        }
        for name in rows
    }
    saved, paid = Axis("cost saved", percent=True), Axis("cost of an episode", from_zero=True)
    figures = [
        by_category(f"Gain over {names[first]}{with_intervals}", "scenario", saved, gains),
        by_category(f"Cost{with_intervals}", "scenario", paid, costs),
    ]
    tables = [cost_table(caption(key, result), part) for key, part in parts.items()]

    def of_part(part: dict[str, Any], drawn: list[Figure]) -> list[Figure]:
        return [
            replace(
                figure,
                title=figure.title + f", on {part['scenario']}" * (part is not result),
                about=f"{caption(part['scenario'], result)}.",
                notes=figure.notes + footnotes(part["controllers"]) + hopeless,
            )
            for figure in drawn
        ]

    for part in scenarios:  # never pooled, since each has targets of its own
        tables += target_tables(caption(part["scenario"], result), part["controllers"])
        figures += of_part(part, target_figures(part["controllers"]))
    # Scenarios with other slices or timing have no pooled figures for a slice.
    for part in [result] if rows[first]["on_time"] else scenarios:
        tables += slice_tables(caption(part["scenario"], result), part["controllers"])
        figures += of_part(part, slice_figures(part))
    by_scenario = {part["scenario"]: part["controllers"] for part in [*scenarios, result]}
    return Report(
        f"Controllers on {result['scenario']}",
        f"{caption(result['scenario'], result)}.",
        figures,
        tables,
        footnotes(rows) + hopeless,
        verdict_of(result),
        terms_with(result["descriptions"]),
        one_to_a_row(("scenario", "controller"), by_scenario),
    )
