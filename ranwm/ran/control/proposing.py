"""The two ways to decide with a world model: follow its proposal, or search from there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ransim_fast import History, Scenario
from ranwm.ran.control.cem import Search
from ranwm.ran.control.controller import Controller, Wrapper
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.receding import PlanState
from ranwm.ran.control.world_model import PricedModel, WorldModel


class Proposing(Controller):
    """Follows the plan that the model proposes. Without one, it stays at the baseline."""

    def __init__(self, model: WorldModel, baseline: Fixed, search: Search) -> None:
        self.model, self.baseline, self.rule, self._search = model, baseline, model.rule, search

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return self.baseline.theta_for(scenario)

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> PlanState:
        return PlanState.start(
            scenario, seeds, self.rule, self.baseline_theta(scenario), self._search
        )

    def act(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        state, proposal = self.propose(state, history)
        return state.follow(state.tuned if proposal is None else proposal)

    def propose(self, state: PlanState, history: History) -> tuple[PlanState, np.ndarray | None]:
        context = self.model.encode(state.scenario, history)
        if state.weights is not None and isinstance(self.model, PricedModel):
            context = self.model.priced(context, state.weights)
        proposal = self.model.propose(context)
        whole = None if proposal is None else np.broadcast_to(proposal, state.plan.shape)
        return replace(state, context=context), whole


class Searching(Wrapper):
    """Looks for a cheaper plan than the proposal, by CEM on the model's forecasts."""

    inner: Proposing

    def act(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        state, proposal = self.inner.propose(state, history)
        context = state.context
        assert context is not None
        return state.replan(lambda plans: self.inner.model.plan_costs(context, plans), proposal)
