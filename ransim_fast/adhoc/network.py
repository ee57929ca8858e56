"""What a policy sees in a round, and the grid search that finds its links."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ransim_fast.adhoc.kernel import kernel
from ransim_fast.errors import InputError

MAX_LINKS = 50_000_000  # in one batch, counting each from both ends


class Links(NamedTuple):
    """Both directions of every link. Node i of episode e has the flat index e × nodes + i."""

    first: np.ndarray  # node u's links are first[u] to first[u + 1]
    neighbour: np.ndarray
    distance_m: np.ndarray

    @property
    def node(self) -> np.ndarray:
        """The near end of each link."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def differing(self, other: Links) -> int:
        """How many links one has and the other lacks."""
        keys = [links.node * len(links.first) + links.neighbour for links in (self, other)]
        return len(np.setxor1d(keys[0], keys[1], assume_unique=True)) // 2


@dataclass(frozen=True, eq=False)
class Network:
    """A batch of networks with equally many nodes, at the start of a round."""

    position_m: np.ndarray  # (episodes, nodes, 3), from the area's corner
    velocity_m_per_s: np.ndarray  # (episodes, nodes, 3), over the last round
    energy_j: np.ndarray  # (episodes, nodes)
    head: np.ndarray  # (episodes, nodes): in the last round
    active: np.ndarray  # (episodes, nodes): alive and present
    range_m: np.ndarray  # (episodes,)
    size_m: np.ndarray  # (episodes, 3)

    @cached_property
    def links(self) -> Links:
        return find_links(self.position_m, self.active, self.range_m)

    def with_links(self, links: Links) -> Network:
        """A copy whose links are given, as a model predicts them, and not found by distance."""
        copy = replace(self)
        vars(copy)["links"] = links
        return copy

    @classmethod
    def join(cls, networks: Sequence[Network]) -> Network:
        return cls(*(np.concatenate([getattr(n, f.name) for n in networks]) for f in fields(cls)))


def find_links(position_m: np.ndarray, active: np.ndarray, range_m: np.ndarray) -> Links:
    """Every pair of active nodes within range."""
    links = Links(*_search(position_m, active, range_m, MAX_LINKS))
    if links.first[-1] < 0:
        raise InputError(f"the network has more than the limit of {MAX_LINKS // 2:,} links")
    return links


@kernel
def _search(
    position_m: np.ndarray, active: np.ndarray, range_m: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    episodes, nodes = active.shape
    first = np.zeros(episodes * nodes + 1, np.int32)
    neighbour = np.empty(16 * active.size + nodes, np.int32)
    gap_m2 = np.empty(len(neighbour), np.float32)
    for e in range(episodes):
        own, start = first[e * nodes : (e + 1) * nodes + 1], e * nodes
        while not _link(position_m[e], active[e], range_m[e], start, own, neighbour, gap_m2):
            if len(neighbour) > most:
                first[-1] = -1
                return first, neighbour, gap_m2
            neighbour, gap_m2 = (
                np.concatenate((neighbour, neighbour)),
                np.concatenate((gap_m2, gap_m2)),
            )
    return first, neighbour[: first[-1]], np.sqrt(gap_m2[: first[-1]])


@kernel
def _link(
    position_m: np.ndarray,
    active: np.ndarray,
    range_m: float,
    start: int,
    first: np.ndarray,
    neighbour: np.ndarray,
    gap_m2: np.ndarray,
) -> bool:
    """Append one network's links, or return False if they might not fit."""
    square, columns, begins, order = _bin(position_m, active, range_m)
    near = np.empty((len(order), 3))
    for k in range(len(order)):
        near[k, 0], near[k, 1], near[k, 2] = (
            position_m[order[k], 0],
            position_m[order[k], 1],
            position_m[order[k], 2],
        )
    count = np.uint64(first[0])  # unsigned indices skip Numba's check for negative ones
    for i in range(len(active)):
        if active[i]:
            if count + len(order) > len(neighbour):
                return False
            x, y, z = position_m[i, 0], position_m[i, 1], position_m[i, 2]
            for row in range(3):
                middle = square[i] + (row - 1) * columns
                for k in range(np.uint64(begins[middle - 1]), np.uint64(begins[middle + 2])):
                    gap = (near[k, 0] - x) ** 2 + (near[k, 1] - y) ** 2 + (near[k, 2] - z) ** 2
                    neighbour[count], gap_m2[count] = start + order[k], gap
                    count += np.uint64((gap <= range_m * range_m) & (order[k] != i))
        first[i + 1] = count
    return True


@kernel
def _bin(
    position_m: np.ndarray, active: np.ndarray, range_m: float
) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """Sort active nodes into squares at least a range wide, with an empty border all round."""
    west, east, south, north = math.inf, -math.inf, math.inf, -math.inf
    for i in range(len(active)):
        west, east = min(west, position_m[i, 0]), max(east, position_m[i, 0])
        south, north = min(south, position_m[i, 1]), max(north, position_m[i, 1])
    # No more squares than about four a node, however thinly the nodes are spread.
    area_m2, length_m = (east - west) * (north - south), east - west + north - south
    side_m = 1.0001 * max(range_m, math.sqrt(area_m2 / len(active)) / 2, length_m / len(active) / 2)
    columns, rows = int((east - west) / side_m) + 3, int((north - south) / side_m) + 3
    square = np.zeros(len(active), np.int64)
    begins = np.zeros(rows * columns + 2, np.int64)
    for i in range(len(active)):
        if active[i]:
            row, column = (
                int((position_m[i, 1] - south) / side_m),
                int((position_m[i, 0] - west) / side_m),
            )
            square[i] = (row + 1) * columns + column + 1
            begins[square[i] + 2] += 1
    begins = np.cumsum(begins)
    order = np.empty(begins[-1], np.int32)
    for i in range(len(active)):
        if active[i]:
            order[begins[square[i] + 1]] = i
            begins[square[i] + 1] += 1
    return square, columns, begins, order
