"""One RAN episode as the player needs it: with users' positions, and every forecast made."""

from dataclasses import dataclass

import numpy as np

from ransim_fast import Scenario, Simulator, cost
from ransim_fast.engine.records import OUTCOMES
from ransim_fast.fields import Array
from ranwm.ran.control import briefing
from ranwm.ran.control.controller import Controller, reasons_of
from ranwm.ran.control.world_model import Distributions, Forecast
from ranwm.runtime.seeds import generator

SAMPLES = 100
BAND = {"low": 0.05, "high": 0.95}
# A forecast's mean and, if it has one, its band: each (steps ahead, places).
Outlook = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Tape:
    """A place is the whole network, and then each cell."""

    scenario: Scenario
    rule_name: str
    observations: np.ndarray  # (steps, fields)
    theta: np.ndarray  # (steps, cells, P)
    handed_over: np.ndarray  # (steps, cells)
    handed_over_because: list[str]
    delivered_mbit: np.ndarray  # (steps, cells, slices)
    overdue: np.ndarray  # (cells, slices), at the end
    users: list[np.ndarray]
    forecasts: list[dict[tuple[str, ...], Outlook]]  # made before each step; empty if none was

    def field(self, name: str) -> Array:
        """(steps, cells)"""
        return self.scenario.layout.view(self.observations)[name].astype(float)

    def running_costs(self) -> dict[str, np.ndarray]:
        """By component, (steps, places). The last step pays for the overdue jobs too."""
        parts = cost.stage_cost(self.scenario, self.observations.astype(float))
        closing = cost.of_missed_jobs(self.scenario, self.overdue)
        for name, owed in zip(self.scenario.slices, closing.T, strict=True):
            parts[name][-1] += owed
        return {part: with_total(paid).cumsum(0) for part, paid in parts.items()}

    def service(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """As `targets.service_of`, but step by step: two arrays of (steps, cells).

        They are jobs on time and jobs ended, or for a full buffer Mbit and user-seconds.
        """
        if name in self.scenario.layout.buffers:
            user_s = self.field(f"{name}.sessions") * self.scenario.control.period_s
            return self.field(f"{name}.served_mbit"), user_s
        ended = np.sum([self.field(f"{name}.{end}") for end in OUTCOMES], axis=0)
        ended[-1] += self.overdue[:, list(self.scenario.slices).index(name)]
        return self.field(f"{name}.on_time"), ended


def shown_sums(scenario: Scenario) -> dict[str, dict[str, tuple[str, ...]]]:
    """The fields whose sums are charted and forecast, slice by slice."""
    with_jobs = [name for name in scenario.slices if name not in scenario.layout.buffers]
    return {
        "queues": {name: (f"{name}.queue_mbit",) for name in with_jobs},
        "missed": {name: (f"{name}.late", f"{name}.dropped") for name in with_jobs},
    }


def record_tape(controller: Controller, scenario: Scenario, seed: int) -> Tape:
    simulator, rng = Simulator(scenario, [seed], controller.rule), generator("bands", seed)
    sums = [fields for group in shown_sums(scenario).values() for fields in group.values()]
    state = briefing.start(controller, scenario, [seed])
    observations, thetas, handed, delivered, users, forecasts = [], [], [], [], [], []
    reasons: list[str] = []
    for _ in range(scenario.episode_steps):
        history = simulator.history
        theta, state = controller.act(state, history)
        handed.append(np.broadcast_to(controller.handed_over(state), (1, scenario.cells))[0])
        reasons += reasons_of(controller, state) if handed[-1].any() else []
        forecast = controller.forecast_of_plan(state)
        forecasts.append({} if forecast is None else {f: _outlook(forecast, f, rng) for f in sums})
        observations.append(simulator.step(theta)[0][0])
        thetas.append(simulator.history.theta[0, -1])
        delivered.append(simulator.totals().delivered_mbit[0])
        users.append(simulator.users())
    return Tape(
        scenario,
        controller.rule,
        np.stack(observations),
        np.stack(thetas),
        np.stack(handed),
        list(dict.fromkeys(reasons)),
        np.diff(delivered, axis=0, prepend=0),
        simulator.overdue_counts()[0],
        users,
        forecasts,
    )


def with_total(by_cell: np.ndarray) -> np.ndarray:
    """From cells to places, along the last axis."""
    return np.concatenate([by_cell.sum(-1, keepdims=True), by_cell], axis=-1)


def _outlook(forecast: Forecast, fields: tuple[str, ...], rng: np.random.Generator) -> Outlook:
    mean = with_total(np.sum([forecast.mean(field).mean(0)[0, 0] for field in fields], axis=0))
    if not isinstance(forecast, Distributions):
        return {"mean": mean}
    samples = np.sum([forecast.sample(field, SAMPLES, rng)[:, 0, 0] for field in fields], axis=0)
    ends = np.quantile(with_total(samples), list(BAND.values()), axis=0)
    return {"mean": mean, **dict(zip(BAND, ends, strict=True))}
