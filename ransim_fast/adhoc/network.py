"""What a policy sees in a round, and the grid search that finds its links."""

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
    if not np.isfinite(position_m.sum()):
        raise InputError("a node's position is not a finite number")
    nodes = active.shape[1]
    first, room, done = np.zeros(active.size + 1, np.int32), 24 * active.size + nodes, 0
    neighbour, gap_m2 = np.empty(room, np.int32), np.empty(room, np.float32)
    square, order = np.empty((2, nodes), np.int64)
    grid = Grid(square, np.empty(16 * nodes + 16, np.int64), order, np.empty((nodes, 3)))
    while True:
        done = _search(position_m, active, range_m, done, grid, first, neighbour, gap_m2)
        if done == len(active):
            return Links(first, neighbour[: first[-1]], np.sqrt(gap_m2[: first[-1]]))
        if len(neighbour) > MAX_LINKS:
            raise InputError(f"the network has more than the limit of {MAX_LINKS // 2:,} links")
        neighbour, gap_m2 = (np.concatenate([x, np.empty_like(x)]) for x in (neighbour, gap_m2))


class Grid(NamedTuple):
    """Scratch space for one network's nodes, sorted into squares."""

    square: np.ndarray  # by node
    begins: np.ndarray  # by square: its first place in `order`
    order: np.ndarray
    position_m: np.ndarray  # in that order


@kernel
def _search(
    position_m: np.ndarray,
    active: np.ndarray,
    range_m: np.ndarray,
    done: int,
    grid: Grid,
    first: np.ndarray,
    neighbour: np.ndarray,
    gap_m2: np.ndarray,
) -> int:
    """Append the links of each network after `done`. Returns how many networks have fitted."""
    episodes, nodes = active.shape
    square, begins, order, near = grid
    for e in range(done, episodes):
        columns = _bin(position_m, active, range_m[e], e, grid)
        start, reach_m2 = e * nodes, range_m[e] * range_m[e]
        count = np.uint64(first[start])  # unsigned indices skip Numba's check for negative ones
        for i in range(nodes):
            if active[e, i]:
                if count + nodes > len(neighbour):
                    return e
                x, y, z = position_m[e, i, 0], position_m[e, i, 1], position_m[e, i, 2]
                for row in range(3):
                    middle = square[i] + (row - 1) * columns
                    for k in range(np.uint64(begins[middle - 1]), np.uint64(begins[middle + 2])):
                        east, north, up = near[k, 0] - x, near[k, 1] - y, near[k, 2] - z
                        gap = east * east + north * north + up * up
                        neighbour[count], gap_m2[count] = start + order[k], gap
                        count += np.uint64((gap <= reach_m2) & (order[k] != i))
            first[start + i + 1] = count
    return episodes


@kernel
def _bin(position_m: np.ndarray, active: np.ndarray, range_m: float, e: int, grid: Grid) -> int:
    """Sort active nodes into squares at least a range wide, with an empty border all round.

    Returns the number of columns.
    """
    square, begins, order, near = grid
    nodes = len(square)
    west, east, south, north = math.inf, -math.inf, math.inf, -math.inf
    for i in range(nodes):
        west, east = min(west, position_m[e, i, 0]), max(east, position_m[e, i, 0])
        south, north = min(south, position_m[e, i, 1]), max(north, position_m[e, i, 1])
    # At most 4 squares a node inside the border and 6 in it, however thinly the nodes are spread.
    area_m2, length_m = (east - west) * (north - south), east - west + north - south
    side_m = 1.0001 * max(max(range_m, math.sqrt(area_m2 / nodes) / 2), length_m / nodes / 2)
    columns, rows = int((east - west) / side_m) + 3, int((north - south) / side_m) + 3
    for k in range(rows * columns + 2):
        begins[k] = 0
    for i in range(nodes):
        if active[e, i]:
            row = int((position_m[e, i, 1] - south) / side_m)
            square[i] = (row + 1) * columns + int((position_m[e, i, 0] - west) / side_m) + 1
            begins[square[i] + 2] += 1
    for k in range(rows * columns + 1):
        begins[k + 1] += begins[k]
    for i in range(nodes):
        if active[e, i]:
            k = begins[square[i] + 1]
            begins[square[i] + 1] += 1
            order[k] = i
            for axis in range(3):
                near[k, axis] = position_m[e, i, axis]
    return columns
