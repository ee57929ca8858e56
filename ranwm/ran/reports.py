"""The reports of `evaluate` and `validate`."""

from typing import Any

from ranwm.ran.comparison import Rows, cost_table, has_any, verdict
from ranwm.ran.glossary import TERMS
from ranwm.reporting.figures import (
    Axis,
    Estimate,
    Figure,
    Series,
    by_category,
    lines,
    log_axis,
    with_diagonal,
)
from ranwm.reporting.forecast_metrics import LEVELS
from ranwm.reporting.marks import footnotes, labels, short_names
from ranwm.reporting.report import Report, Table, counted, one_to_a_row, paired_episodes
from ranwm.reporting.statistics import mean_interval
from ranwm.reporting.terminal import number

# The percentiles that `latency_curve_ms` lists.
CURVE_PERCENTS = (
    *range(2, 100, 2),
    *(
        round(100 - digit / 10**power, 4)
        for power in range(1, 5)
        for digit in (10, 7, 5, 3, 2, 1.5)
    ),
    99.999,
)
LATENCY_NOTE = "A dropped job counts at the age when it was dropped."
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
    about = f"{result['scenario']}: {paired_episodes(result)}"
    with_intervals = ", with 95% intervals" * (result["episodes"] > 1)
    slices = [own for own in rows[first]["on_time"] if has_any(rows, "on_time", own)]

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
    on_time = {
        names[name]: {own: Estimate(row["on_time"][own]) for own in slices}
        for name, row in rows.items()
    }
    saved, paid = Axis("cost saved", percent=True), Axis("cost of an episode", from_zero=True)
    figures = [
        by_category(f"Gain over {names[first]}{with_intervals}", "scenario", saved, gains),
        by_category(f"Cost{with_intervals}", "scenario", paid, costs),
        by_category("Jobs on time", "slice", Axis("share of jobs", True), on_time, "points"),
        *(f for own in slices for f in _latency(rows, own, result["deadlines_ms"][own])),
    ]
    tables = [
        *(cost_table(f"{key}: {paired_episodes(result)}", part) for key, part in parts.items()),
        *([_latency_table(about, rows, slices)] if slices else []),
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
        footnotes(rows),
        verdict(rows, f"Over {counted(result['episodes'], 'paired episode')}"),
        terms_with(result["descriptions"]),
        one_to_a_row(("scenario", "controller"), by_scenario),
    )


def terms_with(descriptions: dict[str, str]) -> list[tuple[str, str]]:
    """What each controller is, and then what our words mean."""
    named = [(short, descriptions[name]) for name, short in short_names(descriptions).items()]
    return [*named, *TERMS.items()]


def _latency(rows: Rows, slice_name: str, deadlines_ms: list[float]) -> list[Figure]:
    """The whole distribution, and then its tail."""
    names, within, beyond = labels(rows), {}, {}
    for name, row in rows.items():
        curve = zip(row["latency_curve_ms"][slice_name], CURVE_PERCENTS, strict=True)
        known = [(ms, percent / 100) for ms, percent in curve if ms is not None]
        within[names[name]] = [ms for ms, _ in known], [share for _, share in known]
        # Jobs are dropped at one age, and the sheer fall there would squeeze the rest.
        known = known[: 2 + sum(ms < known[-1][0] / 1.02 for ms, _ in known)]
        beyond[names[name]] = [ms for ms, _ in known], [1 - share for _, share in known]
    x = log_axis("latency, ms", [*deadlines_ms, *(ms for own, _ in within.values() for ms in own)])
    cumulative = Axis("cumulative share of jobs", percent=True, range=(0, 1.02))
    tail_shares = [1, *(share for _, own in beyond.values() for share in own)]
    tail = log_axis("share of slower jobs", tail_shares, percent=True)
    return [
        Figure(title, x, y, lines(curves), [LATENCY_NOTE]).with_series(
            *(Series(f"deadline, {ms:,g} ms", [ms, ms], y.range or ()) for ms in deadlines_ms)
        )
        for title, y, curves in (
            (f"Latency of {slice_name} jobs", cumulative, within),
            (f"The slowest {slice_name} jobs", tail, beyond),
        )
    ]


def _latency_table(about: str, rows: Rows, slices: list[str]) -> Table:
    names = labels(rows)
    percentiles = next(iter(rows.values()))["latency_ms"][slices[0]]
    header = ["slice", "controller", *(key.replace("p999", "p99.9") for key in percentiles)]
    cells = [
        [own, names[name], *(number(ms, ",.2f") for ms in row["latency_ms"][own].values())]
        for own in slices
        for name, row in rows.items()
    ]
    notes = [LATENCY_NOTE, *footnotes(rows)]
    return Table(f"Percentiles of latency in ms, on {about}", header, cells, notes, named_columns=2)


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
