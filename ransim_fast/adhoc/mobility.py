"""How nodes move. Each model is a kernel that places a node in round 0, and moves it after."""

import math
from typing import Any, NamedTuple, get_args

import numpy as np

from ransim_fast.adhoc.kernel import kernel, mix, normal, record, uniform
from ransim_fast.adhoc.scenario import AdHocScenario, Model

WAYPOINT, GAUSS_MARKOV, MANHATTAN, GROUPS, STATIC = range(len(get_args(Model)))
WALKER = record(x_m=float, y_m=float, goal_x_m=float, goal_y_m=float, speed=float)
DRIFTER = record(
    position_m=(float, 3), velocity=(float, 3), mean_velocity=(float, 3), mean_speed=float
)
# The last crossing, in blocks; the direction, as a unit step; and the way since that crossing.
DRIVER = record(column=float, row=float, east=float, north=float, along_m=float, speed=float)
# A group's member strays around its own copy of the group's walker.
STATE = record(walker=WALKER, stray=WALKER, drifter=DRIFTER, driver=DRIVER)
PLACE_DRAWS, SPEED_DRAW, HEADING_DRAW = 100, 103, 104  # labels, clear of a round's other draws
DIRECTIONS = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0))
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
    def of(cls, scenario: AdHocScenario) -> Motion:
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


def advance(
    motion: Motion, seeds: np.ndarray, rounds: np.ndarray, state: np.ndarray, position_m: np.ndarray
) -> None:
    """Into `position_m`: place an episode's nodes in its round 0, or move them for a second."""
    moves = {WAYPOINT: _walk, GROUPS: _walk, MANHATTAN: _drive}  # each compiles when first needed
    moves.get(motion.model, _drift)(motion, seeds, rounds, state, position_m)


@kernel
def _walk(
    motion: Motion, seeds: np.ndarray, rounds: np.ndarray, state: np.ndarray, position_m: np.ndarray
) -> None:
    width_m, depth_m, _ = motion.size_m
    slowest, fastest = motion.slowest, motion.fastest
    across_m = 2 * motion.radius_m if motion.model == GROUPS else 0.0
    for e in range(len(seeds)):
        round_ = rounds[e]
        moment = mix(mix(seeds[e], 1), round_)
        for i in range(state.shape[1]):
            key, walker, stray = mix(moment, i), state[e, i].walker, state[e, i].stray
            if motion.model == GROUPS:
                slow, fast = STRAY_SPEED * slowest, STRAY_SPEED * fastest
                _waypoint(stray, key, round_, across_m, across_m, slow, fast)
                key = mix(~moment, i // motion.group_size)
            _waypoint(walker, key, round_, width_m - across_m, depth_m - across_m, slowest, fastest)
            position_m[e, i, 0], position_m[e, i, 1] = (
                walker.x_m + stray.x_m,
                walker.y_m + stray.y_m,
            )


@kernel
def _waypoint(
    own: Any, key: Any, round_: int, width_m: float, depth_m: float, slowest: float, fastest: float
) -> None:
    draw = 0
    if round_ == 0:
        # The stationary state: long legs and slow speeds are likelier, as they last longer.
        while True:
            x, y = uniform(key, draw) * width_m, uniform(key, draw + 1) * depth_m
            own.goal_x_m = uniform(key, draw + 2) * width_m
            own.goal_y_m = uniform(key, draw + 3) * depth_m
            length_m = math.hypot(own.goal_x_m - x, own.goal_y_m - y)
            draw += 5
            if uniform(key, draw - 1) * math.hypot(width_m, depth_m) < length_m:
                break
        along = uniform(key, draw)
        own.x_m, own.y_m = x + along * (own.goal_x_m - x), y + along * (own.goal_y_m - y)
        own.speed = slowest * (fastest / slowest) ** uniform(key, draw + 1)
        return
    left_s = 1.0
    while True:
        east_m, north_m = own.goal_x_m - own.x_m, own.goal_y_m - own.y_m
        needed_s = math.sqrt(east_m * east_m + north_m * north_m) / own.speed
        if needed_s > left_s:
            own.x_m += east_m * left_s / needed_s
            own.y_m += north_m * left_s / needed_s
            return
        left_s -= needed_s
        own.x_m, own.y_m = own.goal_x_m, own.goal_y_m
        own.goal_x_m, own.goal_y_m = uniform(key, draw) * width_m, uniform(key, draw + 1) * depth_m
        own.speed = slowest + uniform(key, draw + 2) * (fastest - slowest)
        draw += 3


@kernel
def _drift(
    motion: Motion, seeds: np.ndarray, rounds: np.ndarray, state: np.ndarray, position_m: np.ndarray
) -> None:
    for e in range(len(seeds)):
        moment = mix(mix(seeds[e], 1), rounds[e])
        for i in range(state.shape[1]):
            key, own = mix(moment, i), state[e, i].drifter
            if rounds[e] == 0:
                for axis in range(3):
                    own.position_m[axis] = uniform(key, PLACE_DRAWS + axis) * motion.size_m[axis]
            if motion.model == GAUSS_MARKOV:
                _gauss_markov(own, key, rounds[e], motion)
            for axis in range(3):
                position_m[e, i, axis] = own.position_m[axis]


@kernel
def _gauss_markov(own: Any, key: Any, round_: int, motion: Motion) -> None:
    """Walls reflect the position, the velocity and the mean velocity."""
    place, velocity, mean = own.position_m, own.velocity, own.mean_velocity
    if round_ == 0:
        speed = motion.slowest + uniform(key, SPEED_DRAW) * (motion.fastest - motion.slowest)
        heading = 2 * math.pi * uniform(key, HEADING_DRAW)
        mean[0], mean[1], own.mean_speed = (
            speed * math.cos(heading),
            speed * math.sin(heading),
            speed,
        )
    memory = motion.memory if round_ else 0.0
    noise = SPEED_NOISE * own.mean_speed * math.sqrt(1 - memory * memory)
    for axis in range(3 if motion.size_m[2] else 2):
        size_m = motion.size_m[axis]
        velocity[axis] = (
            memory * velocity[axis] + (1 - memory) * mean[axis] + noise * normal(key, axis)
        )
        place[axis] = (place[axis] + velocity[axis]) % (2 * size_m)
        if place[axis] > size_m:
            place[axis] = 2 * size_m - place[axis]
            velocity[axis], mean[axis] = -velocity[axis], -mean[axis]


@kernel
def _drive(
    motion: Motion, seeds: np.ndarray, rounds: np.ndarray, state: np.ndarray, position_m: np.ndarray
) -> None:
    width_m, depth_m, _ = motion.size_m
    columns, rows = int(width_m // motion.block_m), int(depth_m // motion.block_m)
    wide_m, deep_m = width_m / columns, depth_m / rows
    for e in range(len(seeds)):
        moment = mix(mix(seeds[e], 1), rounds[e])
        for i in range(state.shape[1]):
            key, own = mix(moment, i), state[e, i].driver
            if rounds[e] == 0:
                own.column = int(uniform(key, 0) * (columns + 1))
                own.row = int(uniform(key, 1) * (rows + 1))
                own.east, own.north = DIRECTIONS[int(uniform(key, 2) * 4)]
                if not (0 <= own.column + own.east <= columns and 0 <= own.row + own.north <= rows):
                    own.east, own.north = -own.east, -own.north
                own.along_m = uniform(key, 3) * (wide_m if own.east else deep_m)
                own.speed = motion.slowest + uniform(key, 4) * (motion.fastest - motion.slowest)
            else:
                own.along_m += own.speed
            draw = 5
            while own.along_m >= (wide_m if own.east else deep_m):
                own.along_m -= wide_m if own.east else deep_m
                own.column, own.row = own.column + own.east, own.row + own.north
                while True:  # straight on half the time, left or right a quarter each, never out
                    pick, east, north = uniform(key, draw), own.east, own.north
                    draw += 1
                    if pick >= 0.5:
                        east, north = (-north, east) if pick < 0.75 else (north, -east)
                    if 0 <= own.column + east <= columns and 0 <= own.row + north <= rows:
                        break
                own.east, own.north = east, north
            position_m[e, i, 0] = own.column * wide_m + own.east * own.along_m
            position_m[e, i, 1] = own.row * deep_m + own.north * own.along_m
