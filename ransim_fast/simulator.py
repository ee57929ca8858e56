"""A batch of RAN episodes, stepped one control period at a time."""

import math
import threading
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast import cost
from ransim_fast._core.engine import RuleFault
from ransim_fast.engine import capacity
from ransim_fast.engine.config import engine_for
from ransim_fast.engine.records import ARRIVAL_RECORD, JOB_RECORD, USER_RECORD
from ransim_fast.errors import InputError, whole_number
from ransim_fast.rules import Rule
from ransim_fast.scenario import TICKS_PER_S, WARMUP_S, Scenario, ticks
from ransim_fast.threads import run_all, spans, thread_count

PHYSICS_VERSION = 1  # raised by any change that alters trajectories
MAX_SEED = 2**63 - 1
MAX_EPISODES = 1_000_000
MAX_TIME_S = 100_000_000
ROLLOUT_CHUNK_BYTES = 1 << 20  # a chunk's observations are costed while still in cache
NO_ROOM = np.empty((0, 0), JOB_RECORD)
_LOCAL = ("_engine", "_lock", "_record_room")  # attributes that no copy takes along


class History(NamedTuple):
    """The last `scenario.history_s` seconds, oldest first."""

    observations: np.ndarray  # (episodes, steps, fields)
    theta: np.ndarray  # (episodes, steps, cells, parameters)


class Branches(NamedTuple):
    """Plans served on redrawn futures. Observations hold target fields; conditions are zero."""

    unit_costs: np.ndarray  # (episodes, plans, cells, components) at weight 1; mean over futures
    shared: np.ndarray  # (episodes, steps inside the delay, fields), on the first future
    branched: np.ndarray  # (episodes, plans, later steps, fields), on the first future


class Totals(NamedTuple):
    """Since the end of warm-up, as (episodes, cells, slices)."""

    delivered_mbit: np.ndarray  # of the jobs that got through the radio, or from a full buffer
    airtime_s: np.ndarray  # of the whole carrier


class Tick(NamedTuple):
    """The traffic of the latest 100 ms, which no command can change."""

    arrivals: np.ndarray  # records with the user's slot, ordered by cell, slice and time
    gains: np.ndarray  # (user slots, cells): power received over noise, at full power


def checked_seeds(seeds: Iterable[int]) -> np.ndarray:
    if not isinstance(seeds, Iterable) or getattr(seeds, "ndim", 1) != 1:
        raise InputError(f"seeds must be a list with a seed for each episode, not {seeds!r}")
    values = [whole_number("a seed", seed, 0, MAX_SEED) for seed in islice(seeds, MAX_EPISODES + 1)]
    whole_number("the number of episodes", len(values), 1, MAX_EPISODES)
    return np.array(values, np.uint64)


class Simulator:
    """A batch of episodes, one for each seed, standing just after warm-up.

    The same build and seed give the same bits at any batch size or thread count. It can be copied
    and pickled, and threads that share it take turns. A bad θ raises and moves nothing.
    With `record_jobs`, `jobs` holds a record of every job that ended in the latest call.
    """

    def __init__(
        self,
        scenario: Scenario | str,
        seeds: Iterable[int],
        rule: str = "queue",
        threads: int | None = 1,
        record_jobs: bool = False,
    ) -> None:
        self.scenario = scenario = Scenario.load(scenario)
        self.seeds = checked_seeds(seeds)
        self.rule = Rule.named(rule, scenario)
        self.threads = thread_count(threads)
        self._tick = -ticks(WARMUP_S)
        self.jobs = np.empty(0, JOB_RECORD)
        self._engine = engine_for(scenario)
        self._lock = threading.RLock()
        self._prices = cost.price_row(scenario)
        self._recorded = capacity.slice_rooms(scenario) if record_jobs else []
        self._record_room = NO_ROOM  # kept between calls, as fresh pages cost more than the records

        count = len(self.seeds)
        capacity.refuse_past("bytes", count * self._engine.state_bytes, capacity.MAX_BATCH_BYTES)
        self._states = np.zeros((count, self._engine.state_bytes), np.uint8)
        self._parts = spans(count, math.ceil(count / self.threads))
        run_all(
            lambda part: self._engine.reset(self._states[part], self.seeds[part]),
            self._parts,
            self.threads,
        )
        warmup, kept = scenario.warmup_steps, scenario.history_steps
        shape = (count, max(warmup, kept), scenario.cells, self.rule.size)
        theta = np.broadcast_to(self.rule.default, shape).copy()
        if left_over := -self._tick - warmup * scenario.period_ticks:
            self._advance(theta[:, :1].copy(), left_over)
        self.warmup = self._advance(theta[:, :warmup].copy(), scenario.period_ticks)
        self._warmup_totals = self._engine.totals(self._states)
        # A history longer than warm-up repeats the first step.
        steps = np.arange(warmup - kept, warmup).clip(0)
        self._history = History(self.warmup[:, steps], theta[:, :kept])

    @property
    def time_s(self) -> float:
        """Since the end of warm-up; an int when it is whole."""
        whole, part = divmod(self._tick, TICKS_PER_S)
        return self._tick / TICKS_PER_S if part else whole

    @property
    def history(self) -> History:
        """The `History` that a controller would be shown now."""
        return History(*(part.copy() for part in self._history))

    def step(self, theta: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """One step under θ (P,), (B, P) or (B, cells, P), to (B, fields) and the costs (B,)."""
        values = self.rule.checked(theta)
        if values.ndim == 1:
            values = values[None].repeat(len(self.seeds), axis=0)
        observations, costs = self._run(self._per_cell(values, "theta", ())[:, None])
        return observations[:, 0], costs[:, 0]

    def run(self, thetas: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Many steps in one call: θ (B, T, P) or (B, T, cells, P) to (B, T, fields) and (B, T)."""
        return self._run(self._per_cell(self.rule.checked(thetas, "thetas"), "thetas", ("T",)))

    def fork(self) -> Simulator:
        """An exact and independent copy."""
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__(), _engine=self._engine, _record_room=NO_ROOM)
        twin._lock = threading.RLock()
        return twin

    def __deepcopy__(self, memo: object) -> Simulator:
        return self.fork()

    __copy__ = fork

    def __getstate__(self) -> dict[str, Any]:
        """The state holds no addresses, so it runs on in any process with the same engine."""
        with self._lock:
            state = vars(self) | {"_states": self._states.copy()}
        return {name: value for name, value in state.items() if name not in _LOCAL}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._engine, self._lock = engine_for(self.scenario), threading.RLock()
        self._record_room = NO_ROOM
        if self._states.shape[1] != self._engine.state_bytes:
            raise InputError("this simulator was pickled by another version of the engine")

    def redrawn(self, seed: int = 0, future: int = 0) -> Simulator:
        """A fork that will meet the future of this number in `rollout(seed=seed)`."""
        twin = self.fork()
        seed, future = (whole_number("seed and future", n, 0, MAX_SEED) for n in (seed, future))
        self._engine.redraw(twin._states, seed, future)
        return twin

    def rollout(
        self, plans: ArrayLike, futures: int = 8, seed: int = 0, horizon_s: int | None = None
    ) -> np.ndarray:
        """The mean cost (B, K), terminal charge included, of plans on redrawn futures.

        Plans are (B, K, 2, P) or (B, K, 2, cells, P): θ for the next step, and for the rest.
        """
        unit_costs = self.branch(plans, futures, seed, horizon_s).unit_costs
        return (unit_costs.sum(2) * list(cost.weights(self.scenario).values())).sum(-1)

    def branch(
        self, plans: ArrayLike, futures: int = 1, seed: int = 0, horizon_s: int | None = None
    ) -> Branches:
        """As `rollout`, with costs by component and cell, and the first future's observations."""
        scenario, width, inside = self.scenario, len(self._prices), self.scenario.shared_steps
        values = self._per_cell(self.rule.checked(plans, "plans"), "plans", ("K", 2))
        futures = whole_number("futures", futures, 1, 100_000)
        seed = whole_number("seed", seed, 0, MAX_SEED)
        horizon_s = scenario.horizon_s if horizon_s is None else horizon_s
        horizon_s = whole_number(
            "horizon_s", horizon_s, math.floor(scenario.control.delay_s) + 1, 600
        )
        later = scenario.steps(horizon_s) - inside
        episodes, count = values.shape[:2]
        future_bytes = 4 * count * later * width
        needed = episodes * future_bytes + self.threads * count * self._engine.branch_bytes
        capacity.refuse_past("bytes", needed, capacity.MAX_BATCH_BYTES)
        unweighted = cost.unweighted(scenario)
        first_shared = np.empty((episodes, inside, width), np.float32)
        first_branched = np.empty((episodes, count, later, width), np.float32)

        def work(chunk: tuple[slice, slice]) -> np.ndarray:
            part, block = chunk
            lead = (part.stop - part.start, block.stop - block.start)
            shared = np.zeros((*lead, inside, width), np.float32)
            branched = np.zeros((*lead, count, later, width), np.float32)
            self._engine.branch(
                self._states[part], self.rule.address, values[part], scenario.period_ticks, seed,
                block.start, shared, branched,
            )  # fmt: skip
            if block.start == 0:
                first_shared[part], first_branched[part] = shared[:, 0], branched[:, 0]
            return _summed_costs(unweighted, shared, branched)

        # Blocks of futures depend on neither the batch nor the threads, so the sums do not.
        at_once = max(1, ROLLOUT_CHUNK_BYTES // future_bytes)
        per_part = min(max(1, at_once // futures), math.ceil(episodes / self.threads))
        chunks = [(p, b) for p in spans(episodes, per_part) for b in spans(futures, at_once)]
        totals = np.zeros((episodes, count, scenario.cells, len(cost.weights(scenario))))
        with self._lock:
            for (part, _), summed in zip(chunks, self._run_all(work, chunks), strict=True):
                totals[part] += summed
        return Branches(totals / futures, first_shared, first_branched)

    def jobs_in_system(self) -> np.ndarray:
        """(B, cells, slices): jobs on the radio or at a GPU."""
        with self._lock:
            return self._engine.waiting(self._states, False)

    def overdue_counts(self) -> np.ndarray:
        """(B, cells, slices): the jobs that are still waiting, and past their deadline."""
        with self._lock:
            return self._engine.waiting(self._states, True)

    def overdue_jobs(self) -> np.ndarray:
        """A record of each overdue job, as if it ended late now."""
        with self._lock:
            jobs = np.zeros(self.overdue_counts().sum(), JOB_RECORD)
            self._engine.waiting(self._states, True, jobs.view(np.uint8))
        return jobs

    def closing_cost(self) -> np.ndarray:
        """(B,): what the overdue jobs add to the cost of an episode that ends now."""
        return cost.of_missed_jobs(self.scenario, self.overdue_counts()).sum((1, 2))

    def totals(self) -> Totals:
        """The `delivered_mbit` and `airtime_s` since warm-up, each (B, cells, slices)."""
        with self._lock:
            return Totals(*(self._engine.totals(self._states) - self._warmup_totals))

    def last_tick(self, episode: int = 0) -> Tick:
        """The `arrivals` of the latest 100 ms, and each user's `gains` from each cell."""
        episode = whole_number("episode", episode, 0, len(self.seeds) - 1)
        with self._lock:
            arrivals, gains = self._engine.last_tick(self._states[episode])
        return Tick(np.array(arrivals, ARRIVAL_RECORD), gains)

    def users(self, episode: int = 0) -> np.ndarray:
        """A record of each active user's position, cell, slice and signal at full power."""
        episode = whole_number("episode", episode, 0, len(self.seeds) - 1)
        with self._lock:
            return np.array(self._engine.users(self._states[episode]), USER_RECORD)

    def _per_cell(self, values: np.ndarray, what: str, axes: tuple[str | int, ...]) -> np.ndarray:
        """Check for (episodes, *axes, [cells,] P), where a named axis has any length."""
        lead, cells = (len(self.seeds), *axes), self.scenario.cells
        fits = values.shape[len(lead) : -1] in ((), (cells,)) and values.ndim > len(lead)
        if not fits or not all(
            size > 0 if isinstance(wanted, str) else size == wanted
            for size, wanted in zip(values.shape, lead, strict=False)
        ):
            start = ", ".join(map(str, lead))
            raise InputError(
                f"{what} has shape {values.shape}, but {lead[0]} episodes of {cells} cells need "
                f"({start}, {self.rule.size}) or ({start}, {cells}, {self.rule.size})"
            )
        if values.ndim == len(lead) + 1:
            return values[..., None, :].repeat(cells, axis=-2)
        return np.ascontiguousarray(values)

    def _run_all(self, work: Callable[[Any], np.ndarray], parts: list[Any]) -> list[np.ndarray]:
        try:
            return run_all(work, parts, self.threads)
        except RuleFault as fault:
            raise self.rule.failure(fault) from None

    def _run(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            observations = self._advance(thetas, self.scenario.period_ticks)
            kept, steps = self._history, thetas.shape[1]
            last = slice(-kept.theta.shape[1], None)
            self._history = History(
                np.concatenate([kept.observations[:, steps:], observations[:, last]], axis=1),
                np.concatenate([kept.theta[:, steps:], thetas[:, last]], axis=1),
            )
        return observations, np.einsum("bsf,f->bs", observations, self._prices)

    def _advance(self, thetas: np.ndarray, step_ticks: int) -> np.ndarray:
        episodes, steps = thetas.shape[:2]
        span = steps * step_ticks
        capacity.refuse_past("simulated seconds", (self._tick + span) / TICKS_PER_S, MAX_TIME_S)
        room = sum(own.jobs_per_tick * (own.window + span) + own.flows for own in self._recorded)
        episode_bytes = 4 * steps * len(self._prices) + room * JOB_RECORD.itemsize
        capacity.refuse_past("bytes", episodes * episode_bytes, capacity.MAX_BATCH_BYTES)
        observations = np.empty((episodes, steps, len(self._prices)), np.float32)
        if self._record_room.shape[1] != room:
            self._record_room = np.empty((episodes, room), JOB_RECORD)

        def work(part: slice) -> np.ndarray:
            states, address = self._states[part], self.rule.address
            arguments = (states, address, thetas[part], step_ticks, observations[part])
            if not room:
                self._engine.run(*arguments)
                return self.jobs
            jobs = self._record_room[part].ravel()
            jobs = jobs[: self._engine.run(*arguments, jobs.view(np.uint8))]
            jobs["episode"] += part.start
            return jobs

        records = self._run_all(work, self._parts)
        if room:  # as bytes, which copy far faster than records do
            self.jobs = np.concatenate([jobs.view(np.uint8) for jobs in records]).view(JOB_RECORD)
        self._tick += span
        return observations


def _summed_costs(scenario: Scenario, shared: np.ndarray, branched: np.ndarray) -> np.ndarray:
    """(episodes, plans, cells, components), summed over futures."""
    # NumPy is quick only along a long last axis, so plans go there in memory.
    by_plan = np.moveaxis(np.ascontiguousarray(np.moveaxis(branched, 2, -1)), -1, 2)
    later = cost.horizon_cost(scenario, by_plan)
    inside = cost.stage_cost(scenario, shared.sum(2, keepdims=True))
    return np.stack([later[name] + inside[name] for name in later], -1).sum(1, dtype=np.float64)
