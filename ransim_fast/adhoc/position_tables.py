"""Node positions from a CSV or Parquet table: a row for each node, or for each node and time."""

import re
from pathlib import Path

import numpy as np

from ransim_fast.adhoc.scenario import MAX_NODES
from ransim_fast.adhoc.trace_units import (
    DEGREES,
    FASTEST_M_PER_S,
    M_PER_UNIT,
    NodePath,
    Units,
    converted,
)
from ransim_fast.errors import InputError, refuse_past
from ransim_fast.inputs import tables

LENGTH_WORDS = {
    **{unit: unit for unit in M_PER_UNIT},
    **dict.fromkeys(("metres", "meters"), "m"),
    **dict.fromkeys(("kilometres", "kilometers"), "km"),
    **dict.fromkeys(("deg", "degrees"), DEGREES),
    "feet": "ft",
}
_WHO = r"(node|vehicle|veh|sensor|device|ue|user|mote|agent|uav|drone|car|station)"
_AXIS = (
    rf"({_WHO} )?((pos|position|coord|loc|location|gps) ?)?(?:{{}})"
    rf"( ?(pos|position|coord|coordinate))?( (in )?({'|'.join(LENGTH_WORDS)}))?"
)
# Matched against a name's words. The first pattern that any column fits gives the role's column.
ROLES = {
    "x": (_AXIS.format("x|east|easting"),),
    "y": (_AXIS.format("y|north|northing"),),
    "z": (_AXIS.format("z"), _AXIS.format("height|alt|altitude|elevation")),
    "longitude": (_AXIS.format("lon|lng|long|longitude"),),
    "latitude": (_AXIS.format("lat|latitude"),),
    "node": (rf"{_WHO} ?(id|no|number|index)?", r"id", r"\w+ id", rf"({_WHO} )?(name|label)"),
    "time": (r"(\w+ )?(t|ts|time|timestamp|datetime|seconds)( .*)?|time\w+", r"date"),
}
MAX_VALUE = 1e9
STRAY_M, STRAY_SPREADS = 10_000, 20  # from the middle of the network, at least


def read_positions(path: Path, stated: Units) -> tuple[list[NodePath], Units]:
    """In metres and seconds, with the units that are known."""
    header = tables.column_names(path, lambda names: sum(map(bool, _roles(names).values())))
    names = _chosen(header)
    table = tables.read_table(path, list(names.values()))
    is_geographic = "x" not in names
    axes = ("longitude", "latitude", "z") if is_geographic else ("x", "y", "z")
    points = np.zeros((len(table), 4))
    for place, axis in enumerate(axes, start=1):
        if axis in names:
            points[:, place] = values = tables.numbers(table, names[axis])
            table.refuse_any(~(np.abs(values) <= MAX_VALUE), names[axis], "is not a coordinate")
    length = stated.length or (DEGREES if is_geographic else _named_length(names["x"]))
    if (up := _named_length(names.get("z", ""))) in M_PER_UNIT:
        points[:, 3] *= M_PER_UNIT[up] / M_PER_UNIT.get(length or "m", 1)
    is_time_known = True
    if "time" in names:
        time_s, is_time_known = tables.read_times(table, names["time"], stated.time)
        points[:, 0] = np.round(time_s - time_s.min(), 6)
    known = Units(length, "s" if is_time_known else None)
    node = np.arange(len(table))
    if name := names.get("node"):
        labels = table.labels(name)
        table.refuse_any(labels.is_null(), name, "is where a node should be named")
        node = labels.str.pad_start(20).rank("dense").to_numpy().astype(int) - 1
    refuse_past("nodes", int(node.max()) + 1, MAX_NODES)
    order = np.lexsort((points[:, 0], node))
    is_code = points[:, 1] == points[:, 2]  # as in 0, 0 or -1, -1
    if length == DEGREES:
        is_code |= (points[:, 1:3] == 0).any(1)
        for name, values, most in zip(axes, points.T[1:], (180, 90), strict=False):
            table.refuse_any(np.abs(values) > most, names[name], f"is not degrees within ±{most}")
    points = converted([NodePath(points)], known)[0].points
    if stated.length in (None, DEGREES):
        is_stray = _is_stray(points[order], node[order], is_code[order])[np.argsort(order)]
        why = "is far from the other positions, as when GPS has no fix; remove such rows"
        hint = "" if length == DEGREES else ", or state --trace-units to keep them"
        table.refuse_any(is_stray, names[axes[0]], why + hint)
    return _paths(table, names, points, node, order), known


def _is_stray(points: np.ndarray, node: np.ndarray, is_code: np.ndarray) -> np.ndarray:
    """Far from the network, and either a code for no position or reached impossibly fast."""
    usual = points[~is_code | is_code.all(), 1:3]
    middle = np.median(usual, axis=0)
    reach_m = max(STRAY_M, STRAY_SPREADS * np.median(np.hypot(*(usual - middle).T)))
    takes_s, east_m, north_m, _ = np.diff(points, axis=0).T
    jumps = (np.diff(node) == 0) & (np.hypot(east_m, north_m) > FASTEST_M_PER_S * takes_s + reach_m)
    is_far = np.hypot(*(points[:, 1:3] - middle).T) > reach_m
    return is_far & (is_code | np.r_[jumps, False] | np.r_[False, jumps])


def _roles(header: list[str]) -> dict[str, list[str]]:
    words = {name: tables.words_of(name) for name in header}
    fitting = {
        role: ([name for name in words if re.fullmatch(form, words[name])] for form in forms)
        for role, forms in ROLES.items()
    }
    return {role: next(filter(None, found), []) for role, found in fitting.items()}


def _chosen(header: list[str]) -> dict[str, str]:
    found = {role: names for role, names in _roles(header).items() if names}
    listed = ", ".join(name[:40] for name in header[:20] if name)
    axes = [pair for pair in (("x", "y"), ("longitude", "latitude")) if found.keys() >= set(pair)]
    if not axes:
        raise InputError(
            f"a table of positions needs a header with x and y, or lon and lat; this has {listed}"
        )
    found = {role: found[role] for role in (*axes[0], "z", "node", "time") if role in found}
    for role, names in found.items():
        if len(names) > 1:
            raise InputError(f"{' and '.join(names)} could each be the {role}; rename one")
    # Any other column might tell apart the rows of one node, which would then count as many.
    if "node" not in found and ("time" in found or sum(map(bool, header)) > len(found)):
        raise InputError(f"name the column that tells the nodes apart `node`; this has {listed}")
    return {role: names[0] for role, names in found.items()}


def _named_length(name: str) -> str | None:
    return LENGTH_WORDS.get(tables.words_of(name).rpartition(" ")[2])


def _paths(
    table: tables.Table,
    names: dict[str, str],
    points: np.ndarray,
    node: np.ndarray,
    order: np.ndarray,
) -> list[NodePath]:
    """In the order of the nodes' numbers or names, so that the order of the rows never matters."""
    node, points = node[order], points[order]
    steps, is_twice = np.diff(points, axis=0), np.zeros(len(table), bool)
    is_twice[order[1:]] = (np.diff(node) == 0) & (steps[:, 0] == 0) & steps.any(1)
    if name := names.get("node"):
        hint = "at one time" if "time" in names else "and no column is named `time`"
        table.refuse_any(is_twice, name, f"is in two places, {hint}")
    tracks, end_s = np.split(points, np.flatnonzero(np.diff(node)) + 1), points[:, 0].max()
    # A node is there from its first row to its last. One with a single row never leaves.
    stays = [(own[0, 0], own[-1, 0] if own[-1, 0] > own[0, 0] else np.inf) for own in tracks]
    return [
        NodePath(own, None if first == 0 and last >= end_s else np.array([[first, last]]))
        for own, (first, last) in zip(tracks, stays, strict=True)
    ]
