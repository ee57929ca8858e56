"""CEM on a world model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ransim_fast import History, InputError, Scenario, cost
from ranwm.mix import require_alike
from ranwm.models.protocol import Proposer, WorldModel
from ranwm.planning.cem import Search
from ranwm.planning.fixed import Fixed
from ranwm.planning.receding import PlanState

CELL_PLANS_AT_ONCE = 2048  # more than this and a model's activations fall out of the cache


@dataclass(frozen=True, eq=False)
class Planner:
    """Scores plans by the scenario's cost of a model's mean forecast."""

    model: WorldModel
    search: Search = field(default_factory=Search)
    baseline: Fixed | None = None  # always among the plans; the shipped tuning if unset
    seen_seeds: tuple[range, ...] = ()
    trained_on: Scenario | None = None  # whose delay and slices a scenario must then have

    @property
    def rule(self) -> str:
        return self.model.rule

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> list[PlanState]:
        from ranwm.controllers import baseline

        if self.trained_on:
            require_alike(self.trained_on, scenario, "this model")
        if hasattr(self.model, "check"):
            self.model.check(scenario)
        tuned = self.baseline or baseline(self.rule)
        plans = self.search.samples if self.search.iterations else 1
        size = max(1, CELL_PLANS_AT_ONCE // (plans * scenario.cells))
        return [
            PlanState.start(scenario, seeds[first : first + size], tuned, self.search)
            for first in range(0, len(seeds), size)
        ]

    def act(self, state: list[PlanState], history: History) -> tuple[np.ndarray, list[PlanState]]:
        size = len(state[0].seeds)
        decided = [
            self._decide(part, History(*(past[i * size : (i + 1) * size] for past in history)))
            for i, part in enumerate(state)
        ]
        return np.concatenate([theta for theta, _ in decided]), [part for _, part in decided]

    def plan_costs(self, scenario: Scenario, context: Any, plans: np.ndarray) -> np.ndarray:
        """θ (episodes, plans, 2, 1 or cells, P) to costs (members, episodes, plans, cells)."""
        forecast = self.model.forecast(context, plans)
        means = {name: forecast.mean(name) for name in cost.cost_fields(scenario)}
        shape = np.shape(means["energy"])
        if len(shape) != 5 or (*shape[1:3], shape[4]) != (*plans.shape[:2], scenario.cells):
            raise InputError(
                f"the model's forecast has shape {shape}, not (members, {len(plans)} episodes, "
                f"{plans.shape[1]} plans, seconds, {scenario.cells} cells)"
            )
        return np.asarray(sum(cost.horizon_cost(scenario, means).values()))

    def _decide(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        context = self.model.encode(state.scenario, history)
        proposal = None
        if isinstance(self.model, Proposer):
            proposal = np.broadcast_to(self.model.propose(context), state.plan.shape)
        return state.replan(
            lambda plans: self.plan_costs(state.scenario, context, plans), self.search, proposal
        )
