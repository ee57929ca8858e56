"""The report of `validate`."""

from typing import Any

from ranwm.ran.reports.glossary import TERMS
from ranwm.reporting.figures import (
    Axis,
    Estimate,
    Figure,
    by_category,
    lines,
    with_diagonal,
)
from ranwm.reporting.forecast_metrics import LEVELS
from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import Report, Table, counted, one_to_a_row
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
