"""Readers for ns-2, BonnMotion and SUMO FCD files. Each gives a straight-line path per node."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sized
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from ransim_fast.adhoc.scenario import MAX_NODES
from ransim_fast.capacity import refuse_past
from ransim_fast.errors import InputError
from ransim_fast.text_files import read_text

MAX_BYTES = 256 << 20  # after unpacking
MAX_LINES = 10_000_000
MAX_VALUE = 1e9
EARTH_RADIUS_M = 6_371_000
AXES = ("X_", "Y_", "Z_")
NS2_LINE = re.compile(
    r'(?:\$ns_?\s+at\s+(?P<time>\S+)\s+"\s*)?\\?\$node_\((?P<node>\d{1,9})\)\s+'
    r"(?:set\s+(?P<axis>[XYZ]_)\s+(?P<value>[^\s\"]+)|setdest\s+(?P<goal>[^\s\"]+(?:\s+[^\s\"]+){2}))"
    r'(?(time)\s*")\s*(?:;\s*(?:#.*)?)?'
)


class NodePath(NamedTuple):
    points: np.ndarray  # rows of (time_s, x_m, y_m, z_m), in time order
    stays: np.ndarray | None = None  # rows of (from_s, until_s); always present if None


def read_paths(path: Path) -> list[NodePath]:
    text = read_text(path, MAX_BYTES)
    refuse_past("lines", text.count("\n"), MAX_LINES)
    opening = re.search(r"^[ \t]*([^#\s])", text, re.MULTILINE)
    if not opening:
        raise InputError("the trace is empty")
    read = {"<": _sumo, "$": _ns2, "s": _ns2}.get(opening[1], _bonnmotion)
    if not (paths := read(text)):
        raise InputError("the trace has no nodes")
    return paths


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
    paths = []
    for number, line in _lines(text):
        values = [_number(word, number) for word in line.split()]
        if len(values) % width:
            raise InputError(
                f"line {number}: {len(values)} numbers are not whole waypoints of {width}"
            )
        points = np.reshape(values, (-1, width))
        if (np.diff(points[:, 0]) < 0).any():
            raise InputError(f"line {number}: time runs backwards (a 3D file needs a #3D header)")
        paths.append(NodePath(np.pad(points, ((0, 0), (0, 4 - width)))))
        _refuse_too_many(paths)
    return paths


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
    if _is_geographic(text, tracks):
        latitude = math.radians(tracks[0][0, 2])
        for track in tracks:
            track[:, 1:3] *= math.radians(EARTH_RADIUS_M) * np.array([math.cos(latitude), 1])
    clock_s = np.round(np.array(times_s) - times_s[int(tracks[0][0, 0])], 6)
    paths = []
    for track in tracks:
        steps = track[:, 0].astype(int)
        runs = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
        track[:, 0] = clock_s[steps]
        paths.append(NodePath(track, clock_s[[[run[0], run[-1]] for run in runs]]))
    return paths


def _is_geographic(text: str, tracks: list[np.ndarray]) -> bool:
    """SUMO says so in its header. Without one, a trace under 2 units across must be in degrees."""
    if re.search(r'<fcd-output\.geo\s+value="(true|1)"', text[:100_000], re.IGNORECASE):
        return True
    points = np.concatenate(tracks)[:, 1:3]
    return bool((np.abs(points) <= (180, 90)).all() and (np.ptp(points, axis=0) < 2).all())
