"""The states and plans on which `validate` questions a model, with the simulator's answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ransim_fast import History, Scenario, Simulator
from ransim_fast.scenario import TICKS_PER_S
from ranwm.ran.control.controller import disclosed
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.world_model import Forecast
from ranwm.runtime.seeds import generator

NEAR_SPREAD = 0.1  # of the plans near the tuned θ, in widths of the box


class Counts(NamedTuple):
    states: int  # in an episode
    plans: int  # for a state
    futures: int  # for a plan


@dataclass(frozen=True, eq=False)
class Probes:
    """Episodes run under the tuned θ, so that every model of one rule meets the same states."""

    theta: np.ndarray  # (P,)
    histories: History  # before every step: (episodes, steps, history_steps, ...)
    futures: np.ndarray  # what followed each: (episodes, steps, horizon_steps, fields)
    ranked_steps: np.ndarray  # (states,)
    plans: np.ndarray  # (episodes, states, plans, 2, 1 or cells, P)
    true_costs: np.ndarray  # (episodes, states, plans)


def probe(
    scenario: Scenario,
    seeds: range,
    rule_name: str,
    theta: np.ndarray,
    horizon_steps: int,
    per_cell: bool,
    counts: Counts,
    threads: int,
    advance: Callable[[int], None],
) -> Probes:
    simulator = Simulator(scenario, seeds, rule_name, threads)
    rule, steps = simulator.rule, scenario.episode_steps
    ranked_steps = np.unique(((np.arange(counts.states) + 0.5) * steps / counts.states).astype(int))
    shape = (counts.plans, 2, scenario.cells if per_cell else 1, rule.size)
    horizon_s = max(horizon_steps * scenario.period_ticks // TICKS_PER_S, scenario.shared_s + 1)
    histories, observations, plans, true_costs = [], [], [], []
    for step in range(steps + horizon_steps - 1):
        if step < steps:
            histories.append(simulator.history)
        if step in ranked_steps:
            unit = [_plans(generator("probe", s, step), rule.to_unit(theta), shape) for s in seeds]
            plans.append(rule.from_unit(np.stack(unit)))
            shaped = plans[-1] if per_cell else plans[-1][..., 0, :]
            true_costs.append(simulator.rollout(shaped, counts.futures, horizon_s=horizon_s))
            advance(1)
        observations.append(simulator.step(theta)[0])
    ahead = np.arange(steps)[:, None] + np.arange(horizon_steps)
    return Probes(
        theta,
        History(*(np.stack(parts, axis=1) for parts in zip(*histories, strict=True))),
        np.stack(observations, axis=1)[:, ahead],
        ranked_steps,
        np.stack(plans, axis=1),
        np.stack(true_costs, axis=1),
    )


def _plans(rng: np.random.Generator, tuned: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    plans = rng.random(shape)
    near = plans[: shape[0] // 2]
    near[:] = tuned + NEAR_SPREAD * rng.standard_normal(near.shape)
    return plans


def steady_forecast(
    planner: Planner, scenario: Scenario, history: History, theta: np.ndarray
) -> Forecast:
    """The forecast if θ stays as it is."""
    plans = np.tile(theta, (len(history.theta), 1, 2, 1, 1))
    return planner.model.forecast(planner.model.encode(disclosed(scenario), history), plans)


def horizon_steps_of(planner: Planner, scenario: Scenario) -> int:
    simulator = Simulator(scenario, [0], planner.rule)
    forecast = steady_forecast(planner, scenario, simulator.history, simulator.rule.default)
    return forecast.mean("energy").shape[-2]
