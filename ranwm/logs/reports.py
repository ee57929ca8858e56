"""The tables and figures of these verbs."""

from typing import Any

from ranwm.reporting.figures import Figure, line_chart
from ranwm.reporting.page import colour
from ranwm.reporting.terminal import number, print_table

SCORES = {
    "rmse": "RMSE",
    "persistence_rmse": "persistence's",
    "mae": "MAE",
    "persistence_mae": "persistence's",
}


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


def of_whatif(result: dict[str, Any]) -> list[Figure]:
    figures = []
    for name, history in result["history"].items():
        forecasts = {"as set": result["targets"][name], "unchanged": result["if_unchanged"][name]}
        ahead = range(len(forecasts["as set"]["mean"]) + 1)
        curves = {k: (ahead, [history[-1], *own["mean"]]) for k, own in forecasts.items()}
        curves["logged"] = (range(1 - len(history), 1), history)
        axes = (f"rows after the last, {result['step_s']:.3g} s apart", name)
        figure = line_chart(f"{name}, with 90% intervals", axes, curves, "lines+markers")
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
