"""How much room the engine needs for an episode, and the most that it may take."""

import math
from typing import NamedTuple

import numpy as np

from ransim_fast._core.engine import SIZES
from ransim_fast.errors import refuse_past
from ransim_fast.scenario import Scenario, population
from ransim_fast.scenario.arrivals import replay_of

TICK_S = 1 / SIZES["ticks_per_s"]
MAX_USERS = 100_000
MAX_USER_SLOTS = 4_000_000  # a job names its user in 22 bits
MAX_JOBS_PER_S = 5_000_000
MAX_EPISODE_BYTES = 1 << 30
MAX_BATCH_BYTES = 8 << 30


class SliceRoom(NamedTuple):
    peak_sessions: float  # born in a cell of load 1, at the top of its drift
    window: int  # ticks for which a job can stay
    users: int
    senders: int
    jobs_per_tick: int
    gpu_jobs: int
    flows: int  # over all cells


def slice_rooms(scenario: Scenario) -> list[SliceRoom]:
    amplitude = population.drift_amplitude(scenario)
    peak_over_mean = math.exp(amplitude) / float(np.i0(amplitude))
    site_load = sum(scenario.site_loads)
    rooms, users, jobs_per_s = [], 0.0, 0.0
    for name, item in scenario.slices.items():
        mean = item.mean_sessions
        mean *= item.users is None
        has_jobs, rate_hz = item.kind != "full_buffer", item.sender_rate_hz
        drop_s = item.deadline_s * scenario.network.drop_after_deadlines * has_jobs
        window = math.ceil(drop_s / TICK_S) + 2
        stay_s = window * TICK_S

        extra = sum(burst.sessions for burst in scenario.bursts if burst.slice == name)
        extra += (item.users or 0) * scenario.cells
        if name == population.group_slice(scenario):
            extra += scenario.groups.max_sessions * population.groups_within(scenario, stay_s)
        users += mean * site_load + extra
        peak = mean * peak_over_mean * site_load + scenario.cells * bool(item.trace)
        senders = _poisson_bound(peak * item.sending_share) + extra
        if item.trace:
            replay = replay_of(item.trace, item.load)
            copies = scenario.cells * item.trace.copies if item.trace.copies else 1
            jobs_per_tick = max(1, copies * replay.most_within(TICK_S))
            # A redrawn future may repeat the busiest second.
            busiest = copies * replay.most_within(1)
            gpu_jobs = (item.kind == "compute") * (1 + busiest * (math.ceil(stay_s) + 1))
        elif item.kind in ("compute", "poisson"):
            jobs_per_tick = _poisson_bound(senders * rate_hz * TICK_S)
            gpu_jobs = (item.kind == "compute") * _poisson_bound(senders * rate_hz * stay_s)
        else:
            jobs_per_tick, gpu_jobs = senders * math.ceil(rate_hz * TICK_S + 1e-6) * has_jobs, 0
        sent_per_s = (mean * site_load + extra) * rate_hz * item.sending_share
        jobs_per_s += busiest if item.trace else sent_per_s
        with_lingering = _poisson_bound(peak * (1 + stay_s / item.session_s)) + extra
        flows = scenario.cells
        if scenario.radio.scheduler == "fair":  # a user leaves jobs in each cell that it passes
            strides = window // (population.refresh_ticks(scenario) or math.inf)
            flows = with_lingering * (flows if item.trace else min(flows, 2 + int(strides)))
        peak_sessions = mean * peak_over_mean
        rooms.append(
            SliceRoom(
                peak_sessions, window, with_lingering, senders, jobs_per_tick, gpu_jobs, flows
            )
        )
    refuse_past("users", users, MAX_USERS)
    refuse_past("jobs a second", jobs_per_s, MAX_JOBS_PER_S)
    # Checked before the engine sees them, so that its 32-bit counts cannot wrap.
    most_jobs = max(
        max(room.gpu_jobs, room.flows, room.window * room.jobs_per_tick) for room in rooms
    )
    refuse_past("jobs held at once", most_jobs, MAX_EPISODE_BYTES // 16)
    refuse_past("users held at once", sum(room.users for room in rooms), MAX_USER_SLOTS)
    return rooms


def _poisson_bound(mean: float) -> int:
    """A count that a Poisson variable passes with a chance below 1e-20."""
    return math.ceil(mean + 10 * math.sqrt(mean) + 20)
