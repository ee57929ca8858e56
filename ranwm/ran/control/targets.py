"""Keeping the slices' targets, by the prices that a model plans with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ransim_fast import History, Scenario
from ranwm.ran.control.controller import Controller, Wrapper
from ranwm.ran.control.debts import Debts
from ranwm.ran.control.receding import PlanState
from ranwm.ran.control.world_model import PricedModel


class KeepingTargets(Wrapper):
    def __init__(self, inner: Controller, model: PricedModel) -> None:
        super().__init__(inner)
        self.model = model

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> PlanState:
        state = self.inner.start(scenario, seeds)
        return replace(state, debts=Debts.start(state.scenario, len(seeds)))

    def act(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        if not (debts := state.debts):
            return self.inner.act(state, history)
        unseen = np.zeros((), bool)
        if state.step:
            latest = state.scenario.layout.view(history.observations[:, -1])
            behind = debts.behind(lambda field: latest[field])
            debts, unseen = debts.after(behind), np.isnan(behind)
        theta, state = self.inner.act(replace(state, weights=debts.priced()[:, 0]), history)
        if unseen.any() and state.context:
            forecast = self.model.forecast(state.context, state.rule.from_unit(state.plan)[:, None])
            expected = debts.behind(lambda field: forecast.mean(field)[0, :, 0, 0])
            debts = debts.after_forecast(expected, unseen)
        return theta, replace(state, debts=debts)
