"""CEM on the true simulator: a perfect model, though not a prophet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ransim_fast import History, InputError, Scenario, Simulator, cost
from ranwm.ran.control.cem import Search
from ranwm.ran.control.controller import Controller
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.receding import PlanState
from ranwm.ran.control.world_model import checked_history


@dataclass(frozen=True, eq=False)
class Oracle(Controller):
    """Searches on a copy of the true simulator, whose traffic to come is drawn afresh."""

    baseline: Fixed
    search: Search = Search()
    futures: int = 8
    needs_simulator = True

    @property
    def rule(self) -> str:  # type: ignore[override]
        return self.baseline.rule

    @property
    def seen_seeds(self) -> tuple[range, ...]:  # type: ignore[override]
        return self.baseline.seen_seeds

    def with_budget(self, samples: int | None, iterations: int | None) -> Oracle:
        return replace(self, search=self.search.with_budget(samples, iterations))

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return self.baseline.theta_for(scenario)

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> tuple[PlanState, Simulator]:
        twin = Simulator(scenario, seeds, self.rule)
        tuned = self.baseline_theta(scenario)
        return PlanState.start(scenario, seeds, self.rule, tuned, self.search), twin

    def act(
        self, state: tuple[PlanState, Simulator], history: History
    ) -> tuple[np.ndarray, tuple[PlanState, Simulator]]:
        planning, twin = state
        history = checked_history(history, twin.scenario, len(twin.seeds), twin.rule.size)
        if not planning.step and not np.array_equal(
            history.observations, twin.history.observations
        ):
            raise InputError("the oracle was not started with this episode's scenario and seeds")
        if planning.step:
            twin = twin.fork()
            twin.step(history.theta[:, -1])
        weights = list(cost.weights(planning.scenario).values())

        def costs_of(plans: np.ndarray) -> np.ndarray:
            shaped = plans if self.search.per_cell else plans[..., 0, :]
            return (twin.branch(shaped, self.futures).unit_costs * weights).sum(-1)[None]

        theta, planning = planning.replan(costs_of)
        return theta, (planning, twin)
