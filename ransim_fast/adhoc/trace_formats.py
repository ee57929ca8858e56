"""Readers for ns-2, BonnMotion and SUMO FCD files. Each gives a straight-line path per node."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sized
from itertools import islice
from pathlib import Path
from xml.parsers import expat

import numpy as np

from ransim_fast.adhoc import trace_units
from ransim_fast.adhoc.scenario import MAX_NODES
from ransim_fast.adhoc.trace_units import DEGREES, NodePath, Units
from ransim_fast.errors import InputError, refuse_past
from ransim_fast.inputs.text_files import read_text, refuse_foreign
lazy from ransim_fast.adhoc.position_tables import read_positions

MAX_BYTES = 256 << 20  # after unpacking
MAX_LINES = 10_000_000
MAX_VALUE = 1e9
TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods"}
PARQUET_SUFFIXES = (".parquet", ".pq")
# A header, or numbers with marks between them and no spaces.
TABLE_LINE = re.compile(r'(?!.*\$)(?:["%,;]|[^\W\d]|[^\s,;]+(?:[,;] ?[^\s,;]+)+\s*$)')
AS_A_TABLE = "a table under a header such as `time node x y`"
# Words on the ONE simulator's first lines: bounds in time and space, then rows of time node x y.
ONE_OPENING = ([6, 4, 4], [8, 4, 4])
WIDEST_DEGREES = 2  # of a trace whose header does not say that it is in degrees
AXES = ("X_", "Y_", "Z_")
NS2_LINE = re.compile(
    r'(?:\$ns_?\s+at\s+(?P<time>\S+)\s+"\s*)?\\?\$node_\((?P<node>\d{1,9})\)\s+'
    r"(?:set\s+(?P<axis>[XYZ]_)\s+(?P<value>[^\s\"]+)|setdest\s+(?P<goal>[^\s\"]+(?:\s+[^\s\"]+){2}))"
    r'(?(time)\s*")\s*(?:;\s*(?:#.*)?)?'
)


def read_paths(path: Path, stated: Units) -> tuple[list[NodePath], Units]:
    """In metres and seconds, with the units that are known and not just assumed."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return read_positions(path, stated)
    text = read_text(path, MAX_BYTES)
    refuse_past("lines", text.count("\n"), MAX_LINES)
    refuse_foreign(text, AS_A_TABLE)
    if not (opening := re.search(r"^[ \t]*([^#\s].{0,999})", text, re.MULTILINE)):
        raise InputError("the trace is empty")
    is_sumo, is_ns2 = opening[1][0] == "<", re.match(r"\$|set\s", opening[1])
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if not (is_sumo or is_ns2) and (suffixes & TABLE_SUFFIXES or TABLE_LINE.match(opening[1])):
        return read_positions(path, stated)
    if not (paths := (_sumo if is_sumo else _ns2 if is_ns2 else _bonnmotion)(text)):
        raise InputError("the trace has no nodes" + "; of XML, only SUMO's FCD is read" * is_sumo)
    if is_sumo:
        length = stated.length or (DEGREES if _is_geographic(text, paths) else None)
        stated = Units(length, stated.time or "s")
    return trace_units.converted(paths, stated), stated


def _number(word: str, line: int) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_VALUE:
        raise InputError(f"line {line}: '{word[:40]}' is not a number within ±1e9, such as 12.5")
    return value


def _lines(text: str) -> Iterator[tuple[int, str]]:
    stripped = enumerate((line.strip() for line in text.split("\n")), start=1)
    return ((number, line) for number, line in stripped if line and not line.startswith("#"))


def _refuse_too_many(nodes: Sized) -> None:
    """While reading, since the rest of such a file may take minutes."""
    if len(nodes) > MAX_NODES:
        raise InputError(f"the trace has more than the limit of {MAX_NODES:,} nodes")


def _ns2(text: str) -> list[NodePath]:
    """The Tcl is matched, never run. Lines may come in any order."""
    starts: dict[int, dict[str, float]] = defaultdict(dict)
    orders: dict[int, list[tuple[float, str, list[float]]]] = defaultdict(list)
    first_line: dict[int, int] = {}
    for number, line in _lines(text):
        if "god_" in line and line.count('"') % 2 == 0:
            continue
        if not (match := NS2_LINE.fullmatch(line)) or (match["goal"] and not match["time"]):
            raise InputError(f"line {number}: not a whole ns-2 position or setdest: {line[:60]}")
        node = int(match["node"])
        first_line.setdefault(node, number)
        _refuse_too_many(first_line)
        values = [_number(word, number) for word in (match["goal"] or match["value"]).split()]
        if not match["time"]:
            starts[node][match["axis"]] = values[0]
        elif (time_s := _number(match["time"], number)) < 0 or (match["goal"] and values[2] < 0):
            raise InputError(f"line {number}: a time or speed is negative")
        else:
            orders[node].append((time_s, match["axis"], values))
    for node, number in first_line.items():
        at_zero = {axis: values[0] for time_s, axis, values in orders[node] if axis and not time_s}
        starts[node] |= at_zero
        if not {"X_", "Y_"} <= starts[node].keys():
            raise InputError(f"line {number}: node {node} never gets a starting X_ and Y_")
    return [_follow(starts[node], orders[node]) for node in sorted(first_line)]


def _follow(start: dict[str, float], orders: list[tuple[float, str, list[float]]]) -> NodePath:
    points = [[0.0, *(start.get(axis, 0.0) for axis in AXES)]]
    for time_s, axis, values in sorted(orders, key=lambda order: order[0]):
        # A new order ends the leg under way, wherever the node has got to.
        here = [time_s, *points[-1][1:]]
        if points[-1][0] > time_s:
            goal, origin = points.pop(), points[-1]
            done = (time_s - origin[0]) / (goal[0] - origin[0])
            here[1:] = [a + done * (b - a) for a, b in zip(origin[1:], goal[1:], strict=True)]
        points.append(here)
        if axis:
            points.append([*here])
            points[-1][1 + AXES.index(axis)] = values[0]
        elif values[2] > 0:
            takes_s = min(math.dist(here[1:3], values[:2]) / values[2], 1e15)
            points.append([time_s + takes_s, *values[:2], here[3]])
    return NodePath(np.array(points))


def _bonnmotion(text: str) -> list[NodePath]:
    """A line of `t x y` for each node, or of `t x y z` under a `#3D` header."""
    width = 4 if re.match(r"\s*#3D", text) else 3
    if width == 3 and [len(line.split()) for _, line in islice(_lines(text), 3)] in ONE_OPENING:
        raise InputError(
            "this is the ONE simulator's external movement; "
            "to read it, replace its first line with `time node x y`"
        )
    paths = []
    for number, line in _lines(text):
        values = [_number(word, number) for word in line.split()]
        if len(values) % width:
            raise InputError(
                f"line {number}: {len(values)} numbers are not whole waypoints of {width}, as "
                f"BonnMotion writes them; other rows of numbers must be {AS_A_TABLE}"
            )
        points = np.reshape(values, (-1, width))
        if (np.diff(points[:, 0]) < 0).any():
            raise InputError(f"line {number}: time runs backwards (a 3D file needs a #3D header)")
        paths.append(NodePath(np.pad(points, ((0, 0), (0, 4 - width)))))
        _refuse_too_many(paths)
    if all(len(path.points) == 1 for path in paths):
        _require_static(np.concatenate([path.points for path in paths]))
    return paths


def _require_static(points: np.ndarray) -> None:
    """Lone points are nodes if all have one time, or if they are numbered and form no path."""
    if not np.ptp(points[:, 0]):
        return
    step_m, across_m = (
        np.linalg.norm(points[lines:, 1:] - points[:-lines, 1:], axis=1).mean()
        for lines in (1, (len(points) + 1) // 2)
    )
    if (np.diff(points[:, 0]) != 1).any() or step_m < 0.6 * across_m:
        raise InputError(
            "each line has one point, so this may be one node's walk or many nodes' places; "
            "add a header: `node x y` or `x y z`, or `time x y node` and a column for the node"
        )


def _sumo(text: str) -> list[NodePath]:
    """Time counts from the first step that has anyone in it."""
    parser = expat.ParserCreate()
    times_s: list[float] = []
    samples: dict[tuple[str, str], list[tuple[float, ...]]] = defaultdict(list)

    def element(name: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber
        try:
            if name == "timestep":
                parts = reversed(attributes["time"].split(":"))
                time_s = sum(
                    _number(p, line) * s for p, s in zip(parts, (1, 60, 3600, 86_400), strict=False)
                )
                if times_s and time_s <= times_s[-1]:
                    raise InputError(f"line {line}: time runs backwards")
                times_s.append(time_s)
            elif name in ("vehicle", "person") and times_s:
                place = (_number({"z": "0", **attributes}[axis], line) for axis in "xyz")
                samples[name, attributes["id"]].append((len(times_s) - 1, *place))
                _refuse_too_many(samples)
        except KeyError as error:
            raise InputError(f"line {line}: a {name} has no {error}") from None

    def refuse_doctype(*_: object) -> None:
        raise InputError(f"line {parser.CurrentLineNumber}: an FCD file has no DOCTYPE")

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = element, refuse_doctype
    body = text.lstrip()
    try:
        parser.Parse(body if body.startswith("<?") else text, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise InputError(f"line {error.lineno}: the XML is broken or cut off ({cause})") from None
    tracks = [np.array(rows) for rows in samples.values()]
    if not tracks:
        return []
    clock_s = np.round(np.array(times_s) - times_s[int(tracks[0][0, 0])], 6)
    paths = []
    for track in tracks:
        steps = track[:, 0].astype(int)
        runs = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
        track[:, 0] = clock_s[steps]
        paths.append(NodePath(track, clock_s[[[run[0], run[-1]] for run in runs]]))
    return paths


def _is_geographic(text: str, paths: list[NodePath]) -> bool:
    """SUMO's header may say so, but a network with no projection stays in metres all the same."""
    if not trace_units.can_be_degrees(paths):
        return False
    in_metres = trace_units.converted(paths, Units(DEGREES))
    speed_m_per_s = trace_units.typical_speed(in_metres)
    is_flagged = re.search(r'<fcd-output\.geo\s+value="(true|1)"', text[:100_000], re.IGNORECASE)
    is_likely = (is_flagged and speed_m_per_s) or trace_units.extent(paths) < WIDEST_DEGREES
    return bool(is_likely) and speed_m_per_s <= trace_units.FASTEST_M_PER_S
