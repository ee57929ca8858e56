"""What the reports of these verbs show."""

from typing import Any

from ranwm.reporting.figures import Figure, line_chart
from ranwm.reporting.page import colour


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
