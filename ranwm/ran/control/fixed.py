"""A rule whose θ never changes: the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast import History, Rule, Scenario
from ransim_fast.scenario.sections import Kind
from ranwm.ran.control.controller import Controller

# For a kind of slice that θ was not tuned on: packets with a deadline, or bulk that can wait.
NEAREST_KIND: dict[Kind, Kind] = {"poisson": "frames", "full_buffer": "compute"}


@dataclass(frozen=True, eq=False)
class Fixed(Controller):
    """A controller that holds one θ, as in `Fixed("needs", theta)`."""

    rule: str
    theta: ArrayLike | None = None  # the rule's default if unset
    tuned_on: tuple[Scenario, ...] = ()
    seen_seeds: tuple[range, ...] = ()

    is_constant = True

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return self.theta_for(scenario)

    def theta_for(self, scenario: Scenario) -> np.ndarray:
        """Its θ there. Each slice takes the values tuned for its name, or else for its kind."""
        rule = Rule.named(self.rule, scenario)
        if self.theta is None:
            return rule.default
        if not self.tuned_on:
            return rule.checked(self.theta)
        own = self.tuned_on[0]
        tuned = dict(zip(Rule.named(self.rule, own).names, np.asarray(self.theta), strict=True))
        by_kind = {item.kind: name for name, item in reversed(own.slices.items())}
        by_kind = {
            new: by_kind[old] for new, old in NEAREST_KIND.items() if old in by_kind
        } | by_kind
        values = []
        for parameter in rule.parameters:
            name, _, suffix = parameter.name.rpartition("_")
            alike = by_kind.get(scenario.slices[name].kind) if name in scenario.slices else None
            values.append(
                tuned.get(parameter.name, tuned.get(f"{alike}_{suffix}", parameter.default))
            )
        return rule.checked(values)

    def was_tuned_for(self, scenario: Scenario) -> bool:
        return any(
            scenario.portable().replace(name=own.name) == own.portable() for own in self.tuned_on
        )

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> np.ndarray:
        return self.theta_for(scenario)[None].repeat(len(seeds), axis=0)

    def act(self, state: np.ndarray, history: History) -> tuple[np.ndarray, np.ndarray]:
        return state.copy(), state
