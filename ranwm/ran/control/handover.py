"""Leaving to the rule whatever a model has not learned."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ransim_fast import History, Scenario
from ranwm.ran.control.controller import Controller, Wrapper
from ranwm.ran.control.familiarity import Familiarity
from ranwm.ran.control.receding import PlanState


class HandingOver(Wrapper):
    """Gives unfamiliar cells the baseline's θ, and shows `inner` only what is safe to read."""

    def __init__(self, inner: Controller, familiarity: Callable[[Scenario], Familiarity]) -> None:
        super().__init__(inner)
        self._familiarity = familiarity

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> PlanState:
        test = self._familiarity(scenario)
        state = self.inner.start(scenario, seeds)
        return replace(state, familiarity=test, reasons=test.standing_reasons)

    def act(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        test, is_finite = state.familiarity, np.isfinite(history.theta)
        assert test is not None
        history = history._replace(theta=np.where(is_finite, history.theta, state.tuned_theta))
        unfamiliar, safe = test.screen(history)
        reasons = test.reasons(history) if unfamiliar.any() else ()
        if not is_finite.all():
            unfamiliar = unfamiliar | ~is_finite.all((1, 3))
            reasons += ("The history's θ was not finite.",)
        state = state.handing_over(unfamiliar, reasons)
        if state.handed_over.all():
            return replace(state, context=None).follow(state.tuned)
        return self.inner.act(state, safe)
