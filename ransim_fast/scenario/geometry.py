"""The keys that put a network on a terrain, and what they must satisfy together."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from ransim_fast.errors import InputError
from ransim_fast.radio.keys import HALLS, Radio
from ransim_fast.scenario.sections import Network, Site, Users

# By its number of sites, the steps along the grid's two axes after which a network repeats.
WRAP_STEPS = {3: (1, 1), 7: (2, 1), 19: (3, 2), 37: (4, 3), 61: (5, 4)}
TERRAIN_KEYS = {
    "network": ("sectors", "wraparound", "hall_length_m", "hall_width_m"),
    "radio": ("tilt_deg", "antenna_elements", "clutter"),
    "users": ("spread", "min_distance_m", "indoor_share", "high_loss_share"),
}
OFFICE_ASPECT = 120 / 50
LEAST_URBAN_HEIGHT_M = 1.1  # the breakpoint is counted from 1 m up
SAME_PLACE_M, SAME_AZIMUTH_DEG, SAME_TILT_DEG = 3, 10, 3
FIRST_AZIMUTH_DEG = 30


class Hall(NamedTuple):
    """Its south-west corner is the origin, and its grid of sites is centred in it."""

    length_m: float
    width_m: float
    columns: int
    rows: int


def terrain_keys(
    network: Network, sites: Sequence[Site], radio: Radio, users: Users
) -> dict[str, Any]:
    found: dict[str, Any] = {"radio.model": radio.model} if radio.model in HALLS else {}
    if radio.line_of_sight == "random":
        found["radio.line_of_sight"] = "random"
    for name, table in {"network": network, "radio": radio, "users": users}.items():
        found |= table.given(name, TERRAIN_KEYS[name])
    for index, site in enumerate(sites):
        found |= site.given(f"sites[{index}]", ("azimuth_deg", "tilt_deg"))
    return found


def azimuths_deg(network: Network, site: Site | None) -> list[float]:
    """Of a site's cells; NaN for one that radiates evenly all round."""
    sectors, default = network.sectors or 1, FIRST_AZIMUTH_DEG if network.sectors else math.nan
    first = site.or_else("azimuth_deg", default) if site else default
    return [first + 360 * k / sectors for k in range(sectors)]


def tilt_deg(radio: Radio, site: Site | None) -> float:
    usual = radio.or_else("tilt_deg", 20 if radio.model in HALLS else 12)
    return site.or_else("tilt_deg", usual) if site else usual


def gridded_hall(network: Network) -> Hall:
    """Of the full grids that fit, the one most like the hall in shape."""
    count, spacing_m = network.site_count, network.site_spacing_m
    halls = [
        Hall(
            network.hall_length_m or count // rows * spacing_m,
            network.hall_width_m or rows * spacing_m,
            count // rows,
            rows,
        )
        for rows in range(1, count + 1)
        if count % rows == 0
    ]
    aspect = halls[0].length_m / halls[0].width_m if network.hall_length_m else OFFICE_ASPECT
    fitting = [
        hall
        for hall in halls
        if (hall.columns - 1) * spacing_m <= hall.length_m
        and (hall.rows - 1) * spacing_m <= hall.width_m
    ]
    if not fitting:
        raise InputError(
            f"no grid of {count} sites, network.site_spacing_m = {spacing_m:g} apart, fits "
            f"network.hall_length_m = {halls[0].length_m:g} by hall_width_m = {halls[0].width_m:g}"
        )
    return min(fitting, key=lambda hall: abs(math.log(hall.columns / hall.rows / aspect)))


def check_geometry(network: Network, sites: Sequence[Site], radio: Radio, users: Users) -> None:
    _check_counts(network, sites)
    if radio.model not in HALLS and users.height_m < LEAST_URBAN_HEIGHT_M:
        raise InputError(
            f"users.height_m must be {LEAST_URBAN_HEIGHT_M} or more, unless radio.model is a hall's"
        )
    if keys := terrain_keys(network, sites, radio, users):
        _check_needs(keys, network, sites, radio, users)
        _check_room(network, sites, radio, users)


def _check_counts(network: Network, sites: Sequence[Site]) -> None:
    sectors = network.sectors or 1
    if sites and len(sites) * sectors != network.cells:
        each = f", each with network.sectors = {sectors}" * (sectors > 1)
        raise InputError(
            f"network.cells is {network.cells}, but {len(sites)} sites are listed{each}"
        )
    if network.cells % sectors:
        raise InputError(
            f"network.cells is {network.cells}, which is no multiple of network.sectors = "
            f"{sectors}. It counts sectors: {network.cells} sites have {network.cells * sectors}"
        )


def _check_needs(
    keys: dict[str, Any], network: Network, sites: Sequence[Site], radio: Radio, users: Users
) -> None:
    """No key is silently idle."""
    is_hall, model = radio.model in HALLS, f'not "{radio.model}"'
    is_aimed = [not math.isnan(azimuths_deg(network, site)[0]) for site in sites]
    streets = (not is_hall, f'radio.model = "uma" or "umi", {model}')
    hall = (is_hall, f'radio.model = "inh" or "inf", {model}')
    grid = (not sites, "the grid of sites, and not listed [[sites]]")
    sector = "network.sectors, or a site's azimuth_deg"
    aimed = (bool(network.sectors) or any(is_aimed), sector)
    needs = {
        "network.wraparound": [streets, grid],
        "network.hall_length_m": [hall, (bool(network.hall_width_m), "network.hall_width_m")],
        "network.hall_width_m": [hall, (bool(network.hall_length_m), "network.hall_length_m")],
        "radio.clutter": [(radio.model == "inf", f'radio.model = "inf", {model}')],
        "radio.tilt_deg": [aimed],
        "radio.antenna_elements": [aimed],
        "users.spread": [grid],
        "users.indoor_share": [streets],
        "users.high_loss_share": [(bool(users.indoor_share), "users.indoor_share")],
        **{f"sites[{i}].tilt_deg": [(own, sector)] for i, own in enumerate(is_aimed)},
    }
    for key in keys:
        for is_met, need in needs.get(key, ()):
            if not is_met:
                raise InputError(f"{key} needs {need}")


def _check_room(network: Network, sites: Sequence[Site], radio: Radio, users: Users) -> None:
    if network.wraparound and network.site_count not in WRAP_STEPS:
        counts = ", ".join(str(count * (network.sectors or 1)) for count in WRAP_STEPS)
        raise InputError(
            f"network.wraparound needs sites that tile the plane, so network.cells must be "
            f"one of {counts}, not {network.cells}"
        )
    if users.spread and users.radius_m != Users().radius_m:
        raise InputError('users.radius_m needs users.spread = "disc", not "even"')
    what = "half of network.site_spacing_m" if users.spread else "users.radius_m"
    most_m = network.site_spacing_m / 2 if users.spread else users.radius_m
    if (users.min_distance_m or 0) > 0.9 * most_m:
        raise InputError(
            f"users.min_distance_m ({users.min_distance_m:g}) leaves users no room: "
            f"it may be 90% of {what} ({most_m:g})"
        )
    if radio.model in HALLS and not sites:
        gridded_hall(network)
    if (length_m := network.hall_length_m) and (width_m := network.hall_width_m):
        for index, site in enumerate(sites):
            if not (0 <= site.x_m <= length_m and 0 <= site.y_m <= width_m):
                raise InputError(
                    f"sites[{index}] is outside the hall, which reaches from (0, 0) to "
                    f"network.hall_length_m and hall_width_m, ({length_m:g}, {width_m:g})"
                )


def check_jamming(network: Network, sites: Sequence[Site], radio: Radio) -> None:
    """Of what a user describes. A stored scenario opens whatever its sites."""
    places = [(s.x_m, s.y_m, s.height_m or radio.site_height_m) for s in sites]
    for (i, one), (j, other) in combinations(enumerate(sites), 2):
        if math.dist(places[i], places[j]) < SAME_PLACE_M and _aim_alike(
            network, radio, one, other
        ):
            raise InputError(
                f"sites[{i}] and sites[{j}] stand in one place and cover the same ground, so they "
                "can only jam each other. For sectors, list the site once with network.sectors, "
                "or give each an azimuth_deg of its own"
            )


def _aim_alike(network: Network, radio: Radio, one: Site, other: Site) -> bool:
    first, second = azimuths_deg(network, one)[0], azimuths_deg(network, other)[0]
    if math.isnan(first) or math.isnan(second):
        return math.isnan(first) and math.isnan(second)
    turn_deg = abs(math.remainder(first - second, 360 / (network.sectors or 1)))
    tilted_deg = abs(tilt_deg(radio, one) - tilt_deg(radio, other))
    return turn_deg < SAME_AZIMUTH_DEG and tilted_deg < SAME_TILT_DEG
