"""Closed-loop episodes on ns-3, in the form that our simulator's have."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from ransim_fast import InputError, Scenario, cost
from ransim_fast.engine.capacity import TICK_S
from ransim_fast.scenario import WARMUP_S, ticks
from ransim_fast.simulator import checked_seeds
from ranwm.ran.control.controller import Controller
from ranwm.ran.episodes import Episodes, joined
from ranwm.ran.latency import LatencyHistogram
from ranwm.ran.network.loop import Loop
from ranwm.ran.ns3 import build, limits, tape
from ranwm.ran.ns3.network import LteNetwork, Served
from ranwm.runtime import progress
from ranwm.runtime.parallel.local import Advance, Workers


def check(controllers: Sequence[Controller], scenarios: Sequence[Scenario]) -> None:
    """Refuse what cannot run, and compile the program before the episodes all ask for it."""
    for scenario in scenarios:
        limits.check(scenario)
    if any(controller.needs_simulator for controller in controllers):
        raise InputError("the oracle plans on our simulator's own state, so it cannot run on ns-3")
    build.program()
    for scenario in scenarios:
        for sentence in limits.replaced_defaults(scenario):
            progress.warn(sentence)


def run_pairs(
    pairs: Sequence[tuple[Controller, Scenario]], seeds: Iterable[int], pool: Workers
) -> list[Episodes]:
    """Each controller on its scenario, with the same seeds. Every episode is a process."""
    all_seeds = checked_seeds(seeds).tolist()
    jobs = [(controller, scenario, seed) for controller, scenario in pairs for seed in all_seeds]
    total = sum(tape.episode_ticks(scenario) for _, scenario, _ in jobs)
    with progress.bar("running episodes on ns-3", total) as advance:
        runs = pool.map(lambda job, advance: run_episode(*job, advance), jobs, advance)
    count = len(all_seeds)
    return [joined(runs[i * count : (i + 1) * count], pair[1]) for i, pair in enumerate(pairs)]


def run_episode(
    controller: Controller, scenario: Scenario, seed: int, advance: Advance = lambda amount: None
) -> Episodes:
    loop = Loop(controller, scenario, seed=seed, warmup=True)
    on_their_way = deque([loop.command] * (ticks(scenario.control.delay_s) + 1))
    observations, actions, handed, reasons = [], [], [], []
    latency = LatencyHistogram(scenario)
    delivered_mbit = np.zeros((scenario.cells, len(scenario.slices)))

    with LteNetwork(build.program(), scenario, seed) as network:

        def run_tick() -> Served:
            command = on_their_way.popleft()
            shares = np.transpose([command["share"][name] for name in scenario.slices])
            served = network.serve(shares, np.array(command["power_db"]))
            fields = scenario.layout.view(served.observation)
            kpis = {field.name: fields[field.name] for field in scenario.layout.targets}
            on_their_way.append(answer := loop.step(kpis, TICK_S))
            if "error" in answer:
                raise InputError(f"on ns-3, with seed {seed}: {answer['error']}")
            advance(1)
            return served

        for _ in range(ticks(WARMUP_S) % scenario.period_ticks):
            run_tick()
        for _ in range(scenario.warmup_steps):
            for _ in range(scenario.period_ticks):
                run_tick()
            observations.append(np.array(loop.observation))
        for _ in range(scenario.episode_steps):
            actions.append(np.array(loop.theta))
            handed.append(np.array(loop.handed_over))
            reasons += loop.handed_over_because
            for _ in range(scenario.period_ticks):
                served = run_tick()
                latency.add(served.jobs)
                delivered_mbit += served.delivered_mbit
            observations.append(np.array(loop.observation))
        overdue_jobs = network.overdue_jobs()

    latency.add(overdue_jobs)
    overdue = np.zeros(delivered_mbit.shape, np.int64)
    np.add.at(overdue, (overdue_jobs["cell"], overdue_jobs["slice"]), 1)
    rows = np.array([observations])
    return Episodes(
        scenario,
        np.array([seed], np.uint64),
        observations=rows,
        actions=np.array([actions]),
        costs=rows[:, scenario.warmup_steps :] @ cost.price_row(scenario),
        overdue=overdue[None],
        delivered_mbit=delivered_mbit[None],
        handed_over=np.array([handed]),
        latency=latency,
        handed_over_because=tuple(dict.fromkeys(reasons)),
    )
