"""Controllers side by side: who cost least, and the tables that say so."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranwm.reporting.marks import footnotes, labels
from ranwm.reporting.report import Table, with_interval
from ranwm.reporting.statistics import mean_interval, paired_gain
from ranwm.reporting.terminal import number

# By controller, what `evaluate` gives under `controllers`.
Rows = Mapping[str, Mapping[str, Any]]
TARGET_NOTE = "A target is a share of jobs on time, or each user's rate."
VIOLATIONS_NOTE = "Violations are the share of a cell's 10 s windows that fall below the target."


def verdict(rows: Rows, occasion: str) -> str:
    """Who cost least, by how much less than the next best, and whether it kept the targets."""
    best = min(rows, key=lambda name: rows[name]["cost"])
    words, name, missed = (
        _cheapest(rows, occasion),
        labels(rows)[best],
        rows[best]["missed_targets"],
    )
    if missed:
        return f"{words} But {name} missed the target of {' and of '.join(missed)}."
    return words + f" {name} met every target." * bool(rows[best]["sla"])


def _cheapest(rows: Rows, occasion: str) -> str:
    names = labels(rows)
    best, *others = sorted(rows, key=lambda name: rows[name]["cost"])
    if not others:
        return f"{occasion}, {names[best]} cost {rows[best]['cost']:.2f}."
    rival = others[0]
    costs = [np.array(rows[name]["episode_costs"]) for name in (best, rival)]
    gain, ends = paired_gain(*costs)
    if not gain:
        return f"{occasion}, {names[best]} and {names[rival]} tied at {rows[best]['cost']:.2f}."
    interval = f" (95% interval {ends[0]:.1%} to {ends[1]:.1%})" if ends else ""
    words = (
        f"{occasion}, {names[best]} cost least, at {rows[best]['cost']:.2f}. That is {gain:.1%}"
        f"{interval} below the next best, {names[rival]}, at {rows[rival]['cost']:.2f}."
    )
    if not ends:
        return f"{words} Another seed may differ."
    return words + " The interval includes zero, so the two may be equal." * (ends[0] <= 0)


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
    header = ["slice", "controller", "target", "achieved", "met", "violations"]
    has_intervals = any(sla["achieved_ci95"] for sla in promised.values())
    method = TARGET_NOTE + " In brackets: 95% intervals." * has_intervals
    notes = [method, VIOLATIONS_NOTE, *footnotes(rows)]
    return [Table(f"Targets, on {about}", header, cells, notes, named_columns=2)] * bool(cells)


def _target_cells(sla: Mapping[str, Any]) -> list[str]:
    style, unit = ".2f", " Mbit/s"
    if sla["metric"] == "on_time":
        style, unit = _share_style(sla["target"], extra=1), ""
    achieved = with_interval(sla["achieved"], sla["achieved_ci95"], style)
    met = "yes" if sla["met"] else "no"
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
