"""A mobility trace's units: those that the user states, and whether the assumed ones can be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ransim_fast.errors import InputError, unknown

DEGREES = "deg"
M_PER_UNIT = {"m": 1, "km": 1000, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
TIME_UNITS_S = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600}
M_PER_DEGREE = math.radians(6_371_000)
SLOWEST_M_PER_S, FASTEST_M_PER_S = 0.05, 400  # of the typical move
FAR_RANGES = 20
SAMPLED_NODES = 200


class NodePath(NamedTuple):
    points: np.ndarray  # rows of (time_s, x_m, y_m, z_m), in time order
    stays: np.ndarray | None = None  # rows of (from_s, until_s); always present if None


class Units(NamedTuple):
    """None where nobody has said."""

    length: str | None = None
    time: str | None = None

    @classmethod
    def parse(cls, text: str | None) -> Units:
        """A length, a time, or both, as in `km,ms`."""
        words, lengths = (text or "").lower().replace(",", " ").split(), [*M_PER_UNIT, DEGREES]
        for word in words:
            if word not in lengths and word not in TIME_UNITS_S:
                raise unknown("trace unit", word, [*lengths, *TIME_UNITS_S])
        length, time = ([w for w in words if w in kind] for kind in (lengths, TIME_UNITS_S))
        if len(length) > 1 or len(time) > 1:
            raise InputError(f"trace units are one length and one time at most, not '{text}'")
        return cls(next(iter(length), None), next(iter(time), None))


def can_be_degrees(paths: Sequence[NodePath]) -> bool:
    return all((np.abs(path.points[:, 1:3]) <= (180, 90)).all() for path in paths)


def converted(paths: Sequence[NodePath], units: Units) -> list[NodePath]:
    """In metres and seconds. With degrees, x is longitude and z is in metres."""
    unit_s = TIME_UNITS_S[units.time or "s"]
    if units.length != DEGREES:
        scale = [unit_s, *[M_PER_UNIT[units.length or "m"]] * 3]
    elif can_be_degrees(paths):
        longitude, latitude = np.concatenate([path.points[:, 1:3] for path in paths]).T
        if np.ptp(longitude % 360) < np.ptp(longitude) - 1:  # across the 180th meridian
            paths = [NodePath(p + np.outer(p[:, 1] < 0, [0, 360, 0, 0]), s) for p, s in paths]
        east_m = M_PER_DEGREE * math.cos(math.radians(np.median(latitude)))
        scale = [unit_s, east_m, M_PER_DEGREE, 1]
    else:
        raise InputError("the positions are not degrees: longitude is within ±180, latitude ±90")
    return [
        NodePath(points * scale, None if stays is None else stays * unit_s)
        for points, stays in paths
    ]


def extent(paths: Sequence[NodePath]) -> float:
    return float(np.ptp(np.concatenate([path.points[:, 1:] for path in paths]), axis=0).max())


def typical_speed(paths: Sequence[NodePath]) -> float:
    """The median over all the legs that cover ground and take time, or 0 if there are none."""
    legs = np.concatenate([np.diff(path.points, axis=0) for path in paths])
    takes_s, distance = legs[:, 0], np.linalg.norm(legs[:, 1:], axis=1)
    moving = (takes_s > 0) & (distance > 0)
    return float(np.median(distance[moving] / takes_s[moving])) if moving.any() else 0.0


def refuse_unlikely(paths: Sequence[NodePath], known: Units, range_m: float | None) -> None:
    """Ask for a unit that was only assumed, if it gives a network that nobody would simulate."""
    doubt, speed = None, typical_speed(paths)
    if not known.length and range_m and len(paths) > 1:
        if 0 < (extent_m := extent(paths)) < range_m / FAR_RANGES:
            doubt = f"all nodes stay within {extent_m:.3g} m, and the range is {range_m:g} m"
        elif (spacing_m := _spacing(paths)) > range_m * FAR_RANGES:
            doubt = f"neighbours are {spacing_m:,.0f} m apart, and the range is {range_m:g} m"
    if not all(known) and speed and not SLOWEST_M_PER_S <= speed <= FASTEST_M_PER_S:
        doubt = doubt or f"nodes typically move at {speed:.3g} m/s"
    if doubt:
        raise InputError(
            f"read in {known.length or 'm'} and {known.time or 's'}, {doubt}. State the units, as "
            f"in --trace-units m,s: one of {', '.join(M_PER_UNIT)} or {DEGREES} (x is longitude), "
            f"and one of {', '.join(TIME_UNITS_S)}"
        )


def _spacing(paths: Sequence[NodePath]) -> float:
    """The median distance from where a node starts to the nearest other start."""
    starts = np.array([path.points[0, 1:] for path in paths])
    sampled = starts[:: math.ceil(len(starts) / SAMPLED_NODES)]
    nearest = [np.partition(np.linalg.norm(starts - own, axis=1), 1)[1] for own in sampled]
    return float(np.median(nearest))
