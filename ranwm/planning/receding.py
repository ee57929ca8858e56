"""Receding-horizon control: search from the last plan, then apply the new plan's first second."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ransim_fast import Rule, Scenario, cost
from ransim_fast.sites import coupling
from ranwm.planning import cem
from ranwm.planning.fixed import Fixed
from ranwm.seeds import generator

# θ (episodes, plans, 2, groups, P) to costs (members, episodes, plans, cells)
PlanCosts = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class PlanState:
    scenario: Scenario  # with the weights that plans are scored by
    rule: Rule
    seeds: Sequence[int]
    turns: cem.Turns
    tuned: np.ndarray  # the baseline as a plan, in the unit box
    plan: np.ndarray  # (episodes, 2, groups, P), in the unit box
    second: int = 0

    @classmethod
    def start(
        cls, scenario: Scenario, seeds: Sequence[int], baseline: Fixed, search: cem.Search
    ) -> PlanState:
        rule = Rule.named(baseline.rule, scenario)
        turns = cem.Turns.of(coupling(scenario) if search.per_cell else np.zeros((1, 1)))
        shape = (len(seeds), 2, turns.moves.shape[1], rule.size)
        tuned = np.broadcast_to(rule.to_unit(baseline.theta_for(scenario)), shape)
        return cls(_emphasised(scenario, search.compute_emphasis), rule, seeds, turns, tuned, tuned)

    def replan(
        self, costs_of: PlanCosts, search: cem.Search, proposal: np.ndarray | None = None
    ) -> tuple[np.ndarray, PlanState]:
        def score(unit_plans: np.ndarray) -> np.ndarray:
            costs = costs_of(self.rule.from_unit(unit_plans))
            if not search.per_cell:
                costs = costs.sum(-1, keepdims=True)
            return costs.mean(0) + search.risk * costs.std(0)

        previous = self.plan[:, [1, 1]]  # a second has passed
        starts = [previous, self.tuned] if proposal is None else [proposal, previous, self.tuned]
        generators = [generator("plan", seed, self.second) for seed in self.seeds]
        plan = cem.minimise(score, np.stack(starts, axis=1), search, self.turns, generators)
        theta = self.rule.from_unit(plan[:, 0] if search.per_cell else plan[:, 0, 0])
        return theta, replace(self, plan=plan, second=self.second + 1)


def _emphasised(scenario: Scenario, factor: float) -> Scenario:
    compute = {name: item for name, item in scenario.slices.items() if item.kind == "compute"}
    return cost.with_weights(scenario, {k: min(factor * s.weight, 1e3) for k, s in compute.items()})
