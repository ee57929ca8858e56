"""One RAN episode as the player needs it: with users' positions, and every forecast made."""

from dataclasses import dataclass

import numpy as np

from ransim_fast import Scenario, Simulator
from ransim_fast.records import OUTCOMES
from ranwm.models.protocol import Distributions, Forecast
from ranwm.planning.planner import Planner
from ranwm.planning.protocol import Controller
from ranwm.seeds import generator

SAMPLES = 100


@dataclass(frozen=True, eq=False)
class Tape:
    scenario: Scenario
    rule_name: str
    observations: np.ndarray  # (seconds, fields)
    theta: np.ndarray  # (seconds, cells, P)
    users: list[np.ndarray]
    # (seconds, [mean, 5%, 95%], seconds ahead, network and then each cell), made before each second
    forecasts: dict[tuple[str, ...], np.ndarray]


def shown_sums(scenario: Scenario) -> dict[str, list[tuple[str, ...]]]:
    """The fields whose sums are charted and forecast, slice by slice."""
    return {
        "queues": [(f"{name}.queue_mbit",) for name in scenario.slices],
        "missed": [tuple(f"{name}.{end}" for end in OUTCOMES[1:]) for name in scenario.slices],
    }


def record_tape(controller: Controller, scenario: Scenario, seed: int) -> Tape:
    simulator, rng = Simulator(scenario, [seed], controller.rule), generator("bands", seed)
    sums = [fields for group in shown_sums(scenario).values() for fields in group]
    state = controller.start(scenario, [seed])
    observations, thetas, users, bands = [], [], [], []
    for _ in range(scenario.control.episode_s):
        history = simulator.history
        theta, state = controller.act(state, history)
        if isinstance(controller, Planner):
            plan = simulator.rule.from_unit(state[0].plan)[:, None]
            forecast = controller.model.forecast(controller.model.encode(scenario, history), plan)
            bands.append([_band(forecast, fields, rng) for fields in sums])
        observations.append(simulator.step(theta)[0][0])
        thetas.append(simulator.history.theta[0, -1])
        users.append(simulator.users())
    forecasts = dict(zip(sums, np.swapaxes(bands, 0, 1), strict=True)) if bands else {}
    return Tape(
        scenario, controller.rule, np.stack(observations), np.stack(thetas), users, forecasts
    )


def with_total(by_cell: np.ndarray) -> np.ndarray:
    return np.concatenate([by_cell.sum(-1, keepdims=True), by_cell], axis=-1)


def _band(forecast: Forecast, fields: tuple[str, ...], rng: np.random.Generator) -> np.ndarray:
    mean = with_total(np.sum([forecast.mean(field).mean(0)[0, 0] for field in fields], axis=0))
    if not isinstance(forecast, Distributions):
        return np.stack([mean] * 3)
    samples = np.sum([forecast.sample(field, SAMPLES, rng)[:, 0, 0] for field in fields], axis=0)
    return np.stack([mean, *np.quantile(with_total(samples), [0.05, 0.95], axis=0)])
