"""The tables and figures of these verbs."""

import math
from typing import Any

from ranwm.reporting.figures import Axis, Figure, Series, lines, whole_axis
from ranwm.reporting.report import Report, Table, counted, one_to_a_row
from ranwm.reporting.terminal import number, print_table

SCORES = {
    "rmse": "RMSE",
    "persistence_rmse": "persistence's",
    "mae": "MAE",
    "persistence_mae": "persistence's",
}
CAUTION = "A log cannot be forked: an effect is only as sound as the variation in its controls."
BLIND = ("persistence", "trend")  # the forecasters that ignore the controls
FORECASTS = {"targets": "as set", "if_unchanged": "unchanged"}
TERMS = [
    ("as set", "The forecast under the controls that were set, and those that move with them."),
    ("unchanged", "The forecast if the controls keep the values of the log's last row."),
    ("effect", "The forecast as set, less the mean if unchanged."),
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
        [
            name,
            str(row + 1),
            *(_cell(result[key][name], row) for key in FORECASTS),
            as_text(_effect(result, name, row)[0], "+"),
        ]
        for name, own in result["targets"].items()
        for row in range(len(own["mean"]))
    ]
    header = ["target", "rows\nahead", *FORECASTS.values(), "effect"]
    method = (
        f"Rows are {result['step_s']:.3g} s apart. In brackets: 90% intervals of one row's value."
    )
    return Report(
        title,
        f"{title}.",
        [_figure(result, name) for name in result["history"]],
        [_controls_table(result), Table(title, header, cells, [method, *cautions(result)])],
        cautions(result),
        "\n".join(_sentence(result, name) for name in result["targets"]),
        TERMS,
        one_to_a_row(("forecast", "target"), {v: result[k] for k, v in FORECASTS.items()}),
    )


def _sentence(result: dict[str, Any], target: str) -> str:
    """At the last row, or where the effect is largest if the controls differ from row to row."""
    own = result["targets"][target]
    effects = [_effect(result, target, row) for row in range(len(own["mean"]))]
    row = len(effects) - 1
    if any(len({*values}) > 1 for values in result["controls"].values()):
        row = max(range(len(effects)), key=lambda row: abs(effects[row][0]))
    (mean, low, high), (effect, least, most) = _ends(own, row), effects[row]
    start = f"{counted(row + 1, 'row')} ahead, {target} is forecast at {as_text(mean)}"
    if not _moved(result) or result["forecasters"][target] in BLIND:
        return f"{start} (90% interval {as_text(low)} to {as_text(high)})."
    unchanged = result["if_unchanged"][target]["mean"][row]
    doubt = ", so one row may not show it" * (least <= 0 <= most)
    interval = f"90% interval {as_text(least, '+')} to {as_text(most, '+')}{doubt}"
    against = f"against {as_text(unchanged)} if unchanged"
    return f"{start}, {against}: an effect of {as_text(effect, '+')} ({interval})."


def _controls_table(result: dict[str, Any]) -> Table:
    roles = dict.fromkeys(_moved(result), "moves with those set") | dict.fromkeys(
        result["set"], "set"
    )
    cells = [
        [name, roles.get(name, "kept"), as_text(result["last_controls"][name]), _schedule(values)]
        for name, values in result["controls"].items()
    ]
    header = ["control", "", "now", "ahead"]
    return Table(f"The controls after run {result['run']}", header, cells, named_columns=2)


def cautions(result: dict[str, Any]) -> list[str]:
    blind = [
        f"Nothing forecast {name} better than {forecaster}, which ignores the controls."
        for name, forecaster in result["forecasters"].items()
        if forecaster in BLIND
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


def _ends(forecast: dict[str, list[float]], row: int) -> list[float]:
    return [forecast[key][row] for key in ("mean", "low", "high")]


def _effect(result: dict[str, Any], target: str, row: int) -> list[float]:
    """With no more decimals than the forecasts are written with."""
    ends, unchanged = (
        _ends(result["targets"][target], row),
        result["if_unchanged"][target]["mean"][row],
    )
    decimals = 3 - math.floor(math.log10(max(map(abs, [*ends, unchanged])) or 1))
    return [round(end - unchanged, max(decimals, 0)) + 0 for end in ends]


def _cell(forecast: dict[str, list[float]], row: int) -> str:
    return "{} ({} to {})".format(*map(as_text, _ends(forecast, row)))


def _moved(result: dict[str, Any]) -> list[str]:
    return [k for k, own in result["controls"].items() if {*own} != {result["last_controls"][k]}]


def _schedule(values: list[Any]) -> str:
    return ", ".join(map(as_text, values if len({*values}) > 1 else values[:1]))


def title_of(result: dict[str, Any]) -> str:
    last, ahead = result["last_controls"], result["controls"]
    moves = {k: f"{k} from {as_text(last[k])} to {_schedule(ahead[k])}" for k in _moved(result)}
    asked = " and ".join(words for name, words in moves.items() if name in result["set"])
    tied = " and ".join(words for name, words in moves.items() if name not in result["set"])
    changes = (asked or "the controls unchanged") + f", which moves {tied}" * bool(tied)
    return f"After run {result['run']}, with {changes}"


def as_text(value: str | float, sign: str = "") -> str:
    if isinstance(value, str):
        return value
    return format(value, sign + (",.4g" if abs(value) < 1e3 else ",.0f"))
