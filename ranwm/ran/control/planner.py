"""CEM on a world model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ransim_fast import History, InputError, Scenario, cost
from ranwm.ran.control import baselines
from ranwm.ran.control.cem import Search
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.familiarity import Familiarity, InputRange, Unfamiliar
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.protocol import Controller, checked_history, disclosed
from ranwm.ran.control.receding import PlanState
from ranwm.ran.control.world_model import Forecast, WorldModel
from ranwm.ran.scenarios import require_alike

CELL_PLANS_AT_ONCE = 2048  # more than this and a model's activations fall out of the cache


@dataclass(frozen=True, eq=False)
class Planner(Controller):
    """Scores plans by the scenario's cost of a model's mean forecast.

    Where the scenario or a cell's inputs are unlike the model's training, `baseline` decides.
    """

    model: WorldModel
    search: Search = field(default_factory=Search)
    baseline: Fixed | None = None  # always among the plans; the shipped tuning if unset
    seen_seeds: tuple[range, ...] = ()
    experience: Experience | None = None  # unset if the model is for any scenario, or judges itself

    @property
    def rule(self) -> str:  # type: ignore[override]
        return self.model.rule

    @property
    def sees_real_episode(self) -> bool:
        """It draws its search from the seeds, and hides all from its model. A subclass may not."""
        return type(self) is Planner

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return (self.baseline or baselines.baseline(self.rule)).theta_for(scenario)

    def was_tuned_for(self, scenario: Scenario) -> bool:
        return not self.experience or self.experience.includes(scenario)

    def familiarity(self, scenario: Scenario) -> Familiarity:
        if self.experience and not self.experience.covers(scenario):
            return Unfamiliar()
        if hasattr(self.model, "familiarity"):
            return self.model.familiarity(disclosed(scenario))
        return InputRange(scenario.layout)

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> list[PlanState]:
        told = disclosed(scenario)
        if hasattr(self.model, "check"):
            self.model.check(told)
        if self.experience:
            require_alike(self.experience.origins[0].scenario, scenario, "this model")
        familiarity = self.familiarity(scenario)
        tuned = self.baseline_theta(scenario)
        plans = self.search.samples if self.search.iterations else 1
        at_once = getattr(self.model, "cell_plans_at_once", CELL_PLANS_AT_ONCE)
        size = max(1, at_once // (plans * scenario.cells))
        return [
            PlanState.start(
                told, seeds[first : first + size], self.rule, tuned, self.search, familiarity
            )
            for first in range(0, len(seeds), size)
        ]

    def act(self, state: list[PlanState], history: History) -> tuple[np.ndarray, list[PlanState]]:
        first, size = state[0], len(state[0].seeds)
        episodes = sum(len(part.seeds) for part in state)
        history = checked_history(history, first.scenario, episodes, first.rule.size)
        decided = [
            self._decide(part, History(*(past[i * size : (i + 1) * size] for past in history)))
            for i, part in enumerate(state)
        ]
        return np.concatenate([theta for theta, _ in decided]), [part for _, part in decided]

    def handed_over(self, state: list[PlanState]) -> np.ndarray:
        """(episodes, cells): where the latest θ is the baseline's, and not the model's choice."""
        groups = np.concatenate([part.handed_over for part in state])
        return np.broadcast_to(groups, (len(groups), state[0].scenario.cells))

    def forecast_of_plan(self, state: list[PlanState], history: History) -> Forecast | None:
        (only,) = state
        if only.handed_over.all():
            return None
        context = self.model.encode(only.scenario, only.familiarity.screen(history)[1])
        return self.model.forecast(context, only.rule.from_unit(only.plan)[:, None])

    def plan_costs(self, scenario: Scenario, context: Any, plans: np.ndarray) -> np.ndarray:
        """θ (episodes, plans, 2, 1 or cells, P) to costs (members, episodes, plans, cells)."""
        forecast = self.model.forecast(context, plans)
        means = {name: forecast.mean(name) for name in cost.cost_fields(scenario)}
        shape = np.shape(means["energy"])
        if len(shape) != 5 or (*shape[1:3], shape[4]) != (*plans.shape[:2], scenario.cells):
            raise InputError(
                f"the model's forecast has shape {shape}, not (members, {len(plans)} episodes, "
                f"{plans.shape[1]} plans, steps, {scenario.cells} cells)"
            )
        return np.asarray(sum(cost.horizon_cost(scenario, means).values()))

    def _decide(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        is_finite = np.isfinite(history.theta)
        theta = np.where(is_finite, history.theta, state.tuned_theta)
        unfamiliar, history = state.familiarity.screen(history._replace(theta=theta))
        state = state.handing_over(unfamiliar | ~is_finite.all((1, 3)))
        if state.handed_over.all():
            return state.follow(state.tuned, self.search)
        return self._plan(state, history)

    def _plan(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        return self._search(state, self.model.encode(state.scenario, history))

    def _search(self, state: PlanState, context: Any) -> tuple[np.ndarray, PlanState]:
        proposal = None
        if hasattr(self.model, "propose"):  # a Proposer; isinstance would take far longer
            proposal = np.broadcast_to(self.model.propose(context), state.plan.shape)
            if not self.search.iterations:
                return state.follow(proposal, self.search)
        return state.replan(
            lambda plans: self.plan_costs(state.scenario, context, plans), self.search, proposal
        )
