"""How nodes move. Each model has `start` and `move` kernels over one node's row of state."""

import math
from typing import Any, NamedTuple, get_args

import numpy as np

from ransim_fast.adhoc.kernel import kernel, mix, normal, uniform
from ransim_fast.adhoc.scenario import AdHocScenario, Model

WAYPOINT, GAUSS_MARKOV, MANHATTAN, GROUPS, STATIC = range(len(get_args(Model)))
STATE = 10  # numbers for each node
WALKER = 5  # of them for a waypoint walker: x, y, the goal's x and y, and speed
STRAY_SPEED = 0.3  # a group member's own speed, as a share of the group's
SPEED_NOISE = 0.5  # Gauss-Markov: deviation along each axis, as a share of the mean speed


class Motion(NamedTuple):
    model: int
    size_m: tuple[float, float, float]
    slowest: float
    fastest: float
    memory: float
    block_m: float
    group_size: int
    radius_m: float

    @classmethod
    def of(cls, scenario: AdHocScenario) -> "Motion":
        area, m = scenario.area, scenario.mobility
        return cls(
            get_args(Model).index(m.model),
            (area.width_m, area.depth_m, area.height_m),
            m.min_speed_m_per_s,
            m.max_speed_m_per_s,
            m.memory,
            m.block_m,
            m.group_size,
            m.group_radius_m,
        )


@kernel
def advance(
    motion: Motion, seeds: np.ndarray, rounds: np.ndarray, state: np.ndarray, position_m: np.ndarray
) -> None:
    """Into `position_m`: place an episode's nodes in its round 0, or move them for a second."""
    width_m, depth_m, _ = motion.size_m
    slowest, fastest, radius_m = motion.slowest, motion.fastest, motion.radius_m
    for e in range(len(seeds)):
        round_ = rounds[e]
        moment = mix(mix(seeds[e], 1), round_)
        for i in range(state.shape[1]):
            key, own, at = mix(moment, i), state[e, i], position_m[e, i]
            if motion.model == WAYPOINT:
                _waypoint(own, 0, key, round_, width_m, depth_m, slowest, fastest)
                at[0], at[1] = own[0], own[1]
            elif motion.model == GROUPS:
                # Each member carries its own copy of the reference point, on the group's draws.
                shared, across_m = mix(~moment, i // motion.group_size), 2 * radius_m
                _waypoint(
                    own, 0, shared, round_, width_m - across_m, depth_m - across_m, slowest, fastest
                )
                stray = STRAY_SPEED * slowest, STRAY_SPEED * fastest
                _waypoint(own, WALKER, key, round_, across_m, across_m, stray[0], stray[1])
                at[0], at[1] = own[0] + own[WALKER], own[1] + own[WALKER + 1]
            elif motion.model == MANHATTAN:
                _manhattan(own, at, key, round_, motion)
            else:
                if round_ == 0:
                    for axis in range(3):
                        own[axis] = uniform(key, 100 + axis) * motion.size_m[axis]
                if motion.model == GAUSS_MARKOV:
                    _gauss_markov(own, key, round_, motion)
                at[0], at[1], at[2] = own[0], own[1], own[2]


@kernel
def _waypoint(
    own: np.ndarray,
    k: int,
    key: Any,
    round_: int,
    width_m: float,
    depth_m: float,
    slowest: float,
    fastest: float,
) -> None:
    draw = 0
    if round_ == 0:
        # The stationary state: long legs and slow speeds are likelier, as they last longer.
        while True:
            x, y = uniform(key, draw) * width_m, uniform(key, draw + 1) * depth_m
            own[k + 2], own[k + 3] = (
                uniform(key, draw + 2) * width_m,
                uniform(key, draw + 3) * depth_m,
            )
            length_m = math.hypot(own[k + 2] - x, own[k + 3] - y)
            draw += 5
            if uniform(key, draw - 1) * math.hypot(width_m, depth_m) < length_m:
                break
        along = uniform(key, draw)
        own[k], own[k + 1] = x + along * (own[k + 2] - x), y + along * (own[k + 3] - y)
        own[k + 4] = slowest * (fastest / slowest) ** uniform(key, draw + 1)
        return
    left_s = 1.0
    while True:
        east_m, north_m = own[k + 2] - own[k], own[k + 3] - own[k + 1]
        needed_s = math.sqrt(east_m * east_m + north_m * north_m) / own[k + 4]
        if needed_s > left_s:
            own[k] += east_m * left_s / needed_s
            own[k + 1] += north_m * left_s / needed_s
            return
        left_s -= needed_s
        own[k], own[k + 1] = own[k + 2], own[k + 3]
        own[k + 2], own[k + 3] = uniform(key, draw) * width_m, uniform(key, draw + 1) * depth_m
        own[k + 4] = slowest + uniform(key, draw + 2) * (fastest - slowest)
        draw += 3


@kernel
def _gauss_markov(own: np.ndarray, key: Any, round_: int, motion: Motion) -> None:
    """State is position, velocity and mean velocity. Walls reflect all three."""
    if round_ == 0:
        speed = motion.slowest + uniform(key, 103) * (motion.fastest - motion.slowest)
        heading = 2 * math.pi * uniform(key, 104)
        own[6], own[7], own[9] = speed * math.cos(heading), speed * math.sin(heading), speed
    memory = motion.memory if round_ else 0.0
    noise = SPEED_NOISE * own[9] * math.sqrt(1 - memory * memory)
    for axis in range(3 if motion.size_m[2] else 2):
        size_m = motion.size_m[axis]
        own[3 + axis] = (
            memory * own[3 + axis] + (1 - memory) * own[6 + axis] + noise * normal(key, axis)
        )
        own[axis] = (own[axis] + own[3 + axis]) % (2 * size_m)
        if own[axis] > size_m:
            own[axis] = 2 * size_m - own[axis]
            own[3 + axis], own[6 + axis] = -own[3 + axis], -own[6 + axis]


@kernel
def _manhattan(own: np.ndarray, at: np.ndarray, key: Any, round_: int, motion: Motion) -> None:
    """State is the last crossing, the direction, metres since the crossing, and speed."""
    blocks = (int(motion.size_m[0] // motion.block_m), int(motion.size_m[1] // motion.block_m))
    block_m = (motion.size_m[0] / blocks[0], motion.size_m[1] / blocks[1])
    if round_ == 0:
        own[0], own[1] = (
            int(uniform(key, 0) * (blocks[0] + 1)),
            int(uniform(key, 1) * (blocks[1] + 1)),
        )
        own[2], own[3] = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0))[
            int(uniform(key, 2) * 4)
        ]
        if not (0 <= own[0] + own[2] <= blocks[0] and 0 <= own[1] + own[3] <= blocks[1]):
            own[2], own[3] = -own[2], -own[3]
        own[4] = uniform(key, 3) * block_m[0 if own[2] else 1]
        own[5] = motion.slowest + uniform(key, 4) * (motion.fastest - motion.slowest)
    else:
        own[4] += own[5]
    draw = 5
    while own[4] >= block_m[0 if own[2] else 1]:
        own[4] -= block_m[0 if own[2] else 1]
        own[0], own[1] = own[0] + own[2], own[1] + own[3]
        while True:  # straight on half the time, left or right a quarter each, but never out
            pick, east, north = uniform(key, draw), own[2], own[3]
            draw += 1
            if pick >= 0.5:
                east, north = (-north, east) if pick < 0.75 else (north, -east)
            if 0 <= own[0] + east <= blocks[0] and 0 <= own[1] + north <= blocks[1]:
                break
        own[2], own[3] = east, north
    at[0], at[1] = own[0] * block_m[0] + own[2] * own[4], own[1] * block_m[1] + own[3] * own[4]
