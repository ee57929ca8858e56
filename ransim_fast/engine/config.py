"""Translates a scenario into the engine's constants (`_core/config.pxd`)."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ransim_fast import sites
from ransim_fast._core.engine import SIZES, Engine
from ransim_fast.engine import capacity
from ransim_fast.engine.terrain import terrain_of
from ransim_fast.errors import refuse_past
from ransim_fast.fields import (
    BUFFER_FIELDS,
    CELL_FIELDS,
    CLOUD_FIELDS,
    COMMAND_STAGES,
    SLICE_FIELDS,
)
from ransim_fast.radio import links
from ransim_fast.rules import KINDS, warmup_shares
from ransim_fast.scenario import STUDY_CELLS, TICKS_PER_S, WARMUP_S, Scenario, population, ticks
from ransim_fast.scenario.arrivals import STEPS_PER_S, Replay
from ransim_fast.scenario.sections import Slice
from ransim_fast.scenario.sizes import normal_quantiles, relative_sizes
from ransim_fast.scenario.trace_checks import checked_replay

SLOWEST_HZ = 1e-5  # whose period still fits the engine's 64 bits


@lru_cache(maxsize=64)
def engine_for(scenario: Scenario) -> Engine:
    replays = [checked_replay(scenario, name) for name in scenario.slices]
    rooms = capacity.slice_rooms(scenario)
    items = list(scenario.slices.values())
    slices = [_slice(scenario, *parts) for parts in zip(items, rooms, replays, strict=True)]
    user_capacity = math.ceil(sum(room.users for room in rooms) / 8) * 8
    scheduling = _scheduling(scenario)
    for own, name in zip(slices, scenario.slices, strict=True):
        own["lane_capacity"] = user_capacity + 1 if scheduling["fair"] else 1
        own["buffer_column"] = scenario.layout.columns.get(f"{name}.served_mbit", slice(0, 0)).start
    config = {
        "cells": scenario.cells,
        "slices": len(slices),
        "user_capacity": user_capacity,
        "flow_capacity": sum(room.flows for room in rooms) * scheduling["by_event"],
        "gpu_capacity": sum(room.gpu_jobs for room in rooms),
        "staged_capacity": max(own["job_capacity"] * own["replayed"] for own in slices),
        "warmup_ticks": ticks(WARMUP_S),
        "delay_ticks": ticks(scenario.control.delay_s),
        "notice_ticks": ticks(scenario.control.notice_s),
        "slice": _padded(slices, "slices"),
        "sites": _sites(scenario),
        "setting": {
            "slices": len(slices),
            "kind": _padded([KINDS.index(item.kind) for item in items], "slices"),
            "nominal_mbit_per_s": _padded([item.nominal_mbit_per_s for item in items], "slices"),
            "bandwidth_mhz": scenario.radio.bandwidth_mhz,
            "round_trip_s": scenario.cloud.round_trip_s,
        },
        "warmup_command": {
            "share": _padded(list(warmup_shares(scenario).values()), "slices"),
            "offload": 0.5,
            "power_db": 0,
        },
        "columns": _columns(scenario),
        **_users_and_radio(scenario),
        **_link(scenario),
        **scheduling,
        **_gpus(scenario),
        **_groups(scenario),
        "terrain": 0,  # the engine knows its address
    }
    bursts = [
        (
            ticks(WARMUP_S + burst.start_s),
            ticks(WARMUP_S + burst.start_s + burst.duration_s),
            burst.cell,
            list(scenario.slices).index(burst.slice),
            burst.sessions,
            burst.announced,
        )
        for burst in scenario.bursts
    ]
    config["is_plain"] = not any(
        config[key] for key in ("by_event", "tabulated", "lend_idle_share")
    )
    engine = Engine(config, bursts, replays, terrain_of(scenario))
    refuse_past("bytes for one episode", engine.state_bytes, capacity.MAX_EPISODE_BYTES)
    return engine


def _padded(values: list[Any], size: str) -> list[Any]:
    """The engine's arrays have fixed lengths; it never uses the repeats."""
    return values + values[-1:] * (SIZES[size] - len(values))


def _slice(
    scenario: Scenario, item: Slice, room: capacity.SliceRoom, replay: Replay
) -> dict[str, Any]:
    columns = {"steps": replay.steps, "mbit": replay.mbit, "cell": replay.cell}
    rate_hz = item.sender_rate_hz
    spurt_ticks = item.spurt_s * TICKS_PER_S * (rate_hz > 0)
    cycles_per_tick = round(max(rate_hz, SLOWEST_HZ) / TICKS_PER_S * 2**32)
    return {
        "kind": KINDS.index(item.kind),
        "replayed": bool(item.trace),
        "replay": {
            **{name: array.ctypes.data if len(array) else 0 for name, array in columns.items()},
            "rows": len(replay.steps),
            "period_steps": replay.period_steps,
            "copies": (item.trace and item.trace.copies) or 0,
        },
        "varied": bool(item.size_spread or item.jitter_s),
        "window": room.window,
        "job_capacity": room.jobs_per_tick,
        "sender_capacity": room.senders,
        "deadline_s": item.deadline_s,
        "drop_s": item.deadline_s * scenario.network.drop_after_deadlines,
        "rate_hz": rate_hz,
        "trailing_slots": links.trailing_slots(scenario.radio, rate_hz),
        "users": item.users or 0,
        "dedicated_share": item.dedicated_share or 0,
        "min_share": item.least_share,
        "max_share": item.max_share,
        "mean_mbit": item.size_mbit,
        "session_mbit_per_s": rate_hz * item.size_mbit * item.sending_share,
        "peak_sessions": room.peak_sessions,
        "session_ticks": item.session_s * TICKS_PER_S,
        "spurt_ticks": spurt_ticks,
        "silence_ticks": spurt_ticks * (1 / item.sending_share - 1),
        "cycles_per_tick": cycles_per_tick,
        "sizes_mbit": (item.size_mbit * relative_sizes(item)).tolist(),
        "period_steps": (SIZES["time_steps"] << 48) // cycles_per_tick - 1,
        "jitter_steps": (STEPS_PER_S * item.jitter_s * normal_quantiles(2)).astype(int).tolist(),
    }


def _sites(scenario: Scenario) -> dict[str, Any]:
    height_m = sites.heights_m(scenario)
    intercepts_db, slopes = np.zeros((3, 1)), np.zeros(3)
    if not scenario.terrain_keys:  # a terrain has losses of its own
        intercepts_db, slopes = sites.loss_lines(scenario, height_m)
    x_m, y_m = sites.positions_m(scenario).T
    columns = {
        "x_m": x_m,
        "y_m": y_m,
        "height_gap_m2": (height_m - scenario.users.height_m) ** 2,
        "budget_db": sites.budgets_db(scenario),
        "load": sites.by_site(scenario, "load", 1),
    }
    return {name: _padded(values.tolist(), "cells") for name, values in columns.items()} | {
        "loss_at_1m_db": [_padded(line, "cells") for line in intercepts_db.tolist()],
        "loss_per_log2_db": (slopes * math.log10(2) / 2).tolist(),
    }


def _columns(scenario: Scenario) -> dict[str, int]:
    layout = scenario.layout
    first = {name: column.start for name, column in layout.columns.items()}
    return {
        **{field.name: index for index, field in enumerate(SLICE_FIELDS)},
        **{field.name: index for index, field in enumerate(BUFFER_FIELDS)},
        **{field.name.replace(".", "_"): first[field.name] for field in CELL_FIELDS + CLOUD_FIELDS},
        **{stage: first[f"{stage}.{layout.slices[0]}_share"] for stage in COMMAND_STAGES},
        "per_slice": len(SLICE_FIELDS),
        "per_cell": len(layout.cell_fields),
        "width": layout.width,
    }


def _users_and_radio(scenario: Scenario) -> dict[str, Any]:
    users, radio = scenario.users, scenario.radio
    stride_m = population.stride_m(scenario)
    shadow_sd_db, shadow_m = (0, 1) if scenario.terrain_keys else sites.shadowing(scenario)
    shadow_keep = math.exp(-stride_m / shadow_m)
    angles = math.tau * np.arange(SIZES["headings"]) / SIZES["headings"]
    return {
        "refresh_ticks": population.refresh_ticks(scenario),
        "stride_m": stride_m,
        "radius_m": users.radius_m,
        "drift_amplitude": population.drift_amplitude(scenario),
        "drift_rad_per_tick": math.tau / (users.load_period_s * TICKS_PER_S),
        "heading_x": np.cos(angles).tolist(),
        "heading_y": np.sin(angles).tolist(),
        "shadow_keep": shadow_keep,
        "shadow_sd_db": shadow_sd_db if radio.shadowing else 0,
        "shadow_step_db": shadow_sd_db * math.sqrt(1 - shadow_keep**2),
        "normal": normal_quantiles().tolist(),
    }


def _link(scenario: Scenario) -> dict[str, Any]:
    radio, timing = scenario.radio, links.timing_of(scenario.radio)
    grid_db = (
        SIZES["link_lowest_db"] + np.arange(SIZES["link_points"]) / SIZES["link_points_per_db"]
    )
    lost = max(timing.block_error_rate, 1e-30)  # far below any draw
    is_wide = scenario.network.lend_idle_share and not scenario.layout.buffers
    group_s = links.least_grant_s(radio)
    blocks = np.arange(SIZES["harq_slots"] + 1).clip(1)
    return {
        "efficiency_scale": radio.efficiency_scale,
        "min_efficiency": max(radio.min_efficiency, links.LEAST_EFFICIENCY),
        "max_efficiency": radio.max_efficiency,
        "nominal_efficiency": min(radio.nominal_efficiency, links.best_efficiency(radio))
        if radio.link != "shannon"
        else radio.nominal_efficiency,
        "least_served_efficiency": links.least_served_efficiency(radio),
        "tabulated": radio.link != "shannon" or timing.block_error_rate > 0,
        "link_curve": links.efficiency(radio, grid_db).tolist(),
        "air": {
            "slot_s": timing.slot_s,
            "slots_per_s": timing.slot_s and 1 / timing.slot_s,
            "processing_s": timing.processing_s,
            "harq_slots": timing.slot_s and round(timing.retransmit_s / timing.slot_s),
            "rounds_per_log2": 1 / math.log2(lost),
            "any_lost": (-np.expm1(blocks * math.log1p(-lost))).tolist(),
            "header_mbit": links.LTE_HEADER_MBIT * (radio.link == "lte"),
            "group_s": group_s,
            "groups_per_s": group_s and 1 / group_s,
        },
        "is_lte": radio.link == "lte",
        "adaptation": (links.WIDE_BURSTS if is_wide else links.NARROW_BURSTS)._asdict(),
    }


def _scheduling(scenario: Scenario) -> dict[str, bool]:
    return {
        "lend_idle_share": scenario.network.lend_idle_share,
        "fair": scenario.radio.scheduler == "fair",
        "has_quotas": any(item.has_quotas for item in scenario.slices.values()),
        "by_event": scenario.is_served_by_event,
    }


def _gpus(scenario: Scenario) -> dict[str, Any]:
    cloud, size = scenario.cloud, scenario.cells / STUDY_CELLS
    return {
        "has_compute": any(item.kind == "compute" for item in scenario.slices.values()),
        "edge_job_s": scenario.edge.job_s,
        "cloud_job_s": cloud.job_s / size,
        "round_trip_s": cloud.round_trip_s,
        "tenants": cloud.tenants * size,
        "tenants_vary": cloud.tenants_vary,
        "tenant_stay_ticks": cloud.tenant_stay_s * TICKS_PER_S,
    }


def _groups(scenario: Scenario) -> dict[str, Any]:
    groups, name = scenario.groups, population.group_slice(scenario)
    held = population.groups_within(scenario, scenario.control.notice_s) + 1
    return {
        "scripted_bursts": len(scenario.bursts),
        "group_capacity": held if name else 0,
        "group_slice": list(scenario.slices).index(name) if name else 0,
        "group_min_sessions": groups.min_sessions,
        "group_max_sessions": groups.max_sessions,
        "group_min_ticks": ticks(0.75 * groups.duration_s),
        "group_max_ticks": ticks(1.25 * groups.duration_s),
        "group_spacing_s": population.group_spacing_s(scenario),
    }
