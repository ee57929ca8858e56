"""Running controllers in closed loop."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ransim_fast import Scenario, Simulator, capacity, cost
from ransim_fast.engine_config import engine_for
from ransim_fast.rules import resolved
from ransim_fast.simulator import checked_seeds
from ransim_fast.threads import spans
from ranwm.ran.control import briefing
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.protocol import Controller, handed_over
from ranwm.ran.controllers import load_controller
from ranwm.ran.latency import LatencyHistogram
from ranwm.runtime import progress
from ranwm.runtime.workers import Advance, Workers, workers

BATCH_BYTES = 8 << 20  # of simulator state that one thread steps together
SMALL_BATCH = 5  # episodes


@dataclass(frozen=True, eq=False)
class Episodes:
    scenario: Scenario
    seeds: np.ndarray  # (B,)
    observations: np.ndarray  # (B, warm-up + T, fields)
    actions: np.ndarray  # (B, T, P), or (B, T, cells, P)
    costs: np.ndarray  # (B, T)
    overdue: np.ndarray  # (B, cells, slices): jobs left at the end, already past their deadline
    handed_over: np.ndarray  # (B, T, cells): whether a planner left the cell to its rule
    latency: LatencyHistogram | None = None

    @property
    def episode_costs(self) -> np.ndarray:
        """(B,): the seconds' costs, and the overdue jobs as missed."""
        return self.costs.sum(1) + cost.of_missed_jobs(self.scenario, self.overdue).sum((1, 2))

    def field(self, name: str) -> np.ndarray:
        """(B, T, cells), for the scored seconds."""
        return self.scenario.layout.view(self.observations[:, -self.costs.shape[1] :])[name]


def batch_size(scenario: Scenario) -> int:
    return max(1, BATCH_BYTES // engine_for(scenario).state_bytes)


def run_episodes(
    controller: Controller | str,
    scenario: Scenario | str,
    seeds: Iterable[int],
    threads: int | None = None,
    record_latency: bool = False,
    cluster: str | None = None,
) -> Episodes:
    """One episode for each seed. Threads share `controller`, each with a state of its own."""
    pair = load_controller(controller), Scenario.load(scenario)
    with workers(threads, cluster) as pool:
        return run_pairs([pair], seeds, pool, record_latency)[0]


def run_pairs(
    pairs: Sequence[tuple[Controller, Scenario]],
    seeds: Iterable[int],
    pool: Workers,
    record_latency: bool,
) -> list[Episodes]:
    """Each controller on its scenario, with the same seeds, all side by side."""
    all_seeds = checked_seeds(seeds)
    seconds = [len(all_seeds) * scenario.control.episode_s for _, scenario in pairs]
    values = sum(own * pair[1].layout.width for own, pair in zip(seconds, pairs, strict=True))
    capacity.refuse_past("bytes", 4 * values, capacity.MAX_BATCH_BYTES)
    rules = [resolved(controller.rule) for controller, _ in pairs]
    jobs = [
        (index, part)
        for index, pair in enumerate(pairs)
        for part in spans(len(all_seeds), _batch(*pair, len(all_seeds), pool.count))
    ]

    def work(job: tuple[int, slice], advance: Advance) -> list[np.ndarray]:
        (controller, scenario), own = pairs[job[0]], all_seeds[job[1]]
        simulator = Simulator(scenario, own, rules[job[0]], record_jobs=record_latency)
        return _run(controller, simulator, record_latency, advance)

    with progress.bar("running episodes", sum(seconds)) as advance:
        batches = dict(enumerate(pool.map(work, jobs, advance)))
    joined = []
    for index, (_, scenario) in enumerate(pairs):
        *arrays, counts = zip(
            *(batches.pop(k) for k, job in enumerate(jobs) if job[0] == index), strict=True
        )
        observations, actions, costs, overdue, handed = map(np.concatenate, arrays)
        latency = LatencyHistogram(scenario)
        latency.counts += sum(counts)
        kept = latency if record_latency else None
        joined.append(
            Episodes(scenario, all_seeds, observations, actions, costs, overdue, handed, kept)
        )
    return joined


def _batch(controller: Controller, scenario: Scenario, episodes: int, threads: int) -> int:
    """A model's last bits depend on the size of its batch, so that must not follow the threads."""
    if isinstance(controller, Fixed):
        rounds = math.ceil(episodes / (threads * batch_size(scenario)))
        return math.ceil(episodes / (threads * rounds))
    small = min(SMALL_BATCH, math.ceil(episodes / 4))
    return min(batch_size(scenario), max(small, episodes // (64 * SMALL_BATCH) * SMALL_BATCH))


def _run(
    controller: Controller, simulator: Simulator, record_latency: bool, advance: Advance
) -> list[np.ndarray]:
    """The arrays of `Episodes` in their order, then the counts of a latency histogram."""
    scenario, seeds = simulator.scenario, simulator.seeds.tolist()
    latency, state = LatencyHistogram(scenario), briefing.start(controller, scenario, seeds)
    observations, actions, costs = list(simulator.warmup.swapaxes(0, 1)), [], []
    handed = np.zeros((len(seeds), scenario.control.episode_s, scenario.cells), bool)
    for second in range(scenario.control.episode_s):
        theta, state = controller.act(state, simulator.history)
        handed[:, second] = handed_over(controller, state)
        observation, second_cost = simulator.step(theta)
        theta = np.array(theta, np.float32)
        observations.append(observation)
        actions.append(theta if theta.ndim > 1 else np.tile(theta, (len(seeds), 1)))
        costs.append(second_cost)
        if record_latency:
            latency.add(simulator.jobs)
        advance(len(seeds))
    if record_latency:
        latency.add(simulator.overdue_jobs())
    by_second = (np.stack(rows, axis=1) for rows in (observations, actions, costs))
    return [*by_second, simulator.overdue_counts(), handed, latency.counts]
