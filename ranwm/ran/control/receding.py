"""Receding-horizon control: search from the last plan, then apply the new plan's first step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ransim_fast import Rule, Scenario, cost
from ransim_fast.sites import coupling
from ranwm.ran.control import cem
from ranwm.ran.control.familiarity import Familiarity
from ranwm.ran.control.world_model import Encoded
from ranwm.ran.targets.debts import Debts
from ranwm.runtime.seeds import planning_generator

MAX_WEIGHT = 1e3  # that a scenario takes
# θ (episodes, plans, 2, groups, P) to costs (members, episodes, plans, cells)
PlanCosts = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class PlanState:
    scenario: Scenario  # with the weights that plans are scored by
    rule: Rule
    seeds: Sequence[int]
    search: cem.Search
    colouring: cem.Colouring
    tuned_theta: np.ndarray  # (P,)
    tuned: np.ndarray  # the same as a plan, in the unit box
    plan: np.ndarray  # (episodes, 2, groups, P), in the unit box
    handed_over: np.ndarray  # (episodes, groups): left to the baseline in the latest plan
    step: int = 0
    context: Encoded | None = None  # what a model made the latest plan from
    # Kept by `HandingOver`:
    familiarity: Familiarity | None = None
    reasons: tuple[str, ...] = ()
    # Kept by `KeepingTargets`, where there are targets:
    debts: Debts | None = None
    weights: np.ndarray | None = None  # (episodes, components), in place of the scenario's

    @classmethod
    def start(
        cls,
        scenario: Scenario,
        seeds: Sequence[int],
        rule_name: str,
        theta: np.ndarray,
        search: cem.Search,
    ) -> PlanState:
        rule = Rule.named(rule_name, scenario)
        colouring = cem.Colouring.of(coupling(scenario) if search.per_cell else np.zeros((1, 1)))
        shape = (len(seeds), 2, colouring.members.shape[1], rule.size)
        tuned = np.broadcast_to(rule.to_unit(theta), shape)
        scored, nowhere = _emphasised(scenario, search.compute_emphasis), np.zeros(shape[::2], bool)
        return cls(scored, rule, seeds, search, colouring, theta, tuned, tuned, nowhere)

    def handing_over(self, cells: np.ndarray, reasons: tuple[str, ...]) -> PlanState:
        """Hold `cells` (episodes, cells) at the baseline. With one θ for all, hold them all."""
        groups = cells if self.search.per_cell else np.asarray(cells.any(-1, keepdims=True))
        return replace(self, handed_over=groups, reasons=reasons)

    def replan(
        self, costs_of: PlanCosts, proposal: np.ndarray | None = None
    ) -> tuple[np.ndarray, PlanState]:
        search, held = self.search, self.handed_over[:, None, :, None]

        def score(unit_plans: np.ndarray) -> np.ndarray:
            if held.any():
                unit_plans = np.where(held[:, None], self.tuned[:, None], unit_plans)
            costs = costs_of(self.rule.from_unit(unit_plans))
            if not search.per_cell:
                costs = costs.sum(-1, keepdims=True)
            return costs.mean(0) + search.risk * costs.std(0)

        previous = self.plan[:, [1, 1]]  # a step has passed
        starts = [previous, self.tuned] if proposal is None else [proposal, previous, self.tuned]
        generators = [planning_generator(seed, self.step) for seed in self.seeds]
        plan = cem.minimise(score, np.stack(starts, axis=1), search, self.colouring, generators)
        return self.follow(plan)

    def follow(self, plan: np.ndarray) -> tuple[np.ndarray, PlanState]:
        """The plan's first θ, with the baseline's where a cell is handed over or has no number."""
        is_void = ~np.isfinite(plan).all((1, 3))
        handed = self.handed_over | is_void
        reasons = self.reasons + ("The model's plan was not finite.",) * bool(is_void.any())
        plan = np.where(handed[:, None, :, None], self.tuned, plan)
        theta = np.where(handed[..., None], self.tuned_theta, self.rule.from_unit(plan[:, 0]))
        following = replace(
            self, plan=plan, handed_over=handed, reasons=reasons, step=self.step + 1
        )
        return theta if self.search.per_cell else theta[:, 0], following


def _emphasised(scenario: Scenario, factor: float) -> Scenario:
    compute = {name: item for name, item in scenario.slices.items() if item.kind == "compute"}
    return cost.with_weights(
        scenario, {k: min(factor * s.weight, MAX_WEIGHT) for k, s in compute.items()}
    )
