"""A report's counts and ages of jobs, held against its volumes and each other."""

import numpy as np

from ranwm.ran.network.readings import NOISE, Readings, any_of
from ranwm.ran.network.trends import LONG_RUN, RecentArrivals, RunningTotals

MISJUDGED = 30  # the factor by which a scenario may be wrong about a job's size or GPU time
SPARE_JOBS = 20
OLDEST_START_S = 60
TOTAL = "a running total?"


class JobAudit:
    """A fault here says nothing against the volumes, so only its own fields become unobserved."""

    def __init__(self, now: Readings) -> None:
        self._now, scenario, at = now, now.scenario, now.columns
        items = scenario.slices.values()
        self._is_compute = np.array([item.kind == "compute" for item in items], float)
        self._usual_per_s = now.usual_mbit_per_s / now.job_mbit
        self._heavy_per_s = 4 * self._usual_per_s
        buffers = scenario.layout.buffers
        self._short = np.array([at[f"{name}.shortfall_mbit"] for name in buffers], int)
        self._target_mbit_per_s = now.job_mbit[now.is_buffer[:, 0]]
        by_slice = now.slice_columns[1:5].reshape(-1, scenario.cells)
        self._counts = np.array([*by_slice, at["cloud_done"], *self._short])

        self._waits = np.r_[at["edge_wait_s"], at["cloud.wait_s"]]
        self._at_gpus = np.r_[at["edge_jobs"], at["cloud.jobs"]]
        self._job_s = (
            MISJUDGED * np.r_[[scenario.edge.job_s] * scenario.cells, scenario.cloud.job_s]
        )
        self._sharers = 1 + np.r_[[0] * scenario.cells, scenario.cloud.tenants]
        self._usual_at_gpu = (self._is_compute @ (self._usual_per_s * now.drop_s))[0]
        self._longest_wait_s = NOISE * (self._is_compute * now.drop_s[:, 0]).max()

        self._recent = RecentArrivals(now.drop_s[:, 0])
        self._totals = RunningTotals(now.drop_s.shape)
        self._pending = MISJUDGED * self._usual_per_s * now.drop_s + SPARE_JOBS
        self._unfallen, self._missed = np.zeros((2, *now.drop_s.shape))
        # The fair scheduler never gives up on a job that it has begun.
        self._age_s = now.drop_s + OLDEST_START_S * (scenario.radio.scheduler == "fair")
        self._unknown = self._pending, self._age_s
        self._fields = np.r_[self._counts.ravel(), now.slice_columns[6].ravel(), self._waits]

    def check(
        self, row: np.ndarray, standing: np.ndarray, discredited: np.ndarray, problems: list[str]
    ) -> None:
        self._row, self._discredited, self._problems = row, discredited, problems
        now = self._now
        if not any_of(row[self._fields] >= 0):
            self._pending, self._age_s = self._unknown
            return
        by_volume = now.mbit / now.job_mbit
        self._check_arrivals(by_volume)
        self._check_outcomes(by_volume, standing)
        if len(self._short):
            sessions = np.fmax(now.sessions, now.usual_sessions)[now.is_buffer[:, 0]]
            if any_of(over := row[self._short] > 2 * (sessions + 1) * self._target_mbit_per_s):
                self._void(over, self._counts, f"shortfall_mbit is more than the target: {TOTAL}")
        self._check_times(standing)

    def _void(self, where: np.ndarray, columns: np.ndarray, message: str) -> None:
        if any_of(cells := np.atleast_2d(where).any(0) & ~self._discredited):
            self._row[columns[:, cells]] = np.nan
            self._problems.append(self._now.in_cells(cells, message))

    def _check_arrivals(self, by_volume: np.ndarray) -> None:
        now = self._now
        is_excessive = now.arrivals > 2 * by_volume + SPARE_JOBS
        self._totals.after(now.arrivals, by_volume)
        if any_of(is_excessive):
            self._totals.judge(by_volume, is_excessive, is_excessive)
            is_excessive = now.arrivals > MISJUDGED * by_volume + 10 * SPARE_JOBS
        if any_of(wrong := is_excessive | self._totals.found):
            name = now.slices[wrong.any(1).argmax()]
            self._void(wrong, self._counts, f"{name}.arrivals outgrows its arrived_mbit: {TOTAL}")

    def _check_outcomes(self, by_volume: np.ndarray, standing: np.ndarray) -> None:
        """No more jobs end than have come."""
        now = self._now
        came = now.arrivals
        if any_of(unknown := came != came):
            guess = np.fmin(4 * by_volume, MISJUDGED * now.period_s * self._usual_per_s)
            came = np.where(unknown, np.fmax(guess, 4 * by_volume), came)
        self._recent.add(came, now.period_s, self._heavy_per_s)
        ended = np.fmax(now.outcomes, 0).sum(0)
        # Noisy counters fall now and then, so misses that never do get no allowance for noise.
        missed = now.outcomes[1] + now.outcomes[2]
        self._unfallen = (self._unfallen + 1) * (missed >= self._missed)
        self._missed = np.maximum(missed, 1) * 0.999
        allowance = (self._unfallen < LONG_RUN) * (0.1 * came)
        pending = self._pending + (came + allowance - ended)
        most = NOISE * self._recent.total() + SPARE_JOBS
        is_older = standing | (now.drop_s > self._recent.now_s)  # than the arrivals on record
        self._pending = np.maximum(np.where(is_older, pending, np.minimum(pending, most)), 0)
        if any_of(wrong := pending < -2 * allowance - 1e-3):
            counts = f"{now.slices[wrong.any(1).argmax()]}.on_time, late and dropped"
            self._void(wrong, self._counts, f"{counts} are more than the jobs that came: {TOTAL}")
        done = self._row[now.columns["cloud_done"]] * now.period_s
        if any_of(wrong := done > self._is_compute @ np.maximum(most, ended)):
            self._void(wrong, self._counts, f"cloud_done is more than the jobs that came: {TOTAL}")

    def _check_times(self, standing: np.ndarray) -> None:
        """A job ages no faster than the clock, and waits only for the work before it."""
        now, row = self._now, self._row
        most_s = self._age_s + (now.period_s + 0.1)
        wrong = (now.age_s > NOISE * most_s) & ~standing
        self._age_s = np.maximum(np.where(now.age_s >= 0, now.age_s, most_s), now.drop_s)
        if any_of(wrong):
            self._age_s[wrong] = now.drop_s[wrong]
            name = now.slices[wrong.any(1).argmax()]
            message = f"{name}.hol_delay_s is older than its queue: is it in ms or µs?"
            self._void(wrong, now.slice_columns[6], message)
        if any_of(wrong := row[self._waits] > self._longest_wait_s):
            jobs = np.nan_to_num(row[self._at_gpus], nan=self._usual_at_gpu)
            wrong &= row[self._waits] > self._job_s * (jobs + self._sharers)
            if any_of(wrong):
                row[self._waits[wrong]] = np.nan
                name = "cloud.wait_s" if wrong[-1] else "edge_wait_s"
                self._problems.append(f"{name} is too long for the jobs there: is it in ms or µs?")
