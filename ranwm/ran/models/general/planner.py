"""The planner for the model of any network: it keeps targets, and needs no search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ransim_fast import History, Scenario
from ranwm.ran.control.cem import Search
from ranwm.ran.control.debts import Debts
from ranwm.ran.control.familiarity import Familiarity, Unfamiliar
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.protocol import disclosed
from ranwm.ran.control.receding import PlanState
from ranwm.ran.models.general.limits import Plausible, outside_training
from ranwm.ran.models.general.model import Context, GeneralModel
from ranwm.ran.models.general.tokens import reader_for

SEARCH = Search(samples=32, iterations=0, spread=0.1, knot_correlation=1, risk=0, per_cell=True)


@dataclass(frozen=True, eq=False)
class GeneralPlanner(Planner):
    model: GeneralModel
    search: Search = SEARCH

    @property
    def sees_real_episode(self) -> bool:
        return type(self) is GeneralPlanner

    def was_tuned_for(self, scenario: Scenario) -> bool:
        if self.experience:
            return self.experience.includes(scenario)
        return not outside_training(disclosed(scenario))

    def familiarity(self, scenario: Scenario) -> Familiarity:
        """Once adapted, the model answers only for scenarios near its own."""
        is_known = (self.experience.covers if self.experience else self.was_tuned_for)(scenario)
        return Plausible(reader_for(disclosed(scenario))) if is_known else Unfamiliar()

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> list[PlanState]:
        return [
            replace(part, debts=Debts.start(part.scenario, len(part.seeds)))
            for part in super().start(scenario, seeds)
        ]

    def plan_costs(self, scenario: Scenario, context: Context, plans: np.ndarray) -> np.ndarray:
        return self.model.forecast(context, plans).costs()[None]

    def _plan(self, state: PlanState, history: History) -> tuple[np.ndarray, PlanState]:
        if not (debts := state.debts):
            return super()._plan(state, history)
        unseen = np.zeros((), bool)
        if state.step:
            latest = state.scenario.layout.view(history.observations[:, -1])
            behind = debts.behind(lambda field: latest[field])
            debts, unseen = debts.after(behind), np.isnan(behind)
        context = self.model.encode(state.scenario, history, debts.priced())
        theta, state = self._search(state, context)
        if unseen.any():  # the model's own forecast stands in for outcomes that nobody reports
            forecast = self.model.forecast(context, state.rule.from_unit(state.plan)[:, None], 1)
            expected = debts.behind(lambda field: forecast.mean(field)[0, :, 0, 0])
            debts = debts.after_forecast(expected, unseen)
        return theta, replace(state, debts=debts)
