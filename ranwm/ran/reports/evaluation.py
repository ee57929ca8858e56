"""The report of `evaluate`."""

from dataclasses import replace
from typing import Any

from ranwm.ran.reports.comparison import cost_table, target_tables, verdict
from ranwm.ran.reports.glossary import terms_with
from ranwm.ran.reports.slices import slice_figures, slice_tables
from ranwm.reporting.figures import (
    Axis,
    Estimate,
    by_category,
)
from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import Report, counted, one_to_a_row, paired_episodes
from ranwm.reporting.statistics import mean_interval


def of_evaluation(result: dict[str, Any]) -> Report:
    rows = result["controllers"]
    names, first = labels(rows), next(iter(rows))
    parts = {name: part["controllers"] for name, part in result.get("scenarios", {}).items()}
    pooled = "pooled" if "pooled" not in parts else result["scenario"]
    parts[pooled if parts else result["scenario"]] = rows
    episodes = paired_episodes(result) + ", in ns-3" * (result.get("network") == "ns3")
    about = f"{result['scenario']}: {episodes}"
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
    tables = [cost_table(f"{key}: {episodes}", part) for key, part in parts.items()]
    tables += [t for key, part in parts.items() for t in target_tables(f"{key}: {episodes}", part)]
    # Scenarios with other slices or timing have no pooled figures for a slice.
    for part in [result] if rows[first]["on_time"] else result["scenarios"].values():
        own, warnings = f"{part['scenario']}: {episodes}", footnotes(part["controllers"]) + hopeless
        tables += slice_tables(own, part["controllers"])
        figures += [
            replace(
                figure,
                title=figure.title + f", on {part['scenario']}" * (part is not result),
                about=f"{own}.",
                notes=figure.notes + warnings,
            )
            for figure in slice_figures(part)
        ]
    by_scenario = {
        part["scenario"]: part["controllers"]
        for part in [*result.get("scenarios", {}).values(), result]
    }
    return Report(
        f"Controllers on {result['scenario']}",
        f"{about}.",
        figures,
        tables,
        footnotes(rows) + hopeless,
        verdict(rows, f"Over {counted(result['episodes'], 'paired episode')}"),
        terms_with(result["descriptions"]),
        one_to_a_row(("scenario", "controller"), by_scenario),
    )
