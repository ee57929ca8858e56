"""What never changes in a scenario, as numbers without units: the model's idea of a network."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ransim_fast import Scenario, sites
from ransim_fast.engine.config import engine_for
from ransim_fast.radio import links
from ransim_fast.rules import KINDS
from ransim_fast.scenario import STUDY_CELLS, population
from ransim_fast.scenario.sections import Slice

PROBES = 32  # places in a cell at which its link is worked out
TERRAIN_PROBES = 256  # drawn users, who differ far more
LOW_POWER = 0.1


class LinkSurvey(NamedTuple):
    """Spectral efficiency at the probes, as (cells, probes). Only a terrain's are shadowed."""

    alone: np.ndarray  # full power, and silent neighbours
    usual: np.ndarray  # full power, and neighbours busy half of the time
    crowded: np.ndarray  # full power, and neighbours always busy
    low_alone: np.ndarray
    low_crowded: np.ndarray


def squash(ratio: np.ndarray | float) -> np.ndarray:
    """A ratio of any size, on a scale that a network can read."""
    return np.log(np.add(ratio, 0.01)) / 2 + 1


def _probed_gains(scenario: Scenario) -> np.ndarray:
    """(cells, probes, cells), over the noise."""
    if scenario.terrain_keys:
        return engine_for(scenario).survey(TERRAIN_PROBES).astype(float)
    turn = np.arange(PROBES)
    golden_angle = math.pi * (3 - math.sqrt(5))
    spiral = np.sqrt((turn + 0.5) / PROBES) * np.exp(1j * golden_angle * turn)
    places = sites.positions_m(scenario) @ [1, 1j]
    ground_m = np.abs((places[:, None] + scenario.users.radius_m * spiral)[..., None] - places)
    return 10 ** (sites.snr_db(scenario, ground_m) / 10)


@lru_cache(maxsize=16)
def survey(scenario: Scenario) -> LinkSurvey:
    gains = _probed_gains(scenario)
    signal = gains.max(-1)
    others = gains.sum(-1) - signal
    cases = [(1, 0), (1, 0.5), (1, 1), (LOW_POWER, 0), (LOW_POWER, 1)]
    sinr = np.stack([power * signal / (1 + busy * others) for power, busy in cases])
    return LinkSurvey(*links.efficiency(scenario.radio, 10 * np.log10(sinr)).clip(0.15))


def log_slowness(scenario: Scenario) -> LinkSurvey:
    """(cells,): the log of a bit's mean airtime in each case, against the usual efficiency."""
    link = survey(scenario)
    return LinkSurvey(*(np.log((1 / each).mean(-1) * link.usual.mean(-1)) for each in link))


def capacity_mbit_per_s(scenario: Scenario) -> np.ndarray:
    """(cells,): what each carries in the usual case, if its users all send alike."""
    return scenario.radio.bandwidth_mhz / (1 / survey(scenario).usual).mean(-1)


def mean_jobs_per_s(item: Slice) -> float:
    """In one cell, without bursts."""
    if item.users:
        return item.users * item.sender_rate_hz * item.sending_share
    return item.nominal_jobs_per_s * item.load


def profile(scenario: Scenario) -> np.ndarray:
    """(cells, slices, features)."""
    joined = population.announced_slice(scenario)
    shared = [*_timing(scenario), *_cells(scenario)]
    by_slice = [
        np.broadcast_arrays(*_slice(scenario, item, name == joined), *shared)
        for name, item in scenario.slices.items()
    ]
    return np.array(by_slice, np.float32).transpose(2, 0, 1).clip(-4, 4)


def _slice(scenario: Scenario, item: Slice, takes_groups: bool) -> list[np.ndarray | float]:
    carried, timing = capacity_mbit_per_s(scenario), links.timing_of(scenario.radio)
    has_jobs, deadline_s = item.kind != "full_buffer", item.deadline_s
    session_load = item.sender_rate_hz * item.sending_share * item.size_mbit / carried
    load = mean_jobs_per_s(item) * item.size_mbit / carried
    groups = scenario.groups
    group_load = session_load * (groups.min_sessions + groups.max_sessions) / 2
    of_jobs = [
        math.log(min(deadline_s, 5)) / 2 + 1.3,
        squash(min(item.sender_rate_hz * deadline_s, 30)) - 1,
        2 * min(item.size_spread, 1.5),
        squash((timing.slot_s + timing.processing_s) / deadline_s) + 1.3,
        min(timing.retransmit_s / deadline_s, 1.5) * (timing.block_error_rate > 0),
        min(item.jitter_s * item.rate_hz, 0.5) * 3,
    ]
    return [
        *(float(item.kind == kind) for kind in KINDS),
        *(value * has_jobs for value in of_jobs),
        *(value * (item.kind == "compute") for value in _gpus(scenario, item)),
        3 * load,
        squash(load),
        squash(session_load),
        float(item.users is not None),
        0 if item.users else math.log(min(max(item.session_s, 2), 200) / 20),
        1 - item.sending_share,
        takes_groups * math.sqrt(min(groups.count, 12) / 3),
        takes_groups * (groups.count > 0) * 2 * group_load,
        2 * math.sqrt(item.dedicated_share or 0),
        2 * math.sqrt(item.least_share),
        2 * (1 - item.max_share),
    ]


def _gpus(scenario: Scenario, item: Slice) -> list[np.ndarray | float]:
    edge, cloud, size = scenario.edge, scenario.cloud, scenario.cells / STUDY_CELLS
    jobs_per_s = sum(
        mean_jobs_per_s(own) for own in scenario.slices.values() if own.kind == "compute"
    )
    in_cloud_s = cloud.job_s * (1 / size + cloud.tenants)
    return [
        3 * edge.job_s / item.deadline_s,
        squash(edge.job_s * jobs_per_s),
        squash(in_cloud_s / item.deadline_s),
        squash(cloud.job_s * STUDY_CELLS * jobs_per_s),
        4 * cloud.round_trip_s / item.deadline_s,
    ]


def _timing(scenario: Scenario) -> list[np.ndarray | float]:
    control, network, users = scenario.control, scenario.network, scenario.users
    lends_exactly = network.lend_idle_share and scenario.is_served_by_event
    return [
        control.delay_s / 1.5 - 1,
        squash(control.delay_s + 0.05),
        control.delay_s % 1,
        min(control.notice_s - control.delay_s, 4) / 2,
        float(control.notice_s > 0),
        2.0 * network.lend_idle_share - 1,
        2.0 * lends_exactly - 1,
        2.0 * (scenario.radio.scheduler == "fair") - 1,
        math.log(min(network.drop_after_deadlines, 20) / 6),
        2 * users.load_log_sd - 1,
        squash(min(users.speed_m_per_s / users.radius_m, 0.2) * 10) + 0.5,
        len(scenario.slices) / 2 - 1.5,
    ]


def _cells(scenario: Scenario) -> list[np.ndarray | float]:
    link, radio = survey(scenario), scenario.radio
    usual = link.usual.mean(-1)
    load = np.array(scenario.site_loads)
    return [
        *(2 * np.log(each.mean(-1) / usual) for each in (link.alone, link.low_alone)),
        *log_slowness(scenario),
        np.log(np.quantile(link.usual, 0.1, axis=-1) / usual) + 1,
        np.log(usual / links.best_efficiency(radio)).clip(-2) * 2 + 1,
        float(radio.shadowing) * (1 - 0.5 * (radio.line_of_sight is True)),
        math.sqrt(10 * links.timing_of(radio).block_error_rate),
        float(radio.link == "lte"),
        sites.coupling(scenario).sum(1) / 3,
        np.log(load.clip(0.2, 5)),
        1 / scenario.cells,
    ]
