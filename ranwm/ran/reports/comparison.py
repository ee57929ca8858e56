"""Controllers side by side: who cost least, and the tables that say so."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import Table, lead_words, with_interval
from ranwm.reporting.statistics import mean_interval, paired_gain
from ranwm.reporting.terminal import number

# By controller, what `evaluate` gives under `controllers`.
Rows = Mapping[str, Mapping[str, Any]]
TARGET_NOTE = (
    "A target is a share of jobs on time, or a user's mean rate. It is met if the mean over all "
    "users, cells and time reaches it."
)
VIOLATIONS_NOTE = "Violations are the share of a cell's 10 s windows that fall below the target."


def verdict(rows: Rows, occasion: str, scenarios: Mapping[str, Rows] = frozendict()) -> str:
    """Who cost least, by how much less than the best rule and the next best, and its targets.

    If `rows` are pooled, `scenarios` has each one's own.
    """
    names = labels(rows)
    best, *others = sorted(rows, key=lambda name: rows[name]["cost"])
    rules = [name for name in (best, *others) if rows[name]["is_constant"]]
    roles = dict.fromkeys(rules[:1], "the best rule here")
    roles |= {name: "the next best" for name in others[:1] if name not in roles}

    def lead(rival: str) -> str:
        gain, ends = paired_gain(*(np.array(rows[k]["episode_costs"]) for k in (best, rival)))
        who = f"{roles[rival]}, {names[rival]}, at {rows[rival]['cost']:.2f}"
        return f"It saved {lead_words(gain, ends)} over {who}." if gain else f"It tied with {who}."

    words = [
        f"{occasion}, {names[best]} cost{' least, at' * bool(others)} {rows[best]['cost']:.2f}.",
        *(lead(rival) for rival in roles if rival != best),
        "Another seed may differ." * (bool(others) and len(rows[best]["episode_costs"]) == 1),
        _kept(names[best], {k: own[best] for k, own in (scenarios or {"": rows}).items()}),
    ]
    return " ".join(filter(None, words))


def _kept(name: str, by_scenario: Rows) -> str:
    """How one controller kept the targets: on the mean, and then window by window."""
    slas = {
        f"{own} on {scenario}" if scenario else own: sla
        for scenario, row in by_scenario.items()
        for own, sla in row["sla"].items()
        if sla["achieved"] is not None
    }
    if missed := [own for own, sla in slas.items() if not sla["met"]]:
        return f"But {name} missed the target of {' and of '.join(missed)}."
    if not slas:
        return ""
    worst, met = max(slas, key=lambda own: slas[own]["violations"]), f"{name} met every target"
    if not (short := slas[worst]["violations"]):
        return f"{met}, on the mean and in each cell's 10 s windows."
    return f"{met} on the mean, but {worst} fell short in {short:.1%} of the cells' 10 s windows."


def cost_table(title: str, rows: Rows) -> Table:
    names, (first, *_) = labels(rows), rows
    slices = slices_with(rows, "on_time")
    are_several = len(rows[first]["episode_costs"]) > 1
    header = ["controller", "cost", "gain", *(f"{own}\non time" for own in slices)]
    cells = [
        [
            names[name],
            with_interval(row["cost"], mean_interval(row["episode_costs"], low=0), ".2f"),
            "-" if name == first else with_interval(row["gain"], row["gain_ci95"], "+.1%"),
            *(share(row["on_time"][own]) for own in slices),
        ]
        for name, row in rows.items()
    ]
    method = f"Gains are over {names[first]}.{' In brackets: 95% intervals.' * are_several}"
    return Table(title, header, cells, [method, *footnotes(rows)])


def target_tables(about: str, rows: Rows) -> list[Table]:
    """One, or none if no slice has a target."""
    names, promised = labels(rows), next(iter(rows.values()))["sla"]
    cells = [
        [own, names[name], *_target_cells(row["sla"][own])]
        for own in promised
        for name, row in rows.items()
    ]
    header = ["slice", "controller", "target", "mean", "mean\nmeets it", "violations"]
    has_intervals = any(sla["achieved_ci95"] for sla in promised.values())
    method = TARGET_NOTE + " In brackets: 95% intervals." * has_intervals
    notes = [method, VIOLATIONS_NOTE, *footnotes(rows)]
    return [Table(f"Targets, on {about}", header, cells, notes, named_columns=2)] * bool(cells)


def _target_cells(sla: Mapping[str, Any]) -> list[str]:
    style, unit = ".2f", " Mbit/s"
    if sla["metric"] == "on_time":
        style, unit = _share_style(sla["target"], extra=1), ""
    achieved = with_interval(sla["achieved"], sla["achieved_ci95"], style)
    met = "-" if sla["achieved"] is None else "yes" if sla["met"] else "no"
    return [number(sla["target"], style) + unit, achieved, met, number(sla["violations"], ".1%")]


def slices_with(rows: Rows, key: str) -> list[str]:
    """Those for which some controller has a value under `key`."""
    listed = next(iter(rows.values()))[key]
    return [own for own in listed if any(row[key][own] is not None for row in rows.values())]


def share(value: float | None) -> str:
    return number(value, _share_style(value or 0))


def _share_style(value: float, extra: int = 0) -> str:
    """With more decimals near 100%, where they are what differs."""
    nines = int(-np.log10(1 - value)) if 0.99 < value < 1 else 1
    return f".{min(nines, 5) + extra}%"
