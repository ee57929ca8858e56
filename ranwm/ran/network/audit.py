"""A report held against itself, the reports before it, and the carrier.

Arrays are (slices, cells) or (cells,), and a comparison with an unobserved value is false.
"""

from typing import NamedTuple

import numpy as np

from ransim_fast.radio import links
from ranwm.ran.network.job_audit import JobAudit
from ranwm.ran.network.kpis import KpiReader
from ranwm.ran.network.readings import NOISE, Readings, any_of
from ranwm.ran.network.trends import Freezes, RecentArrivals, RunningTotals

SKEW_S = 0.05  # between the readings of one report
OVERHEAD = 0.1  # of the airtime, which a real cell uses with no traffic
BEST_USER, WORST_USER = 4, 30  # times above and below the cell's mean efficiency
WORST_NETWORK, THIN_S = 5, 3  # the same for all cells together, and for how long
TINY = 1 / 200  # of a slice's nominal traffic
BRIEF_S = 2  # a longer report can hold a whole overload, with no queue left to show for it
LONG_S = 20  # a period from here on may be one in ms
DEEPEST_QUEUE_S = 10  # of the carrier, before any report shows how a queue came about
NO_COLUMNS = np.empty(0, int)


class Verdict(NamedTuple):
    discredited: np.ndarray  # the cells whose measurements are now unobserved
    misleading: np.ndarray  # the columns whose values just before were probably wrong too
    waiting: np.ndarray  # the slices with more queued than steady traffic would leave
    standing: np.ndarray  # those whose queue is older than the scenario lets a job get


class Audit:
    def __init__(self, reader: KpiReader) -> None:
        self._now = now = Readings(reader)
        self._jobs = JobAudit(now)
        self._radio = radio = reader.scenario.radio
        self._carrier_mbit_per_s = radio.bandwidth_mhz * radio.nominal_efficiency
        self._best_efficiency = links.best_efficiency(radio)
        self._best_mbit_per_s = radio.bandwidth_mhz * self._best_efficiency
        self._reaches_everyone = bool(links.efficiency(radio, -40) > 0.01)
        # The fair scheduler keeps a job of each user, however old.
        kept_jobs = 1 + now.usual_sessions * (radio.scheduler == "fair")
        self._least_queue = np.where(now.is_buffer, np.inf, kept_jobs * now.job_mbit + 0.01)
        self._overload_s = 0.1 * np.minimum(now.drop_s, 0.3)

        self._recent = RecentArrivals(now.drop_s[:, 0])
        self._totals = RunningTotals(now.drop_s.shape)
        self._freezes = Freezes(reader.scenario.cells)
        self._queue = np.full(now.drop_s.shape, np.nan)
        deepest_mbit = DEEPEST_QUEUE_S * self._carrier_mbit_per_s
        self._most_queue = deepest_mbit + 3 * now.usual_mbit_per_s * now.drop_s
        self._no_cell = np.zeros(reader.scenario.cells, bool)
        # Periodic jobs of one size may truly repeat, and so may a few that come at random.
        jobs = [
            [0 if item.size_spread else 100 if item.kind in ("poisson", "compute") else np.inf]
            for item in reader.scenario.slices.values()
        ]
        self._least_varying_mbit = now.job_mbit * jobs
        self._thin_s = 0.0
        self._doubts = self._no_cell + 0  # in a row

    def check(
        self, row: np.ndarray, period_s: float, absurd: np.ndarray, problems: list[str]
    ) -> Verdict:
        """Makes what is discredited NaN in `row`. The `absurd` cells are so from the start."""
        now = self._now
        now.take(row, period_s)
        # Where arrivals are unobserved, a queue is held against a heavy load.
        arrived = np.where(now.mbit == now.mbit, now.mbit, now.usual_mbit_per_s * (4 * period_s))
        per_s = arrived / period_s
        self._recent.add(arrived, period_s, per_s)
        queued = now.queue - self._least_queue
        waiting, standing = queued > per_s * now.drop_s, queued > NOISE * arrived
        if any_of(standing):
            standing = queued > NOISE * self._recent.total()

        self._findings: list[tuple[np.ndarray, np.ndarray, str]] = []
        self._find_too_much(per_s)
        self._find_too_little()
        if any_of(waiting) or any_of(standing):
            standing |= self._find_stalls(standing)
        self._find_queues_from_nowhere(per_s)
        self._find_freezes()
        self._queue = now.queue

        # A mild doubt counts when it lasts, or once another cell's report has proved wrong.
        discredited, doubted, misleading = absurd, self._no_cell, NO_COLUMNS
        patience = 1 if period_s <= BRIEF_S else 2
        is_proved = any_of(absurd) or any(any_of(sure) for _, sure, _ in self._findings)
        for cells, sure, message in self._findings:
            doubted = doubted | cells
            if any_of(found := cells if is_proved else sure | cells & (self._doubts >= patience)):
                problems.append(now.in_cells(found, message))
                discredited = discredited | found
        if any_of(discredited):
            row[now.measured_columns[:, discredited]] = np.nan
            misled = discredited & ((self._doubts > 0) | self._totals.found.any(0))
            misleading = now.measured_columns[:, misled]
        self._doubts = (self._doubts + 1) * doubted
        self._jobs.check(row, standing, discredited, problems)
        return Verdict(discredited, misleading, waiting, standing)

    def _find(self, where: np.ndarray, is_sure: np.ndarray | bool, message: str) -> None:
        cells, sure = np.atleast_2d(where).any(0), np.atleast_2d(where & is_sure).any(0)
        self._findings.append((cells, sure, message))

    def _find_too_much(self, per_s: np.ndarray) -> None:
        """What arrives is sent, queued or dropped, and only a slice with a queue drops much."""
        now = self._now
        carried = np.fmin(now.utilization, 1) * now.carrier_mbit
        gone = np.fmax(now.mbit - np.fmax(now.queue - self._queue, 0), 0)
        is_long_run = self._totals.after(now.mbit, carried)
        if not is_long_run and not any_of(gone.sum(0) > NOISE * carried):
            return
        may_drop = np.fmax(now.queue, self._queue) > per_s * self._overload_s + now.job_mbit
        may_drop |= np.isnan(now.queue) & ~(now.utilization < 0.8 * now.share)
        may_drop |= now.outcomes[2] > 0.3 * now.arrivals
        sent = np.where(may_drop & ~now.is_buffer, 0, gone)
        excess = np.maximum(sent - 3 * now.job_mbit, 0).sum(0) - 0.02 * now.carrier_mbit
        most = NOISE * carried * np.clip(self._best_efficiency / now.efficiency, 2, BEST_USER)
        is_excessive = (sent > 0.3 * carried) & (
            excess > np.where(now.is_buffer, most, NOISE * carried)
        )
        is_excessive &= ~(per_s < NOISE * now.sessions * now.session_mbit_per_s)
        is_high = (sent > now.usual_mbit_per_s * (4 * now.period_s)) & ~now.is_buffer
        self._totals.judge(carried, is_excessive, is_high)
        if any_of(found := self._totals.found):
            name = now.mbit_names[found.any(1).argmax()]
            self._find(found, True, f"{name} keeps rising, unlike the airtime: a running total?")
        if any_of(over := excess > most):
            cell = over.argmax()
            s = sent[:, cell].argmax()
            is_known_kept = ((sent > 0) <= (now.outcomes[2] == 0)).all(0)
            is_known_kept |= self._recent.now_s == now.period_s <= BRIEF_S  # better than a guess
            self._find(
                over,
                (excess > 2 * self._best_mbit_per_s * now.period_s) | is_known_kept,
                f"{now.mbit_names[s]} is {now.mbit[s, cell]:.4g}, but the airtime carried about "
                f"{carried[cell]:.4g} Mbit and the rest is not queued: a running total, or kbit, "
                "bytes or bits? Or is period_s, utilization or spectral_efficiency too small?",
            )

    def _find_too_little(self) -> None:
        """Airtime is used only on what has arrived."""
        now = self._now
        usual = now.usual_mbit_per_s * now.period_s
        drained = np.fmax(self._queue - now.queue / NOISE, 0)
        offered = np.where(now.mbit == now.mbit, now.mbit + drained, usual).sum(0)
        carried = (now.utilization - OVERHEAD) * now.carrier_mbit
        is_long = now.period_s >= LONG_S
        is_unexplained = carried > np.where(self._doubts, NOISE, 2) * offered
        thin_s, self._thin_s = self._thin_s, 0.0
        if not is_long and not any_of(is_unexplained):
            return
        is_tiny = (now.mbit > 0) & (now.mbit < TINY * usual) & ~now.is_buffer
        is_all_tiny = is_tiny.any(0) & ~((now.mbit > 0) & ~is_tiny).any(0)
        is_unknown = np.isnan(now.mbit)
        may_be_busy = is_unknown & now.is_buffer
        if not self._reaches_everyone:  # a user out of range takes airtime and gets nothing
            may_be_busy |= (now.queue > 0) | (self._queue > 0)
        is_idle = (carried > WORST_USER * offered) & ~may_be_busy.any(0) & ~is_unknown.all(0)
        generous = offered + np.where(now.is_buffer, np.inf, 3 * usual).sum(0, where=is_unknown)
        if carried.sum() > (WORST_NETWORK - 2 * (thin_s > THIN_S)) * generous.sum():
            self._thin_s = thin_s + now.period_s
        is_idle |= is_unexplained & (self._thin_s > THIN_S)
        reported = np.fmax(now.mbit, 0).sum(0)
        # A long report is judged with no allowance, since true ones are rarely so long.
        in_ms = is_long & is_all_tiny & ~(now.utilization * now.carrier_mbit < 50 * reported)
        if any_of(under := is_idle | in_ms | is_tiny.any(0) & is_unexplained):
            cell = under.argmax()
            s = is_tiny[:, cell].argmax()
            name = now.mbit_names[s] if is_tiny[s, cell] else "arrived_mbit"
            cause = "in Gbit or MB, or has it stopped? Or is spectral_efficiency too large?"
            self._find(
                under,
                in_ms | is_all_tiny & (carried > WORST_USER * reported),
                f"{name} is far too little for {now.period_s:g} s and the airtime used: is "
                + ("period_s in ms?" if in_ms[cell] else f"it {cause}"),
            )

    def _find_stalls(self, standing: np.ndarray) -> np.ndarray:
        """With nothing coming in, a queue that has a share of the carrier must fall."""
        now = self._now
        is_stuck = (now.mbit == 0) & (now.queue >= self._queue) & (now.queue > self._least_queue)
        is_stuck &= now.share > 0.01
        if any_of(is_stalled := is_stuck & standing & (now.drop_s < self._recent.now_s)):
            s, cell = np.argwhere(is_stalled)[0]
            queue = f"{now.slices[s]}.queue_mbit stands at {now.queue[s, cell]:.4g}"
            self._find(is_stalled, True, f"{queue} while nothing arrives: has the stack stalled?")
        return is_stuck & (now.queue == self._queue) & self._reaches_everyone

    def _find_queues_from_nowhere(self, per_s: np.ndarray) -> None:
        now = self._now
        before, most = self._most_queue, self._most_queue + NOISE * now.mbit
        self._most_queue = np.minimum(now.queue, np.where(most == most, most, np.inf))
        slack = self._least_queue + SKEW_S * np.maximum(per_s, self._carrier_mbit_per_s)
        if any_of(over := now.queue > NOISE * most + slack):
            # A lost report would explain a small leap, so later arrivals may make up for one.
            is_far = now.queue > most + 3 * now.mbit + self._carrier_mbit_per_s
            np.copyto(self._most_queue, before, where=is_far)
            s, cell = np.argwhere(over)[0]
            self._find(
                over,
                True,
                f"{now.slices[s]}.queue_mbit is {now.queue[s, cell]:.4g}, more than has arrived: "
                "has the stack stalled, or is it in kbit, bytes or bits?",
            )

    def _find_freezes(self) -> None:
        now = self._now
        varying = now.mbit.sum(0, where=now.mbit > self._least_varying_mbit)
        measured = np.array([varying, now.utilization, now.efficiency])
        frozen = self._freezes.after(np.fmax(measured, 0), now.period_s)
        if frozen is not None and any_of(frozen):
            self._find(frozen, True, "the reports repeat exactly: has the stack frozen?")
