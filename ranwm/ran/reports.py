"""The reports of `evaluate` and `validate`."""

from dataclasses import replace
from typing import Any

from ranwm.ran.comparison import cost_table, target_tables, verdict
from ranwm.ran.glossary import TERMS
from ranwm.ran.slice_report import slice_figures, slice_tables
from ranwm.reporting.figures import (
    Axis,
    Estimate,
    Figure,
    by_category,
    lines,
    with_diagonal,
)
from ranwm.reporting.forecast_metrics import LEVELS
from ranwm.reporting.marks import footnotes, labels, short_names
from ranwm.reporting.report import Report, Table, counted, one_to_a_row, paired_episodes
from ranwm.reporting.statistics import mean_interval
from ranwm.reporting.terminal import number

VALIDATION_COLUMNS = {
    "rank_correlation": "rank\ncorrelation",
    "regret": "regret",
    "xr_peak_ratio": "XR peak\nratio",
    "ai_peak_ratio": "AI peak\nratio",
    "coverage90": "90%\ncoverage",
    "crps_skill": "CRPS\nskill",
}
VALIDATION_TERMS = {
    "rank correlation": "Spearman's, between the predicted and true costs of plans. 1 is perfect.",
    "regret": "The true cost of the plan that the model picks, less that of the best plan.",
    "peak ratio": "The forecast queue over the true one, where it surges. 1 is perfect.",
    "90% coverage": "The share of true values inside the forecast's central 90% interval.",
    "CRPS skill": "The share of error saved over persistence, which repeats the last value. The "
    "error is the continuous ranked probability score.",
    **{term: TERMS[term] for term in ("cost", "rule, θ", "world model")},
}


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


def terms_with(descriptions: dict[str, str]) -> list[tuple[str, str]]:
    """What each controller is, and then what our words mean."""
    named = [(short, descriptions[name]) for name, short in short_names(descriptions).items()]
    return [*named, *TERMS.items()]


def of_validation(result: dict[str, Any]) -> Report:
    rows, names = result["controllers"], labels(result["controllers"])
    episodes = counted(result["episodes"], "episode")
    about = f"{result['scenario']}: {episodes} from seed {result['seed']}"
    plan_costs = {
        names[name]: (row["plan_costs"]["true"], row["plan_costs"]["predicted"])
        for name, row in rows.items()
    }
    plans = Figure(
        "Predicted against true plan cost",
        Axis("true cost, less the state's mean"),
        Axis("predicted cost, less the state's mean"),
        lines(plan_costs, "points"),
    )
    covered = {
        names[name]: (LEVELS, row["calibration"]) if row["groups"] else ((), ())
        for name, row in rows.items()
    }
    calibration = Figure(
        "Calibration",
        Axis("level of the central interval", percent=True),
        Axis("share of values inside it", percent=True),
        lines(covered, "line+points"),
    )
    skills = {
        names[name]: {group: Estimate(own["crps_skill"]) for group, own in row["groups"].items()}
        for name, row in rows.items()
    }
    skill = Axis("CRPS saved over persistence", percent=True)
    figures = [
        *map(with_diagonal, (plans, calibration)),
        by_category("Forecast skill", "fields", skill, skills),
    ]
    cells = [
        [names[name], *(number(row[key], ".3f") for key in VALIDATION_COLUMNS)]
        for name, row in rows.items()
    ]
    header = ["controller", *VALIDATION_COLUMNS.values()]
    return Report(
        f"World models on {result['scenario']}",
        f"{about}.",
        figures,
        [Table(f"World models on {about}", header, cells, footnotes(rows))],
        footnotes(rows),
        terms=list(VALIDATION_TERMS.items()),
        numbers=one_to_a_row(("scenario", "controller"), {result["scenario"]: rows}),
    )
