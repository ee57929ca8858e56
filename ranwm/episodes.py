"""Running a controller in closed loop."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event

import numpy as np

from ransim_fast import Scenario, Simulator, capacity
from ransim_fast.engine_config import engine_for
from ransim_fast.simulator import checked_seeds
from ransim_fast.threads import run_all, spans, thread_count
from ranwm import progress
from ranwm.controllers import load_controller
from ranwm.latency import LatencyHistogram
from ranwm.planning.protocol import Controller

BATCH_BYTES = 8 << 20  # of simulator state that one thread steps together


@dataclass(frozen=True, eq=False)
class Episodes:
    scenario: Scenario
    seeds: np.ndarray  # (B,)
    observations: np.ndarray  # (B, warm-up + T, fields)
    actions: np.ndarray  # (B, T, P), or (B, T, cells, P)
    costs: np.ndarray  # (B, T)
    latency: LatencyHistogram | None = None

    def field(self, name: str) -> np.ndarray:
        """(B, T, cells), for the scored seconds."""
        return self.scenario.layout.view(self.observations[:, -self.costs.shape[1] :])[name]


def batch_size(scenario: Scenario) -> int:
    return max(1, BATCH_BYTES // engine_for(scenario).state_bytes)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Hold torch, if it is loaded, to `count` threads: one, where episodes fill the cores."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def run_episodes(
    controller: Controller | str,
    scenario: Scenario | str,
    seeds: Iterable[int],
    threads: int | None = None,
    record_latency: bool = False,
    label: str = "episodes",
) -> Episodes:
    """One episode for each seed. Threads share `controller`, each with a state of its own."""
    policy, scene = load_controller(controller), Scenario.load(scenario)
    all_seeds, threads = checked_seeds(seeds), thread_count(threads)
    seconds = len(all_seeds) * scene.control.episode_s
    capacity.refuse_past("bytes", 4 * seconds * scene.layout.width, capacity.MAX_BATCH_BYTES)
    rounds = math.ceil(len(all_seeds) / (threads * batch_size(scene)))
    parts = spans(len(all_seeds), math.ceil(len(all_seeds) / (threads * rounds)))
    abandoned = Event()
    with progress.bar(label, seconds) as advance, torch_threads(1):

        def work(part: slice) -> Episodes:
            return _run(policy, scene, all_seeds[part], record_latency, advance, abandoned)

        batches = run_all(work, parts, threads, abandoned)

    latency = LatencyHistogram(scene) if record_latency else None
    for batch in batches:
        if latency and batch.latency:
            latency.counts += batch.latency.counts
    arrays = [(batch.observations, batch.actions, batch.costs) for batch in batches]
    observations, actions, costs = map(np.concatenate, zip(*arrays, strict=True))
    return Episodes(scene, all_seeds, observations, actions, costs, latency)


def _run(
    controller: Controller,
    scenario: Scenario,
    seeds: np.ndarray,
    record_latency: bool,
    advance: Callable[[int], None],
    abandoned: Event,
) -> Episodes:
    simulator = Simulator(scenario, seeds, controller.rule, record_jobs=record_latency)
    latency = LatencyHistogram(scenario) if record_latency else None
    state = controller.start(scenario, seeds.tolist())
    observations, actions, costs = list(simulator.warmup.swapaxes(0, 1)), [], []
    for _ in range(scenario.control.episode_s):
        if abandoned.is_set():
            raise InterruptedError
        theta, state = controller.act(state, simulator.history)
        observation, cost = simulator.step(theta)
        theta = np.array(theta, np.float32)
        observations.append(observation)
        actions.append(theta if theta.ndim > 1 else np.tile(theta, (len(seeds), 1)))
        costs.append(cost)
        if latency:
            latency.add(simulator.jobs)
        advance(len(seeds))
    observed, acted, paid = (np.stack(rows, axis=1) for rows in (observations, actions, costs))
    return Episodes(scenario, seeds, observed, acted, paid, latency)
