"""Where the sites stand, and TR 38.901's constants for them."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ransim_fast.scenario import Scenario


class Propagation(NamedTuple):
    """Path loss in dB is an intercept plus slopes on lg(distance in m) and lg(carrier in GHz)."""

    site_height_m: float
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
    "umi": Propagation(10, 32.4, 21, 9.5, 22.4, 35.3, 21.3, 0.3, (4, 10), (7.82, 13)),
    "uma": Propagation(25, 28, 22, 9, 13.54, 39.08, 20, 0.6, (4, 37), (6, 50)),
}


def positions_m(scenario: Scenario) -> np.ndarray:
    """(cells, 2): the listed sites, or a hexagonal grid filled ring by ring around the origin."""
    if scenario.sites:
        return np.array([(site.x_m, site.y_m) for site in scenario.sites], float)
    points = _unit_grid()[: scenario.cells]
    return (points - points.mean(0)) * scenario.network.site_spacing_m


@lru_cache(maxsize=64)
def coupling(scenario: Scenario) -> np.ndarray:
    """(cells, cells): roughly how much each cell disturbs another; 1 between close neighbours."""
    points = positions_m(scenario)
    distance_m = np.linalg.norm(points[:, None] - points, axis=-1).clip(1)
    np.fill_diagonal(distance_m, np.inf)
    typical_m = np.median(distance_m.min(1)) if scenario.cells > 1 else 1
    return ((typical_m / distance_m) ** 3.5).clip(max=1).astype(np.float32)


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


def by_site(scenario: Scenario, key: str, default: float) -> np.ndarray:
    """A key of the listed sites, or `default` where it is unset."""
    given = [getattr(site, key) for site in scenario.sites] or [None] * scenario.cells
    return np.array([default if value is None else value for value in given], float)


def heights_m(scenario: Scenario) -> np.ndarray:
    return by_site(scenario, "height_m", PROPAGATION[scenario.radio.model].site_height_m)


def budgets_db(scenario: Scenario) -> np.ndarray:
    """Each site's full power over the noise."""
    return by_site(scenario, "power_dbm", scenario.radio.power_dbm) - scenario.radio.noise_dbm


def snr_db(scenario: Scenario, ground_m: np.ndarray) -> np.ndarray:
    """At distances (..., cells) from the sites, at full power and without shadowing."""
    height_m = heights_m(scenario)
    intercepts_db, slopes = loss_lines(scenario, height_m)
    distance_m = np.hypot(ground_m.clip(10), height_m - scenario.users.height_m)
    loss_db = intercepts_db + slopes[:, None] * np.log10(distance_m)[..., None, :]
    return budgets_db(scenario) - loss_db.max(-2)
