"""The reports of `adhoc evaluate` and `adhoc validate`."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from ranwm.adhoc.glossary import TERMS, terms_with
from ranwm.reporting.figures import (
    DASHED,
    Axis,
    Estimate,
    Figure,
    Series,
    by_category,
    estimated,
    lines,
    styled,
    whole_axis,
    with_diagonal,
)
from ranwm.reporting.marks import footnotes, labels, short_names
from ranwm.reporting.report import (
    Report,
    Table,
    caption,
    counted,
    lead_words,
    one_to_a_row,
    with_changes,
    with_interval,
)
from ranwm.reporting.statistics import linearised_ratio, mean_interval
from ranwm.reporting.terminal import number
lazy from ransim_fast.adhoc.classics import CLASSICS

MAX_SCENARIOS_DRAWN = 6  # more are drawn by category
SHARES = ("connectivity", "worst_unserved")
FIGURES = {
    "served_rounds": ("Service", Axis("served rounds per node")),
    "connectivity": ("Connectivity", Axis("share of living node-rounds served", percent=True)),
    "first_death": ("First death", Axis("round")),
    "worst_unserved": ("The worst node", Axis("share of its life unserved", percent=True)),
    "changes": ("Changes of role", Axis("per living node-round")),
}
COLUMNS = {
    "served_rounds": ("served\nrounds", ".0f"),
    "over_best_classic": ("÷ best\nclassic", ".2f"),
    "over_greedy": ("÷ greedy", ".2f"),
    "over_bound": ("÷ bound", ".2f"),
    "connectivity": ("connectivity", ".3f"),
    "worst_unserved": ("worst\nunserved", ".2f"),
    "longest_outage": ("longest\noutage", ".0f"),
    "first_death": ("first\ndeath", ".0f"),
    "half_dead": ("half\ndead", ".0f"),
}
CURVES = {
    "served_rounds": ("Lifetime against coverage", Axis("served rounds per node")),
    "first_death": ("First death against coverage", Axis("round")),
}
CUT_OFF = "a lower bound, since the cap on rounds came before that death"
QUANTITIES = {
    "position_m": "position, m",
    "energy_mj": "energy, mJ",
    "links": "wrong links ÷ links",
    "served": "service, share wrong",
    "death_rounds": "time of death, rounds",
    "saving": "next saving, units²",
}
# By policy, its metrics.
Rows = Mapping[str, Mapping[str, Any]]


def of_evaluation(result: dict[str, Any]) -> Report:
    scenarios, mean = result["scenarios"], result["mean"]
    names, are_many = labels(mean), len(scenarios) > MAX_SCENARIOS_DRAWN
    groups = result["categories"] | {"all": mean} if are_many else scenarios
    where = scenarios_in(result)
    figures = []
    for key, (title, y) in FIGURES.items():
        estimates = {
            names[policy]: {name: _estimate(rows[policy], key) for name, rows in groups.items()}
            for policy in mean
        }
        found = [own for by_group in estimates.values() for own in by_group.values()]
        title += ", with 95% intervals" * any(own.interval for own in found)
        figure = by_category(title, "category" if are_many else "scenario", y, estimates)
        if any(own.is_lower_bound for own in found):
            figure.notes.append(f"At least: {CUT_OFF}.")
        figures.append(figure)
    tabled = {f"Mean of all {len(scenarios)} scenarios": mean} if len(scenarios) > 1 else {}
    tables = [
        policy_table(caption(name, result), own) for name, own in (tabled | scenarios).items()
    ]
    about, points = caption(where, result), defaultdict[str, dict[str, Any]](dict)
    if result.get("curve"):
        figures[1:1] = [_against_coverage(result, key) for key in CURVES]
        tables.insert(1, _curve_table(f"Lifetime against coverage, on {about}", result))
        for name, rows in result["curve"].items():
            for row in rows:
                points[f"curve at {row['asked']:g}"][name] = row
    where = with_changes(where, result.get("changed", {}))
    return Report(
        f"Cluster-head policies on {where}",
        f"{about}.",
        figures,
        tables,
        footnotes(mean),
        verdict(mean, f"Over {counted(result['episodes'], 'paired episode')}"),
        terms_with(mean),
        one_to_a_row(("scenario", "policy"), scenarios | points),
    )


def scenarios_in(result: dict[str, Any]) -> str:
    names = result["scenarios"]
    return counted(len(names), "scenario") if len(names) > MAX_SCENARIOS_DRAWN else ", ".join(names)


def _curve(result: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """A policy's points, with that of the coverage which the other figures show."""
    own = result["mean"][name] | {"asked": result["asked_connectivity"]}
    if name not in result["curve"]:
        return [own | {"asked": None}]
    points = {row["asked"]: row for row in [own, *result["curve"][name]] if row["asked"]}
    return [points[asked] for asked in sorted(points)]


def _curve_table(title: str, result: dict[str, Any]) -> Table:
    rows = [
        ([label, number(row["asked"], "g")], row)
        for name, label in labels(result["mean"]).items()
        for row in _curve(result, name)
    ]
    keys = ["connectivity", *CURVES, "half_dead", "worst_unserved"]
    return _table(title, ["policy", "asked"], keys, rows, footnotes(result["mean"]))


def _against_coverage(result: dict[str, Any], key: str) -> Figure:
    """A line for each policy that can be asked for a coverage, and a point for each other."""
    series, notes = [], []
    for index, (name, label) in enumerate(labels(result["mean"]).items()):
        rows = _curve(result, name)
        estimates = [_estimate(row, key) for row in rows]
        x = [row["connectivity"] for row in rows]
        series.append(
            styled(estimated(label, x, estimates, "line+points" if rows[1:] else "points"), index)
        )
        if any(own.is_lower_bound for own in estimates):
            notes.append(f"{label}: {CUT_OFF}.")
    if key == "served_rounds" and result["bounds"].keys() == result["scenarios"].keys():
        most = sum(result["bounds"].values()) / len(result["bounds"])
        ends = [min(x for own in series for x in own.x if x is not None), 1]
        series.append(Series("bound", ends, [most, most], colour="grey", dash=DASHED))
    title, y = CURVES[key]
    return Figure(title, Axis("connectivity", percent=True), y, series, notes)


def verdict(rows: Rows, occasion: str) -> str:
    """Who served longest. Leaving nodes unserved saves energy, so connectivity is said too."""
    names = labels(rows)
    best, *others = sorted(rows, key=lambda name: -rows[name]["served_rounds"])
    classics = [name for name in (best, *others) if name in CLASSICS]
    roles = (
        dict.fromkeys(others[:1], "the next best")
        | dict.fromkeys(classics[:1], "the best classic")
        | {"greedy": "the central reference"}
    )

    def service(name: str) -> str:
        row = rows[name]
        return (
            f"{row['served_rounds']:,.0f} rounds a node at {row['connectivity']:.1%} connectivity"
        )

    def lead(rival: str) -> str:
        ours, theirs = (
            np.array(rows[name].get("episode_served_rounds", [rows[name]["served_rounds"]]))
            for name in (best, rival)
        )
        who = f"{roles[rival]}, {names[rival]}, with {service(rival)}"
        if ours.sum() == theirs.sum():
            return f"It tied with {who}."
        leads = linearised_ratio(ours, theirs) - 1
        return f"It served {lead_words(leads.mean(), mean_interval(leads))} more than {who}."

    role = f", {roles[best]}," if best == "greedy" else ""
    words = [f"{occasion}, {names[best]}{role} served{' most:' * bool(others)} {service(best)}."]
    words += [lead(name) for name in others if name in roles and rows[name]["served_rounds"]]
    if others and rows[best].get("half_dead_cut_off"):
        words.append("The cap on rounds came before half had died, which favours full coverage.")
    return " ".join(words)


def policy_table(title: str, rows: Rows) -> Table:
    keys = [key for key in COLUMNS if key in next(iter(rows.values()))]
    named = [([label], rows[name]) for name, label in labels(rows).items()]
    return _table(title, ["policy"], keys, named, ratio_notes(keys) + footnotes(rows))


def ratio_notes(keys: Container[str]) -> list[str]:
    return [f"Classic: {TERMS['classic']}"] * ("over_best_classic" in keys)


def _table(
    title: str, header: list[str], keys: list[str], rows: list[Any], notes: list[str]
) -> Table:
    """Each of `rows` is its cells under `header`, and its metrics."""
    estimates = [{key: _estimate(row, key) for key in keys} for _, row in rows]
    cells = [
        named
        + [
            ">" * own.is_lower_bound + with_interval(own.value, own.interval, COLUMNS[key][1])
            for key, own in by_key.items()
        ]
        for (named, _), by_key in zip(rows, estimates, strict=True)
    ]
    found = [own for by_key in estimates for own in by_key.values()]
    method = [
        *["In brackets: 95% intervals."] * any(own.interval for own in found),
        *[f"> is {CUT_OFF}."] * any(own.is_lower_bound for own in found),
    ]
    return Table(title, header + [COLUMNS[key][0] for key in keys], cells, method + notes)


def _estimate(row: Mapping[str, Any], key: str) -> Estimate:
    """No metric is negative, and no share above one, so no interval is either."""
    if row.get(f"{key}_cut_off"):
        return Estimate(row[key], is_lower_bound=True)
    ends = row.get("ci95", {}).get(key)
    most = 1 if key in SHARES else float("inf")
    return Estimate(row[key], ends and [min(max(end, 0), most) for end in ends])


def of_validation(result: dict[str, Any]) -> Report:
    sizes = result["nodes"]
    names = short_names(name for rows in sizes.values() for name in rows)
    episodes = counted(result["episodes"], "episode")
    scenario = with_changes(result["scenario"], result["changed"])
    about = f"{scenario}: {episodes} of each size from seed {result['seed']}"
    returns = {
        f"{names[name]}, {nodes} nodes": (own["each_real"], own["each_imagined"])
        for nodes, rows in sizes.items()
        for name, row in rows.items()
        if (own := row.get("return"))
    }
    axes = Axis("real reward per node-round"), Axis("imagined reward per node-round")
    figures = [
        with_diagonal(Figure("Imagined against real return", *axes, lines(returns, "points")))
    ]
    tables = []
    for nodes, rows in sizes.items():
        for key, label in QUANTITIES.items():
            if key == "saving":  # it is forecast one round ahead only, so the table has it
                continue
            errors = {names[n]: ([*map(int, r[key])], [*r[key].values()]) for n, r in rows.items()}
            x = whole_axis(
                "rounds ahead", [0, *(at for ahead, _ in errors.values() for at in ahead)]
            )
            title = f"Error in {label.split(',')[0]} at {nodes} nodes"
            figures.append(
                Figure(title, x, Axis(label, from_zero=True), lines(errors, "line+points"))
            )
        cells = [
            [
                names[name],
                ahead,
                *(number(row.get(key, {}).get(ahead), ".3g") for key in QUANTITIES),
            ]
            for name, row in rows.items()
            for ahead in row["position_m"]
        ]
        header = ["forecast", "rounds\nahead", *QUANTITIES.values()]
        tables.append(Table(f"Mean error at {nodes} nodes, on {about}", header, cells))
    terms = [
        (
            "world model",
            "g-rssm's forecasts movement, links, service, spending and deaths. wm-cluster's "
            "forecasts spending and savings, and takes movement to be at constant velocity.",
        ),
        (
            "imagined return",
            "The reward that a policy earns inside the model: service, less a price for energy.",
        ),
        (
            "told the actions",
            "A baseline with the same heads as the model, constant velocity and the true range. "
            "Each node spends what it last did in its role.",
        ),
        ("round", TERMS["round"]),
    ]
    numbers = one_to_a_row(("nodes", "forecast"), sizes)
    title = f"World models on {scenario}"
    return Report(title, f"{about}.", figures, tables, terms=terms, numbers=numbers)
