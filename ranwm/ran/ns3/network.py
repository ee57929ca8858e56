"""One episode's network on ns-3: a command in, and a tick's fields and job records out."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ransim_fast import Scenario
from ransim_fast.engine.records import JOB_RECORD, OUTCOMES
from ransim_fast.radio import links
from ransim_fast.scenario import TICKS_PER_S, WARMUP_S
from ranwm.ran.ns3 import limits, tape
from ranwm.ran.ns3.process import Process, Report, SliceSettings

SLOT_S = links.LTE_TIMING.slot_s
SLOTS_PER_TICK = round(1 / (SLOT_S * TICKS_PER_S))
BYTES_PER_MBIT = 125_000
ON_TIME, LATE, DROPPED = map(OUTCOMES.index, ("on_time", "late", "dropped"))


class Served(NamedTuple):
    """What one tick gave."""

    observation: np.ndarray  # (fields,), with the command fields at zero
    jobs: np.ndarray  # a JOB_RECORD for each that ended
    delivered_mbit: np.ndarray  # (cells, slices)
    airtime_s: np.ndarray  # (cells, slices)


class LteNetwork:
    """Stands at the start of warm-up. Use it in a `with` block, which ends the process."""

    def __init__(self, program: Path, scenario: Scenario, seed: int) -> None:
        self.scenario, self.tick = scenario, 0
        self._tape = tape.record(scenario, seed)
        limits.check_pools(self._tape.pools)
        items = list(scenario.slices.values())
        self._deadline_s = np.array([item.deadline_s for item in items])
        self._is_buffer = [item.kind == "full_buffer" for item in items]
        self._arrivals = np.concatenate([tick.arrivals for tick in self._tape.ticks])
        self._has_ended = np.zeros(len(self._arrivals), bool)
        self._jobs_told = 0
        self._waking: dict[int, list[tape.Stay]] = defaultdict(list)
        for stay in self._tape.stays:
            self._waking[max(stay.first - 1, 0)].append(stay)
        self._staying: list[tape.Stay] = []
        self._told: dict[int, tuple[object, ...]] = {}  # each UE's latest placing

        drops = scenario.network.drop_after_deadlines
        slices = [
            SliceSettings(item.dedicated_share or 0, item.max_share, item.deadline_s * drops)
            for item in items
        ]
        prbs, lending = (
            links.LTE_PRBS[scenario.radio.bandwidth_mhz],
            scenario.network.lend_idle_share,
        )
        self._process = Process(program, prbs, lending, seed, self._tape.pools, slices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.__exit__()

    def serve(self, shares: np.ndarray, power_db: np.ndarray) -> Served:
        """Run a tick under guaranteed shares (cells, slices) and powers (cells,)."""
        for cell in range(self.scenario.cells):
            self._process.tell("command", cell, power_db[cell], *shares[cell])
        self._move_users()
        self._tell_arrivals()
        report = self._process.run(SLOTS_PER_TICK)
        served = self._measured(report, power_db)
        self.tick += 1
        return served

    def overdue_jobs(self) -> np.ndarray:
        """A record of each job that is still on its way and past its deadline, as if it ended."""
        waiting = np.flatnonzero(~self._has_ended[: self._jobs_told])
        jobs = self._records(waiting, self.tick / TICKS_PER_S, delivered=True)
        return jobs[jobs["outcome"] == LATE]

    def _move_users(self) -> None:
        for stay in self._staying:
            if self.tick == stay.last + 1:
                self._process.tell("leave", stay.ue)
            if self.tick == stay.released:
                self._process.tell("release", stay.ue)
                del self._told[stay.ue]
        self._staying = [stay for stay in self._staying if self.tick < stay.released]
        self._staying += self._waking.pop(self.tick, [])
        for stay in self._staying:
            if self.tick > stay.last:
                continue
            gains = self._tape.ticks[max(self.tick, stay.first)].gains[stay.slot]
            is_full = self._is_buffer[stay.slice] and self.tick >= stay.first
            placing = (stay.slice, int(is_full), *10 * np.log10(gains.clip(1e-30)))
            if self._told.get(stay.ue) != placing:
                self._process.tell("place", stay.ue, *placing)
                self._told[stay.ue] = placing

    def _present(self) -> list[tape.Stay]:
        return [stay for stay in self._staying if stay.first <= self.tick <= stay.last]

    def _tell_arrivals(self) -> None:
        ue_of = {(stay.slot, stay.cell, stay.slice): stay.ue for stay in self._present()}
        arrivals = self._tape.ticks[self.tick].arrivals
        times_s = (arrivals["arrival_s"] + WARMUP_S).tolist()
        sizes = np.rint(arrivals["mbit"] * BYTES_PER_MBIT).clip(max=2**30).astype(int).tolist()
        for user, time_s, size in zip(tape.identities(arrivals), times_s, sizes, strict=True):
            self._process.tell("job", ue_of[user], self._jobs_told, time_s, size)
            self._jobs_told += 1

    def _records(
        self, ids: np.ndarray, end_s: np.ndarray | float, delivered: np.ndarray | bool
    ) -> np.ndarray:
        """`end_s` counts from the start of warm-up, as ns-3's times do."""
        jobs, arrivals = np.zeros(len(ids), JOB_RECORD), self._arrivals[ids]
        for name in ("arrival_s", "mbit", "cell", "slice"):
            jobs[name] = arrivals[name]
        jobs["radio_s"] = end_s - WARMUP_S - arrivals["arrival_s"]
        is_late = jobs["radio_s"] > self._deadline_s[jobs["slice"]]
        jobs["outcome"] = np.where(delivered, np.where(is_late, LATE, ON_TIME), DROPPED)
        return jobs

    def _measured(self, report: Report, power_db: np.ndarray) -> Served:
        scenario, layout, ues = self.scenario, self.scenario.layout, report.ues
        shape = (scenario.cells, len(scenario.slices))
        self._has_ended[report.ended["job"]] = True
        jobs = self._records(report.ended["job"], report.ended["time_s"], report.ended["delivered"])
        outcomes = np.zeros((*shape, len(OUTCOMES)))
        np.add.at(outcomes, (jobs["cell"], jobs["slice"], jobs["outcome"]), 1)

        queue_mbit, head_s, filled_mbit, short_mbit, airtime_s = np.zeros((5, *shape))
        items = list(scenario.slices.values())
        for stay in self._staying:
            at, ue = (stay.cell, stay.slice), ues[stay.ue]
            queue_mbit[at] += ue["backlog_bytes"] / BYTES_PER_MBIT
            head_s[at] = max(head_s[at], ue["head_of_line_s"])
            airtime_s[at] += ue["slots"] * SLOT_S
            filled_mbit[at] += (mbit := ue["filler_bytes"] / BYTES_PER_MBIT)
            if stay.first <= self.tick <= stay.last:
                target_mbit = (items[stay.slice].target_mbit_per_s or 0) / TICKS_PER_S
                short_mbit[at] += max(target_mbit - mbit, 0)

        observation = self._tape.ticks[self.tick].observation.copy()
        fields = layout.view(observation)
        by_slice = {"queue_mbit": queue_mbit, "hol_delay_s": head_s}
        by_slice |= dict(zip(OUTCOMES, np.moveaxis(outcomes, -1, 0), strict=True))
        by_slice |= {"served_mbit": filled_mbit, "shortfall_mbit": short_mbit}
        for index, name in enumerate(scenario.slices):
            for field, values in by_slice.items():
                if f"{name}.{field}" in layout.columns:
                    fields[f"{name}.{field}"][:] = values[:, index]
        fields["utilization"][:] = np.minimum(airtime_s.sum(1) * TICKS_PER_S, 1)
        fields["energy"][:] = fields["utilization"] * 10 ** (power_db / 10)
        fields["spectral_efficiency"][:] = self._efficiency(ues, fields["spectral_efficiency"])

        through = jobs[jobs["outcome"] != DROPPED]
        np.add.at(filled_mbit, (through["cell"], through["slice"]), through["mbit"])
        return Served(observation, jobs, filled_mbit, airtime_s)

    def _efficiency(self, ues: np.ndarray, if_empty: np.ndarray) -> list[float]:
        """The mean over a cell's users of what their CQI promises."""
        per_byte = 1 / (BYTES_PER_MBIT * SLOT_S * self.scenario.radio.bandwidth_mhz)
        reported: list[list[float]] = [[] for _ in if_empty]
        for stay in self._present():
            reported[stay.cell].append(ues[stay.ue]["reported_bytes"] * per_byte)
        return [
            max(float(np.mean(own)), 1e-6) if own else empty
            for own, empty in zip(reported, if_empty.tolist(), strict=True)
        ]
