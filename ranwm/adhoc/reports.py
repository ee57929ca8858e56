"""What the reports of these verbs show."""

from collections.abc import Mapping
from typing import Any

from ranwm.reporting.figures import Figure, bar_chart, line_chart, with_diagonal


def of_evaluation(result: dict[str, Any]) -> list[Figure]:
    by_category = len(result["scenarios"]) > 6
    groups = result["categories"] | {"all": result["mean"]} if by_category else result["scenarios"]
    metrics = {
        "served_rounds": ("Service", "served rounds per node"),
        "connectivity": ("Connectivity", "share of living node-rounds served"),
        "first_death": ("First death", "rounds"),
        "changes": ("Changes of role", "per living node-round"),
    }
    return [
        bar_chart(
            f"{title}, with 95% intervals",
            "category" if by_category else "scenario",
            unit,
            {
                policy: {
                    name: (rows[policy][key], rows[policy]["ci95"][key])
                    for name, rows in groups.items()
                }
                for policy in result["mean"]
            },
        )
        for key, (title, unit) in metrics.items()
    ]


def of_validation(result: dict[str, Any], quantities: Mapping[str, str]) -> list[Figure]:
    figures = [
        line_chart(
            f"Error in {label.split(',')[0]} at {nodes} nodes",
            ("rounds ahead", label),
            {name: ([*map(int, row[key])], [*row[key].values()]) for name, row in rows.items()},
            "lines+markers",
        )
        for nodes, rows in result["nodes"].items()
        for key, label in quantities.items()
    ]
    returns = {
        f"{name}, {nodes} nodes": (row["return"]["each_real"], row["return"]["each_imagined"])
        for nodes, rows in result["nodes"].items()
        for name, row in rows.items()
        if "return" in row
    }
    axes = ("real reward per node-round", "imagined reward per node-round")
    return [
        with_diagonal(line_chart("Imagined against real return", axes, returns, "markers")),
        *figures,
    ]
