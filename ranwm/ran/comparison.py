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


def verdict(rows: Rows, occasion: str) -> str:
    """Who cost least, and by how much less than the next best."""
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


def has_any(rows: Rows, key: str, slice_name: str) -> bool:
    return any(row.get(key, {}).get(slice_name) is not None for row in rows.values())


def share(value: float | None) -> str:
    """With more decimals near 100%, where they are what differs."""
    nines = int(-np.log10(1 - value)) if value is not None and 0.99 < value < 1 else 1
    return number(value, f".{min(nines, 5)}%")
