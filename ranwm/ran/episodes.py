"""Running controllers in closed loop."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from ransim_fast import Scenario, Simulator, cost
from ransim_fast.engine import capacity
from ransim_fast.errors import refuse_past
from ransim_fast.rules import resolved
from ransim_fast.simulator import checked_seeds
from ransim_fast.threads import spans
from ranwm.ran.control import briefing
from ranwm.ran.control.controller import Controller, reasons_of
from ranwm.ran.controllers import load_controller
from ranwm.ran.latency import LatencyHistogram
from ranwm.ran.scenarios import batch_size, require_power_to_matter
from ranwm.runtime import progress
from ranwm.runtime.parallel import workers
from ranwm.runtime.parallel.local import Advance, Workers

SMALL_BATCH = 5  # episodes


@dataclass(frozen=True, eq=False)
class Episodes:
    """What `run_episodes` returns."""

    scenario: Scenario
    seeds: np.ndarray  # (B,)
    observations: np.ndarray  # (B, warm-up + T, fields)
    actions: np.ndarray  # (B, T, P), or (B, T, cells, P)
    costs: np.ndarray  # (B, T)
    overdue: np.ndarray  # (B, cells, slices): jobs left at the end, already past their deadline
    delivered_mbit: np.ndarray  # (B, cells, slices): through the radio, on time or not
    handed_over: np.ndarray  # (B, T, cells): whether a planner left the cell to its rule
    latency: LatencyHistogram | None = None
    handed_over_because: tuple[str, ...] = ()

    @property
    def episode_costs(self) -> np.ndarray:
        """(B,): the steps' costs, and the overdue jobs as missed."""
        return self.costs.sum(1) + cost.of_missed_jobs(self.scenario, self.overdue).sum((1, 2))

    @property
    def scored(self) -> np.ndarray:
        """(B, T, fields): the observations after warm-up."""
        return self.observations[:, -self.costs.shape[1] :]

    def field(self, name: str) -> np.ndarray:
        """(B, T, cells): one field, such as `xr.late`, at each step after warm-up."""
        return self.scenario.layout.view(self.scored)[name]


def run_episodes(
    controller: object,
    scenario: Scenario | str,
    seeds: Iterable[int],
    threads: int | None = None,
    record_latency: bool = False,
    cluster: str | None = None,
) -> Episodes:
    """Runs one episode for each seed. `controller` is whatever `load_controller` takes."""
    pair = load_controller(controller), Scenario.load(scenario)
    require_power_to_matter(pair[1])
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
    steps = [len(all_seeds) * scenario.episode_steps for _, scenario in pairs]
    values = sum(own * scene.layout.width for own, (_, scene) in zip(steps, pairs, strict=True))
    refuse_past("bytes", 4 * values, capacity.MAX_BATCH_BYTES)
    rules = [resolved(controller.rule) for controller, _ in pairs]
    jobs = [
        (index, part)
        for index, pair in enumerate(pairs)
        for part in spans(len(all_seeds), _batch(*pair, len(all_seeds), pool.count))
    ]

    def work(job: tuple[int, slice], advance: Advance) -> Episodes:
        index, part = job
        controller, scenario = pairs[index]
        simulator = Simulator(scenario, all_seeds[part], rules[index], record_jobs=record_latency)
        return _run(controller, simulator, record_latency, advance)

    with progress.bar("running episodes", sum(steps)) as advance:
        batches = dict(enumerate(pool.map(work, jobs, advance)))
    return [
        joined([batches.pop(k) for k, (owner, _) in enumerate(jobs) if owner == index], scenario)
        for index, (_, scenario) in enumerate(pairs)
    ]


def joined(batches: list[Episodes], scenario: Scenario) -> Episodes:
    names = [f.name for f in fields(Episodes) if f.type is np.ndarray]
    arrays = {name: np.concatenate([getattr(own, name) for own in batches]) for name in names}
    recorded = [own.latency for own in batches if own.latency]
    return Episodes(
        scenario,
        latency=LatencyHistogram.pooled(recorded) if recorded else None,
        handed_over_because=tuple(dict.fromkeys(*own.handed_over_because for own in batches)),
        **arrays,
    )


def _batch(controller: Controller, scenario: Scenario, episodes: int, threads: int) -> int:
    """A model's last bits depend on the size of its batch, so that must not follow the threads."""
    if controller.is_constant:
        rounds = math.ceil(episodes / (threads * batch_size(scenario)))
        return math.ceil(episodes / (threads * rounds))
    small = min(SMALL_BATCH, math.ceil(episodes / 4))
    return min(batch_size(scenario), max(small, episodes // (64 * SMALL_BATCH) * SMALL_BATCH))


def _run(
    controller: Controller, simulator: Simulator, record_latency: bool, advance: Advance
) -> Episodes:
    scenario, seeds = simulator.scenario, simulator.seeds.tolist()
    latency, state = LatencyHistogram(scenario), briefing.start(controller, scenario, seeds)
    observations, actions, costs = list(simulator.warmup.swapaxes(0, 1)), [], []
    handed = np.zeros((len(seeds), scenario.episode_steps, scenario.cells), bool)
    reasons: list[str] = []
    for step in range(scenario.episode_steps):
        theta, state = controller.act(state, simulator.history)
        handed[:, step] = controller.handed_over(state)
        if handed[:, step].any():
            reasons += reasons_of(controller, state)
        observation, step_cost = simulator.step(theta)
        theta = np.array(theta, np.float32)
        observations.append(observation)
        actions.append(theta if theta.ndim > 1 else np.tile(theta, (len(seeds), 1)))
        costs.append(step_cost)
        if record_latency:
            latency.add(simulator.jobs)
        advance(len(seeds))
    if record_latency:
        latency.add(simulator.overdue_jobs())
    return Episodes(
        scenario,
        simulator.seeds,
        observations=np.stack(observations, axis=1),
        actions=np.stack(actions, axis=1),
        costs=np.stack(costs, axis=1),
        overdue=simulator.overdue_counts(),
        delivered_mbit=simulator.totals().delivered_mbit,
        handed_over=handed,
        latency=latency if record_latency else None,
        handed_over_because=tuple(dict.fromkeys(reasons)),
    )
