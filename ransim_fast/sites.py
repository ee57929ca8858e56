"""Where the sites stand, and TR 38.901's constants for them."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ransim_fast.radio.keys import HALLS
from ransim_fast.scenario import Scenario, geometry


class Propagation(NamedTuple):
    """Path loss in dB is an intercept plus slopes on lg(distance in m) and lg(carrier in GHz)."""

    los_db: float
    los_slope: float
    breakpoint_slope: float
    nlos_db: float
    nlos_slope: float
    nlos_carrier_slope: float
    nlos_height_slope: float
    los_shadowing: tuple[float, float]  # standard deviation in dB, correlation distance in m
    nlos_shadowing: tuple[float, float]


PROPAGATION = {
    "umi": Propagation(32.4, 21, 9.5, 22.4, 35.3, 21.3, 0.3, (4, 10), (7.82, 13)),
    "uma": Propagation(28, 22, 9, 13.54, 39.08, 20, 0.6, (4, 37), (6, 50)),
}


def positions_m(scenario: Scenario) -> np.ndarray:
    """(cells, 2): the listed sites, a hall's rows, or hexagonal rings around the origin."""
    network = scenario.network
    if scenario.sites:
        points = np.array([(site.x_m, site.y_m) for site in scenario.sites], float)
    elif scenario.radio.model in HALLS:
        hall = geometry.gridded_hall(network)
        points = _hall_grid(hall) * network.site_spacing_m + np.divide(hall[:2], 2)
    else:
        points = _unit_grid()[: network.site_count]
        points = (points - points.mean(0)) * network.site_spacing_m
        if network.sectors:
            points = _as_pairs(points @ [1, 1j] * grid_turn(scenario))
    return points.repeat(network.sectors or 1, axis=0)


def grid_turn(scenario: Scenario) -> complex:
    """The way to a site's first neighbour. Three sectors each face one, as in TR 38.901."""
    angle = math.radians(geometry.FIRST_AZIMUTH_DEG) if scenario.network.sectors else 0
    return complex(math.cos(angle), math.sin(angle))


def aims(scenario: Scenario) -> np.ndarray:
    """(cells,): the way that each sector faces, as x + iy; 0 for a cell that is no sector."""
    listed = scenario.cell_sites[:: scenario.network.sectors or 1]
    angles = np.radians([geometry.azimuths_deg(scenario.network, site) for site in listed]).ravel()
    return np.nan_to_num(np.cos(angles) + 1j * np.sin(angles))


def wrap_shifts_m(scenario: Scenario) -> np.ndarray:
    """From a site to itself, and with wraparound to its six nearest copies, as x + iy."""
    network, sixth = scenario.network, np.exp(1j * math.pi / 3)
    if not network.wraparound:
        return np.zeros(1, complex)
    along, across = geometry.WRAP_STEPS[network.site_count]
    shift_m = (along + across * sixth) * network.site_spacing_m * grid_turn(scenario)
    return np.r_[0, shift_m * sixth ** np.arange(6)]


def hall_m(scenario: Scenario) -> tuple[float, float] | None:
    """Its length and width, if the users are within walls."""
    network = scenario.network
    if scenario.radio.model in HALLS and not scenario.sites:
        return geometry.gridded_hall(network)[:2]
    length_m, width_m = network.hall_length_m, network.hall_width_m
    return (length_m, width_m) if length_m and width_m else None


def home_boxes_m(scenario: Scenario) -> np.ndarray:
    """(cells, 4): west, south, east and north of where each cell's users live."""
    network, is_even = scenario.network, bool(scenario.users.spread)
    points, walls_m = positions_m(scenario), hall_m(scenario)
    reach_m: Any = network.site_spacing_m / math.sqrt(3) if is_even else scenario.users.radius_m
    if is_even and walls_m:  # in equal tiles, whatever the margin around the sites
        hall = geometry.gridded_hall(network)
        reach_m = np.divide(walls_m, (2 * hall.columns, 2 * hall.rows))
        points = _hall_grid(hall) * 2 * reach_m + np.divide(walls_m, 2)
        points = points.repeat(network.sectors or 1, axis=0)
    boxes = np.c_[points - reach_m, points + reach_m]
    return boxes.clip(0, walls_m * 2) if walls_m else boxes


def centres_m(scenario: Scenario) -> np.ndarray:
    """(cells, 2): roughly the middle of what each cell covers, which is ahead of a sector."""
    points = positions_m(scenario)
    gaps_m = np.linalg.norm(points[:, None] - points, axis=-1)
    apart_m = np.where(gaps_m < geometry.SAME_PLACE_M, np.inf, gaps_m).min(1)
    users = scenario.users
    ahead_m = np.minimum(
        apart_m, scenario.network.site_spacing_m if users.spread else 2 * users.radius_m
    )
    return points + _as_pairs(aims(scenario) * ahead_m / 3)


@lru_cache(maxsize=64)
def coupling(scenario: Scenario) -> np.ndarray:
    """(cells, cells): roughly how much each cell disturbs another; 1 between close neighbours."""
    points, shifts_m = centres_m(scenario), _as_pairs(wrap_shifts_m(scenario))[:, None, None]
    distance_m = np.linalg.norm(points[:, None] - points - shifts_m, axis=-1).min(0).clip(1)
    np.fill_diagonal(distance_m, np.inf)
    typical_m = np.median(distance_m.min(1)) if scenario.cells > 1 else 1
    return ((typical_m / distance_m) ** 3.5).clip(max=1).astype(np.float32)


def _as_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=1)


def _hall_grid(hall: geometry.Hall) -> np.ndarray:
    """Row by row, a unit apart, around the origin."""
    points = np.indices((hall.rows, hall.columns)).reshape(2, -1).T[:, ::-1]
    return points - points.mean(0)


@lru_cache(maxsize=1)
def _unit_grid() -> np.ndarray:
    a, b = np.mgrid[-10:11, -10:11].reshape(2, -1)
    x, y = a + b / 2, b * math.sqrt(3) / 2
    order = np.lexsort((np.arctan2(y, x) % math.tau, a * a + a * b + b * b))
    return np.stack([x, y], axis=1)[order]


def loss_lines(scenario: Scenario, height_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Intercepts (3, cells) and slopes (3,) on lg(distance). The largest line is the path loss."""
    radio, user_m = scenario.radio, scenario.users.height_m
    model = PROPAGATION[radio.model]
    lg_carrier = math.log10(radio.carrier_ghz)
    breakpoint_m = 4 * (height_m - 1) * (user_m - 1) * radio.carrier_ghz * 1e9 / 3e8
    near = np.full_like(height_m, model.los_db + 20 * lg_carrier)
    far = near - model.breakpoint_slope * np.log10(breakpoint_m**2 + (height_m - user_m) ** 2)
    if radio.line_of_sight:
        return np.stack([near, far, near]), np.array([model.los_slope, 40, model.los_slope])
    blocked = model.nlos_db + model.nlos_carrier_slope * lg_carrier
    blocked -= model.nlos_height_slope * (user_m - 1.5)
    intercepts = np.stack([near, far, np.full_like(height_m, blocked)])
    return intercepts, np.array([model.los_slope, 40, model.nlos_slope])


def shadowing(scenario: Scenario) -> tuple[float, float]:
    model = PROPAGATION[scenario.radio.model]
    return model.los_shadowing if scenario.radio.line_of_sight else model.nlos_shadowing


def by_site(scenario: Scenario, key: str, default: float) -> np.ndarray:
    """A key of the listed sites, or `default` where it is unset."""
    given = [site and getattr(site, key) for site in scenario.cell_sites]
    return np.array([default if value is None else value for value in given], float)


def heights_m(scenario: Scenario) -> np.ndarray:
    return by_site(scenario, "height_m", scenario.radio.site_height_m)


def budgets_db(scenario: Scenario) -> np.ndarray:
    """Each site's full power over the noise."""
    return by_site(scenario, "power_dbm", scenario.radio.power_dbm) - scenario.radio.noise_dbm


def snr_db(scenario: Scenario, ground_m: np.ndarray) -> np.ndarray:
    """At distances (..., cells) from the sites, at full power, with no shadowing or terrain."""
    height_m = heights_m(scenario)
    intercepts_db, slopes = loss_lines(scenario, height_m)
    distance_m = np.hypot(ground_m.clip(10), height_m - scenario.users.height_m)
    loss_db = intercepts_db + slopes[:, None] * np.log10(distance_m)[..., None, :]
    return budgets_db(scenario) - loss_db.max(-2)
