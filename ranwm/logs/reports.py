"""The tables and figures of these verbs."""

from typing import Any

from ranwm.reporting.figures import Axis, Figure, Series, lines, whole_axis
from ranwm.reporting.report import Report, Table, one_to_a_row
from ranwm.reporting.terminal import number, print_table

SCORES = {
    "rmse": "RMSE",
    "persistence_rmse": "persistence's",
    "mae": "MAE",
    "persistence_mae": "persistence's",
}
CAUTION = "A log cannot be forked: an effect is only as sound as the variation in its controls."
FORECASTS = {"targets": "as set", "if_unchanged": "unchanged"}
TERMS = [
    ("as set", "The forecast under the controls in the title."),
    ("unchanged", "The forecast if the controls keep the values of the log's last row."),
    ("90% interval", "Nine in ten true values are expected to fall inside it."),
]


def print_scores(title: str, scores: dict[str, Any]) -> None:
    print_table(
        f"{title}: {scores['windows']:,} windows, 1 to 5 rows ahead",
        ["target", "forecaster", *SCORES.values(), "90% interval\ncovers"],
        [
            [
                name,
                own["forecaster"],
                *(number(own[key], ",.5g") for key in SCORES),
                number(own["coverage90"], ".1%"),
            ]
            for name, own in scores["targets"].items()
        ],
    )
    for name, own in scores["targets"].items():
        if own["handed_over"]:
            print(
                f"In {100 * own['handed_over']:.3g}% of the windows the history is unlike what "
                f"the model learned, so {name} repeats its last value or rise there."
            )


def print_left_out(result: dict[str, Any]) -> None:
    for name, count in result["empty_cells"].items():
        print(f"No window holds the {count:,} rows where {name} is empty or has a new label.")
    for name, own in result["wild_values"].items():
        lines, more = ", ".join(map(str, own["lines"])), own["count"] - len(own["lines"])
        print(
            f"Left out as wild values or counter resets of {name}: line {lines}"
            + (f" and {more:,} more." if more else ".")
        )


def of_whatif(result: dict[str, Any]) -> Report:
    title = title_of(result)
    cells = [
        [name, str(row + 1), *(_cell(result[key][name], row) for key in FORECASTS)]
        for name, own in result["targets"].items()
        for row in range(len(own["mean"]))
    ]
    header = ["target", "rows\nahead", *FORECASTS.values()]
    method = f"Rows are {result['step_s']:.3g} s apart. In brackets: 90% intervals."
    return Report(
        title,
        f"{title}.",
        [_figure(result, name) for name in result["history"]],
        [Table(title, header, cells, [method, *cautions(result)])],
        cautions(result),
        terms=TERMS,
        numbers=one_to_a_row(("forecast", "target"), {v: result[k] for k, v in FORECASTS.items()}),
    )


def cautions(result: dict[str, Any]) -> list[str]:
    blind = [
        f"Nothing forecast {name} better than {forecaster}, which ignores the controls."
        for name, forecaster in result["forecasters"].items()
        if forecaster in ("persistence", "trend")
    ]
    return [*blind, CAUTION]


def _figure(result: dict[str, Any], target: str) -> Figure:
    history = result["history"][target]
    forecasts = {label: result[key][target] for key, label in FORECASTS.items()}
    past, last = list(range(1 - len(history), 1)), history[-1]
    ahead = list(range(len(result["targets"][target]["mean"]) + 1))
    means = lines({k: (ahead, [last, *own["mean"]]) for k, own in forecasts.items()}, "line+points")
    bands = [
        Series(
            f"{mean.name}: 90% interval",
            ahead,
            mean.y,
            "band",
            mean.colour,
            low=[last, *own["low"]],
            high=[last, *own["high"]],
        )
        for mean, own in zip(means, forecasts.values(), strict=True)
    ]
    x = whole_axis(f"rows after the last, {result['step_s']:.3g} s apart", past + ahead)
    logged = Series("logged", past, history, "line+points")
    return Figure(f"{target}, with 90% intervals", x, Axis(target), [*bands, *means, logged])


def _cell(forecast: dict[str, list[float]], row: int) -> str:
    mean, low, high = (as_text(forecast[key][row]) for key in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})"


def title_of(result: dict[str, Any]) -> str:
    changes = [
        f"{name} = {', '.join(map(as_text, values if len({*values}) > 1 else values[:1]))}"
        for name, values in result["controls"].items()
        if {*values} != {result["last_controls"][name]}
    ]
    return f"After run {result['run']}, with {'; '.join(changes) or 'the controls unchanged'}"


def as_text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.4g}" if abs(value) < 1e3 else f"{value:,.0f}"
