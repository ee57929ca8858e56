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
    promised = rows[best].get("sla", {})
    missed = [name for name, sla in promised.items() if _misses(sla)]
    kept = f"missed the target of {' and of '.join(missed)}" if missed else "met every target"
    return _cheapest(rows, occasion) + f" {labels(rows)[best]} {kept}." * bool(promised)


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
    slices = [own for own in rows[first]["on_time"] if has_any(rows, "on_time", own)]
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
    """None if no slice has a target."""
    names, promised = labels(rows), next(iter(rows.values())).get("sla", {})
    has_windows = any("violations" in sla for sla in promised.values())
    cells = []
    for own in promised:
        for name, row in rows.items():
            sla = row["sla"][own]
            levels = [_level(sla, key) for key in ("target", "achieved")]
            met = "-" if sla["achieved"] is None else "no" if _misses(sla) else "yes"
            cells.append([own, names[name], *levels, met])
            cells[-1] += [number(sla.get("violations"), ".1%")] * has_windows
    header = ["slice", "controller", "target", "achieved", "met", *["violations"] * has_windows]
    notes = [TARGET_NOTE, *[VIOLATIONS_NOTE] * has_windows, *footnotes(rows)]
    return [Table(f"Targets, on {about}", header, cells, notes, named_columns=2)] * bool(cells)


def _misses(sla: Mapping[str, Any]) -> bool:
    return sla["achieved"] is not None and sla["achieved"] < sla["target"]


def _level(sla: Mapping[str, Any], key: str) -> str:
    return share(sla[key]) if sla["metric"] == "on_time" else f"{number(sla[key])} Mbit/s"


def has_any(rows: Rows, key: str, slice_name: str) -> bool:
    return any(row.get(key, {}).get(slice_name) is not None for row in rows.values())


def share(value: float | None) -> str:
    """With more decimals near 100%, where they are what differs."""
    nines = int(-np.log10(1 - value)) if value is not None and 0.99 < value < 1 else 1
    return number(value, f".{min(nines, 5)}%")
