"""Keeping the slices' targets, by the prices that a model plans with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ransim_fast import History, Scenario
from ranwm.ran.control.controller import Controller, Wrapper
from ranwm.ran.control.receding import PlanState
from ranwm.ran.control.world_model import Encoded, PricedModel
from ranwm.ran.targets.debts import Debts, Promises
from ranwm.ran.targets.hopeless import unreachable_targets


class KeepingTargets(Wrapper):
    def __init__(self, inner: Controller, model: PricedModel) -> None:
        super().__init__(inner)
        self.model = model

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> PlanState:
        state = self.inner.start(scenario, seeds)
        if state.reasons:  # the rule decides throughout, and knows no prices
            return state
        promises = Promises(state.scenario, unreachable_targets(scenario))
        return replace(
            state, debts=Debts.start(promises, len(seeds)) if promises.is_kept.any() else None
        )

    def act(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        if not (debts := state.debts):
            return self.inner.act(state, history)
        promises, unseen = debts.promises, np.zeros((), bool)
        if state.step:
            assert state.familiarity
            _, latest = state.familiarity.screen(History(*(past[:, -1:] for past in history)))
            fields = state.scenario.layout.view(latest.observations[:, 0])
            # No price reaches a cell that the rule decides for.
            served = promises.served(lambda name: np.where(state.handed_over, np.nan, fields[name]))
            debts, unseen = debts.after(served), np.isnan(served.got) & promises.is_kept
        weights = promises.weights_at(debts.charged)
        theta, state = self.inner.act(replace(state, weights=weights), history)
        if context := state.context:
            debts = debts.after_harm(self._harm(context, debts))
            if unseen.any():  # the model's own forecast stands in for outcomes that nobody reports
                forecast = self.model.first_second(
                    context, state.rule.from_unit(state.plan)[:, None]
                )
                expected = promises.served(lambda name: forecast.mean(name)[0, :, 0, 0])
                debts = debts.after_forecast(expected, unseen)
        return theta, replace(state, debts=debts)

    def _harm(self, context: Encoded, debts: Debts) -> np.ndarray:
        """By the model, the most that each slice's price adds to another's share of missed jobs."""
        harm, charged = np.zeros_like(debts.debt), debts.charged
        is_doubted = debts.may_be_futile | debts.may_be_needless
        if len(doubted := np.flatnonzero(is_doubted.any(0))):
            without = [np.where(np.arange(harm.shape[1]) == own, 0, charged) for own in doubted]
            weights = np.stack([debts.promises.weights_at(own) for own in (charged, *without)], 1)
            missed = self.model.missed_at(context, weights).clip(max=1)
            harm[:, doubted] = (missed[:, :1] - missed[:, 1:]).max(-1)
        return harm.clip(0) * is_doubted
