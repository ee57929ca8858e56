"""Translates a scenario into the engine's terrain (`_core/terrain.pxd`), by TR 38.901."""

import math
from typing import Any, NamedTuple

import numpy as np

from ransim_fast import sites
from ransim_fast._core.engine import SIZES
from ransim_fast.radio.keys import HALLS
from ransim_fast.scenario import Scenario, geometry, population

PER_LOG2_M2 = math.log10(2) / 2  # turns a slope on lg(distance) into the engine's
SCENES = {"uma": 0, "umi": 0, "inh": 1, "inf": 2}
SIGHT_DECAY_M = {"uma": 63, "umi": 36}
WALL_SHADOWING = (7, 7)  # table 7.5-6: standard deviation in dB, correlation distance in m
NO_LIMIT_M = 1e9


class Line(NamedTuple):
    """A path loss of table 7.4.1-1 in dB, and the standard deviation of its shadowing."""

    intercept_db: float
    slope: float  # on lg(distance in m)
    carrier_slope: float  # on lg(carrier in GHz)
    sd_db: float

    def at_1m_db(self, scenario: Scenario) -> float:
        return self.intercept_db + self.carrier_slope * math.log10(scenario.radio.carrier_ghz)


class Clutter(NamedTuple):
    """Table 7.8-7's, with the losses of a site within it and of one above it."""

    density: float
    size_m: float
    height_m: float
    within: Line
    above: Line


OFFICE_CLEAR, OFFICE_BLOCKED = Line(32.4, 17.3, 20, 3), Line(17.3, 38.3, 24.9, 8.03)
FACTORY_CLEAR = Line(31.84, 21.5, 19, 4.3)
CLUTTERS = {
    "sparse": Clutter(0.2, 10, 2, Line(33, 25.5, 20, 5.7), Line(32.4, 23, 20, 5.9)),
    "dense": Clutter(0.6, 2, 6, Line(18.6, 35.7, 20, 7.2), Line(33.63, 21.9, 20, 4)),
}


def terrain_of(scenario: Scenario) -> dict[str, Any] | None:
    if not scenario.terrain_keys:
        return None
    return {
        "homes": _homes(scenario),
        "antennas": _antennas(scenario),
        "losses": _losses(scenario),
        "sight": _sight(scenario),
        "buildings": _buildings(scenario),
        "wrap": _wrap(scenario),
        "user_height_m": scenario.users.height_m,
    }


def _by_cell(values: Any) -> list[Any]:
    return np.pad(values, (0, SIZES["cells"] - len(values)), "edge").tolist()


def _homes(scenario: Scenario) -> dict[str, Any]:
    network, users = scenario.network, scenario.users
    is_even, is_hall = bool(users.spread), scenario.radio.model in HALLS
    west, south, east, north = map(_by_cell, sites.home_boxes_m(scenario).T)
    sides = sites.grid_turn(scenario) * np.exp(1j * math.pi / 3 * np.arange(3))
    wedge_cos = math.cos(math.pi / (network.sectors or 3))
    return {
        "west_m": west,
        "east_m": east,
        "south_m": south,
        "north_m": north,
        "least_m": users.min_distance_m or 0,
        "most_m": NO_LIMIT_M if is_even else users.radius_m,
        "side_m": network.site_spacing_m / 2 if is_even and not is_hall else NO_LIMIT_M,
        "side_x": sides.real.tolist(),
        "side_y": sides.imag.tolist(),
        # The wedges of a hall's tile differ in area, so they would not be evenly filled.
        "wedge_cos": -2 if is_even and is_hall else wedge_cos,
        "is_even": is_even,
    }


def _antennas(scenario: Scenario) -> dict[str, Any]:
    aims, height_m = sites.aims(scenario), sites.heights_m(scenario)
    places = np.c_[sites.positions_m(scenario), height_m].tolist()
    tilts = [geometry.tilt_deg(scenario.radio, site) for site in scenario.cell_sites]
    return {
        "height_m": _by_cell(height_m),
        "is_sector": _by_cell((aims != 0).astype(float)),
        "azimuth_x": _by_cell(aims.real),
        "azimuth_y": _by_cell(aims.imag),
        "tilt_sin": _by_cell(np.sin(np.radians(tilts))),
        "mast": _by_cell([places.index(place) for place in places]),
        "elements": scenario.radio.antenna_elements or 10,
    }


def _factory_lines(scenario: Scenario, height_m: float) -> tuple[Line, Line]:
    """The larger counts: low in dense clutter, the loss is never below that in sparse."""
    clutter = CLUTTERS[scenario.radio.clutter or "sparse"]
    if height_m > clutter.height_m:
        return clutter.above, clutter.above
    return clutter.within, CLUTTERS["sparse"].within


def _losses(scenario: Scenario) -> dict[str, Any]:
    radio = scenario.radio
    breakpoint_slope = height_slope = 0.0
    if radio.model == "inf":
        clear, correlation_m = FACTORY_CLEAR, [10.0, 10.0]
        blocked = [_factory_lines(scenario, height_m) for height_m in sites.heights_m(scenario)]
    elif radio.model == "inh":
        clear, correlation_m = OFFICE_CLEAR, [10.0, 6.0]
        blocked = [(OFFICE_BLOCKED, OFFICE_BLOCKED)]
    else:
        model = sites.PROPAGATION[radio.model]
        clear = Line(model.los_db, model.los_slope, 20, model.los_shadowing[0])
        line = Line(
            model.nlos_db, model.nlos_slope, model.nlos_carrier_slope, model.nlos_shadowing[0]
        )
        blocked, correlation_m = [(line, line)], [model.los_shadowing[1], model.nlos_shadowing[1]]
        breakpoint_slope, height_slope = model.breakpoint_slope, model.nlos_height_slope
    first, second = zip(*blocked, strict=True)
    keep = np.exp(-population.stride_m(scenario) / np.r_[correlation_m, WALL_SHADOWING[1]])
    return {
        "clear_db": clear.at_1m_db(scenario),
        "clear_slope": clear.slope * PER_LOG2_M2,
        "far_db": clear.at_1m_db(scenario),
        "far_slope": (40 if breakpoint_slope else clear.slope) * PER_LOG2_M2,
        "breakpoint_slope": breakpoint_slope * math.log10(2),
        "breakpoint_per_m": 4 * radio.carrier_ghz * 1e9 / 3e8,
        "blocked_db": [_by_cell([a.at_1m_db(scenario) for a in own]) for own in (first, second)],
        "blocked_slope": [
            _by_cell([a.slope * PER_LOG2_M2 for a in own]) for own in (first, second)
        ],
        "blocked_per_height_db": height_slope,
        "least_ground_m2": 0 if radio.model in HALLS else 100,
        "clear_sd_db": clear.sd_db * radio.shadowing,
        "wall_sd_db": WALL_SHADOWING[0] * radio.shadowing,
        "blocked_sd_db": _by_cell([line.sd_db * radio.shadowing for line in first]),
        "keep": keep.tolist(),
        "renew": np.sqrt(1 - keep**2).tolist(),
    }


def _sight(scenario: Scenario) -> dict[str, Any]:
    radio, user_m = scenario.radio, scenario.users.height_m
    per_m = [1 / SIGHT_DECAY_M.get(radio.model, math.inf)]
    if radio.model == "inf":  # only the part of a path that runs below the clutter can be blocked
        clutter = CLUTTERS[radio.clutter or "sparse"]
        low_m, high_m = (own(sites.heights_m(scenario), user_m) for own in (np.minimum, np.maximum))
        below = ((clutter.height_m - low_m) / (high_m - low_m).clip(1e-9)).clip(0, 1)
        below[high_m <= clutter.height_m] = 1
        per_m = below * -math.log(1 - clutter.density) / clutter.size_m
    return {
        "scene": SCENES[radio.model],
        "least_draw": {True: -1, False: 1e9, "random": 0}[radio.line_of_sight],
        "draw_span": float(radio.line_of_sight == "random"),
        "per_m": _by_cell(per_m),
        "upstairs": float(radio.model == "uma"),
    }


def _buildings(scenario: Scenario) -> dict[str, Any]:
    """Tables 7.4.3-1 and -2: walls of concrete, with plain or with coated glass."""
    ghz = scenario.radio.carrier_ghz
    glass, coated, concrete = 10 ** (-np.array([2 + 0.2 * ghz, 23 + 0.3 * ghz, 5 + 4 * ghz]) / 10)
    passed = np.array([0.3 * glass + 0.7 * concrete, 0.7 * coated + 0.3 * concrete])
    return {
        "indoor_share": scenario.users.indoor_share or 0,
        "high_loss_share": scenario.users.or_else("high_loss_share", 0.5),
        "wall_db": (5 - 10 * np.log10(passed)).tolist(),
        "wall_sd_db": [4.4, 6.5],
    }


def _wrap(scenario: Scenario) -> dict[str, Any]:
    shifts = sites.wrap_shifts_m(scenario)[1:4] if scenario.network.wraparound else np.zeros(3)
    counts = np.linalg.pinv([shifts[:2].real, shifts[:2].imag])
    return {
        "shift_x": shifts.real.tolist(),
        "shift_y": shifts.imag.tolist(),
        "count_x": counts[:, 0].tolist(),
        "count_y": counts[:, 1].tolist(),
        "per_shift_m2": abs(shifts[0]) ** -2 if scenario.network.wraparound else 0,
    }
