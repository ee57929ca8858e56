"""The random scenarios that the shipped model trains on."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError, Scenario, sites
from ransim_fast.engine.config import engine_for
from ransim_fast.radio import links
from ransim_fast.scenario import STUDY_CELLS, population
from ranwm.ran.world_model import profile
from ranwm.ran.world_model.dice import Dice
from ranwm.runtime import files
from ranwm.runtime.seeds import generator

Table = dict[str, Any]
CELLS = {1: 7, 2: 6, 3: 42, 4: 9, 7: 24, 12: 6, 19: 5, 37: 1}  # with their chances, in percent
SLICES = {1: 4, 2: 20, 3: 38, 4: 18, 5: 8, 6: 5, 7: 3, 8: 4}
KINDS = {"frames": 36, "compute": 14, "talk": 13, "poisson": 19, "full_buffer": 18}
DELAYS_S = {0: 9, 0.1: 9, 0.2: 12, 0.3: 4, 0.5: 9, 1: 12, 1.5: 5, 2: 9, 2.5: 3, 3: 18, 4: 5, 5: 5}
TRACE_RATES_HZ = (1, 1, 3, 3, 3, 10, 10, 30)  # of the made-up traces, each with its own bursts
TRACE_S = 900
VARIED_DEFAULT_SHARE = 0.3  # of the scenarios start from `nominal`, as many users' files do
STEADY_SHARE = 0.12  # of the others have the same users throughout, in every slice
PLAIN_SHARE = 0.3  # of the others have only FIFOs, with no slots, quotas or full buffers
MOST_JOBS_PER_S = 600  # in a cell, which keeps forks cheap


def write_traces(folder: Path) -> list[Path]:
    """Made-up traffic whose rate jumps between lulls and bursts, and whose mean size is 1."""
    paths = []
    for index, rate_hz in enumerate(TRACE_RATES_HZ):
        dice = Dice(rng := generator("made-up trace", index))
        spans_s = rng.exponential(dice.scale(2, 15), TRACE_S).clip(0.5)
        spans_s = spans_s[spans_s.cumsum() < TRACE_S]
        busy = rng.lognormal(0, dice.between(0.7, 1.5), len(spans_s)).clip(max=12)
        busy *= rng.random(len(spans_s)) > dice.between(0, 0.6)
        counts = rng.poisson(busy * spans_s * rate_hz * TRACE_S / (busy @ spans_s))
        times_s = spans_s.cumsum().repeat(counts) - spans_s.repeat(counts) * rng.random(
            counts.sum()
        )
        sizes = rng.lognormal(0, dice.between(0.3, 1), len(times_s)).clip(0.01, 6)
        paths.append(folder / f"trace-{index}.csv.checkpoint")
        rows = np.c_[np.sort(times_s), sizes / sizes.mean()]
        with files.atomic(paths[-1]) as file:
            np.savetxt(file, rows, "%.4f", ",", header="time_s,size", comments="")
    return paths


def draw_scenario(rng: np.random.Generator, traces: list[Path]) -> Scenario:
    while True:
        dice = Dice(rng)
        draw = _varied_default if dice.chance(VARIED_DEFAULT_SHARE) else _draw
        try:
            engine_for(scenario := draw(dice, traces))
        except InputError:  # such as quotas that overfill the carrier
            continue
        return scenario


def _varied_default(dice: Dice, traces: list[Path]) -> Scenario:
    """`nominal`, with a few or many of its settings changed."""
    base, often = _nominal(), dice.between(0.15, 0.6)
    wider = dice.scale(0.3, 5) if dice.chance(often / 2) else 1  # the carrier, and the jobs with it

    def varied(value: float, most: float, rarity: float = 1.0) -> float:
        return value * dice.scale(1 / most, most, 1.5) if dice.chance(often / rarity) else value

    slices: Table = {}
    for name, item in base.slices.items():
        rate_hz = varied(item.rate_hz, 1.8, 3)
        slices[name] = {
            "load": varied(1, 2, 0.7),
            "weight": varied(item.weight, 2.5),
            "rate_hz": rate_hz,
            "nominal_jobs_per_s": item.nominal_jobs_per_s * rate_hz / item.rate_hz,
            "size_kbit": varied(item.size_kbit, 1.8, 2) * item.rate_hz / rate_hz * wider,
            "deadline_s": varied(item.deadline_s, 2, 2),
        }
    if dice.chance(often / 2):
        index = int(dice.rng.integers(TRACE_RATES_HZ.index(30)))
        copies = max(1, round(dice.scale(4, 12) / TRACE_RATES_HZ[index]))
        slices["ai"]["trace"] = _trace(traces[index], copies, slices["ai"]["size_kbit"])
    if dice.chance(often / 3):
        slices[str(dice.rng.choice(list(slices)))] = False
    radio: Table = {
        "bandwidth_mhz": base.radio.bandwidth_mhz * wider,
        "power_dbm": base.radio.power_dbm + 10 * math.log10(varied(1, 5)),
        "shadowing": dice.chance(often / 3),
        "scheduler": "fair" if dice.chance(often / 3) else "fifo",
    }
    scenario = base.replace(
        network={
            "cells": dice.pick(CELLS) if dice.chance(1.5 * often) else base.cells,
            "lend_idle_share": dice.chance(often / 1.5),
        },
        radio=radio,
        users={"radius_m": varied(base.users.radius_m, 1.25, 2)},
        control={"delay_s": dice.pick(DELAYS_S) if dice.chance(1.5 * often) else 3},
        cost={"energy_weight": varied(base.cost.energy_weight, 3)},
        edge={"job_s": varied(base.edge.job_s, 2.2)},
        cloud={"job_s": varied(base.cloud.job_s, 1.6, 2), "tenants": varied(base.cloud.tenants, 2)},
        slices=slices,
    )
    return scenario.replace(_bursts(dice, scenario)) if dice.chance(often) else scenario


@cache
def _nominal() -> Scenario:
    return Scenario.load("nominal")


def _trace(path: Path, copies: int, size_kbit: float) -> Table:
    columns = {"time": "time_s", "size": "size"}
    return {"file": str(path), "copies": copies, "size_unit_kbit": size_kbit, **columns}


def _carried_kbit_per_s(scenario: Scenario) -> float:
    return 1000 * float(profile.capacity_mbit_per_s(scenario).mean())


def _draw(dice: Dice, traces: list[Path]) -> Scenario:
    is_plain, is_steady = dice.chance(PLAIN_SHARE), dice.chance(STEADY_SHARE)
    empty = _network(dice, is_plain)
    carried_kbit = _carried_kbit_per_s(empty)
    chances = KINDS | {"full_buffer": 0, "compute": 28} if is_plain else KINDS
    kinds = [dice.pick(chances) for _ in range(dice.pick(SLICES))]
    if dice.chance(0.5):
        kinds[0] = "frames"
    parts = dice.rng.dirichlet(np.full(len(kinds), 2.5)) * [_usual_part(dice, k) for k in kinds]
    loads = parts / parts.sum() * dice.scale(0.2, 0.8, 2)
    has_quotas = not is_plain and dice.chance(0.35)
    slices = {}
    for index, (kind, load) in enumerate(zip(kinds, loads.tolist(), strict=True)):
        item = {"kind": kind, "weight": dice.scale(0.1, 1, 3)}
        if kind == "full_buffer":
            users = round(dice.scale(1, 6, 2) + 0.1)
            item |= {"users": users, "target_mbit_per_s": load * carried_kbit / 1000 / users}
        else:
            item |= _jobs(dice, kind, load, is_steady, empty, len(kinds), traces)
        slices[f"s{index}"] = item | (_quotas(dice, load) if has_quotas else {})
    scenario = empty.replace(slices={"none": False, **slices})
    return scenario.replace(_gpus(dice, scenario) | _bursts(dice, scenario))


def _network(dice: Dice, is_plain: bool) -> Scenario:
    cells, spacing_m, bandwidth_mhz = dice.pick(CELLS), dice.scale(100, 600), dice.scale(5, 100)
    link = dice.pick({"shannon": 38, "lte": 0 if is_plain else 52, "table": 8})
    radio: Table = {
        "model": "uma" if dice.chance(0.25) else "umi",
        "line_of_sight": dice.chance(0.1),
        "shadowing": dice.chance(0.3),
        "bandwidth_mhz": bandwidth_mhz,
        "scheduler": "fair" if not is_plain and dice.chance(0.8) else "fifo",
        "link": link,
    }
    if link == "table":
        top, top_db = dice.scale(2.5, 8), dice.between(15, 30)
        radio["link"] = [[-10, 0.1], [dice.between(-2, 4), 0.2 * top], [top_db, top]]
    if link != "lte" and not is_plain and dice.chance(0.45):
        slot_s = dice.pick({0.00025: 1, 0.0005: 2, 0.001: 1})
        radio |= {"slot_s": slot_s, "processing_s": dice.between(0, 2) * slot_s}
        radio |= {"block_error_rate": dice.scale(0.003, 0.15)}
        radio |= {"retransmit_s": dice.pick({4: 1, 8: 1}) * slot_s}
    table: Table = {
        "network": {
            "cells": cells,
            "site_spacing_m": spacing_m,
            "lend_idle_share": dice.chance(0.7 if radio["scheduler"] == "fair" else 0.3),
            "drop_after_deadlines": 6 if dice.chance(0.75) else dice.scale(2, 12, 2),
        },
        "radio": radio,
        "users": {
            "radius_m": spacing_m * dice.between(0.3, 0.75),
            "speed_m_per_s": dice.pick({0: 20, 1.4: 60, dice.scale(2, 30): 20}),
            "load_log_sd": 0.5 if dice.chance(0.6) else dice.between(0, 0.9),
        },
        "control": {
            "delay_s": dice.pick(DELAYS_S),
            "notice_s": dice.pick({0: 1, 1: 1, 3: 6, 6: 1}),
        },
        "cost": {
            "energy_weight": dice.scale(0.03, 0.5, 5),
            "cloud_weight": dice.scale(0.001, 0.004, 5),
        },
        "slices": {
            "none": {"kind": "full_buffer", "users": 1, "target_mbit_per_s": 1, "weight": 0}
        },
    }
    scenario = Scenario.from_dict(table)
    if 1 < cells < 12 and dice.chance(0.15):
        places = sites.positions_m(scenario) + dice.rng.normal(0, 0.25 * spacing_m, (cells, 2))
        listed = [{"x_m": x, "y_m": y, "load": dice.scale(0.4, 2.2)} for x, y in places.tolist()]
        scenario = scenario.replace(sites=listed)
    at_edge_db = sites.snr_db(scenario, np.full(cells, scenario.users.radius_m)).mean()
    wanted_db = dice.between(3, 24) if dice.chance(0.7) else dice.between(-3, 45)
    return scenario.replace(radio={"power_dbm": scenario.radio.power_dbm + wanted_db - at_edge_db})


def _usual_part(dice: Dice, kind: str) -> float:
    """Voice, alarms and control loops carry little beside video and files."""
    is_light = dice.chance({"talk": 0.85, "poisson": 0.6, "frames": 0.2}.get(kind, 0))
    return dice.scale(0.004, 0.12) if is_light else 1


def _jobs(
    dice: Dice,
    kind: str,
    load: float,
    is_steady: bool,
    network: Scenario,
    slices: int,
    traces: list[Path],
) -> Table:
    rate_hz = dice.scale(
        *{"frames": (15, 150), "talk": (4, 50), "compute": (0.4, 3)}.get(kind, (2, 40)), 2
    )
    senders = dice.scale(
        *{"frames": (1.2, 7), "talk": (4, 25), "compute": (3, 20)}.get(kind, (2, 20)), 2
    )
    sending = 0.4 if kind == "talk" else 1
    senders = min(senders, max(1, MOST_JOBS_PER_S / math.sqrt(slices) / (rate_hz * sending)))
    item: Table = {"rate_hz": rate_hz, "size_spread": dice.between(0, 0.6) * dice.chance(0.7)}
    if is_steady or dice.chance(0.15 if kind == "compute" else 0.3):
        senders = item["users"] = max(1, round(senders))
    else:
        item["nominal_jobs_per_s"] = senders * rate_hz * sending
        item["session_s"] = 20 if dice.chance(0.7) else dice.scale(4, 200)
    jobs_per_s = senders * rate_hz * sending
    index = int(dice.rng.integers(len(traces)))
    copies = max(1, round(jobs_per_s / TRACE_RATES_HZ[index]))
    is_traced = (
        kind in ("compute", "poisson") and "users" not in item and copies < 8 and dice.chance(0.4)
    )
    if is_traced:
        jobs_per_s = item["nominal_jobs_per_s"] = copies * TRACE_RATES_HZ[index]
    item["size_kbit"] = load * _carried_kbit_per_s(network) / jobs_per_s
    if is_traced:
        item["trace"] = _trace(traces[index], copies, item["size_kbit"])
    if kind == "frames" and dice.chance(0.5):
        item |= {"size_spread": 0.105, "jitter_s": min(0.002, 0.25 / rate_hz)}

    airtime_s, timing = load / jobs_per_s, links.timing_of(network.radio)
    usual_s = {"frames": (0.005, 0.2), "talk": (0.02, 0.5), "compute": (0.15, 1)}.get(
        kind, (0.005, 0.5)
    )
    least_s = dice.scale(6, 20, 2.5) * airtime_s + dice.between(1.3, 3) * (
        timing.slot_s + timing.processing_s
    )
    return item | {"deadline_s": min(max(dice.scale(*usual_s, 5), least_s), 5)}


def _quotas(dice: Dice, load: float) -> Table:
    least = min(max(load, 0.03) * dice.scale(0.3, 1.5), 0.6)
    drawn = {
        "dedicated_share": least * dice.between(0.2, 1),
        "min_share": least,
        "max_share": min(max(least, load * dice.scale(1, 3), dice.between(0.1, 0.7)), 1),
    }
    return {key: share for key, share in drawn.items() if dice.chance(0.35)}


def _gpus(dice: Dice, scenario: Scenario) -> Table:
    computing = [item for item in scenario.slices.values() if item.kind == "compute"]
    if not computing:
        return {}
    jobs_per_s = sum(profile.mean_jobs_per_s(item) for item in computing)
    deadline_s = min(item.deadline_s for item in computing)
    edge_s = min(dice.scale(0.25, 2, 3) / jobs_per_s, dice.between(0.4, 1.1) * deadline_s)
    cloud_s = min(edge_s / dice.scale(2, 10, 2), dice.scale(0.4, 1.5) / (STUDY_CELLS * jobs_per_s))
    cloud = {
        "job_s": cloud_s,
        "tenants": dice.between(0, 10),
        "round_trip_s": dice.scale(0.015, 0.08),
    }
    return {"edge": {"job_s": edge_s}, "cloud": cloud}


def _bursts(dice: Dice, scenario: Scenario) -> Table:
    """Announced groups, and bursts that nobody announced."""
    carried_kbit = _carried_kbit_per_s(scenario)

    def sessions(name: str) -> int:
        item = scenario.slices[name]
        each_kbit = item.rate_hz * item.sending_share * item.size_kbit
        most = max(2, min(12, MOST_JOBS_PER_S / item.rate_hz))
        return round(min(max(dice.scale(0.15, 1.1) * carried_kbit / each_kbit, 1), most))

    joined = population.announced_slice(scenario)
    largest = sessions(joined) if joined else 1
    groups = {"count": dice.pick({0: 3, 3: 6, 6: 1}), "duration_s": dice.pick({12: 3, 6: 1, 25: 1})}
    groups |= {"min_sessions": max(1, largest * 5 // 8), "max_sessions": largest}
    names = [name for name, item in scenario.slices.items() if not item.trace and not item.users]
    bursts = [
        {
            "slice": (name := str(dice.rng.choice(names))),
            "cell": dice.rng.integers(scenario.cells),
            "start_s": dice.rng.integers(40),
            "duration_s": dice.rng.integers(5, 30),
            "sessions": sessions(name),
        }
        for _ in range(dice.rng.poisson(0.1 * scenario.cells) if names else 0)
    ]
    return {"groups": groups, "bursts": bursts}
