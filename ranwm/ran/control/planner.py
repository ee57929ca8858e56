"""A world model as a whole controller."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast import History, InputError, Rule, Scenario
from ranwm.ran.control import baselines
from ranwm.ran.control.cem import Search
from ranwm.ran.control.controller import Controller, disclosed
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.familiarity import Familiarity, Unfamiliar
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.handover import HandingOver
from ranwm.ran.control.keeping import KeepingTargets
from ranwm.ran.control.own import as_world_model
from ranwm.ran.control.proposing import Proposing, Searching
from ranwm.ran.control.receding import PlanState
from ranwm.ran.control.world_model import Forecast, PricedModel, WorldModel, checked_history
from ranwm.ran.targets.service import targets_of


@dataclass(frozen=True, eq=False)
class Planner(Controller):
    """Decides with a world model, and hands over to its rule what the model has not learned.

    Args:
        model: One of ours, or your own object with `rule`, `encode` and `forecast`.
        search: With no iterations, the model's proposal acts alone.
        baseline: The rule's θ that it falls back on; the shipped tuning if unset.
        seen_seeds: Those that the model trained on.
        experience: The scenarios that it trained on; unset if it is for any.
    """

    model: WorldModel
    search: Search = Search()
    baseline: Fixed | None = None
    seen_seeds: tuple[range, ...] = ()
    experience: Experience | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", as_world_model(self.model))
        object.__setattr__(self, "rule", self.model.rule)

    @cached_property
    def _layers(self) -> Controller:
        model = self.model
        layers: Controller = Proposing(
            model, self.baseline or baselines.baseline(self.rule), self.search
        )
        if self.search.iterations:
            layers = Searching(layers)
        layers = HandingOver(layers, self.familiarity)
        return KeepingTargets(layers, model) if isinstance(model, PricedModel) else layers

    @property
    def world_model(self) -> WorldModel:
        return self.model

    def with_budget(self, samples: int | None, iterations: int | None) -> Planner:
        return replace(self, search=self.search.with_budget(samples, iterations))

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return self._layers.baseline_theta(scenario)

    def was_tuned_for(self, scenario: Scenario) -> bool:
        if self.experience:
            return self.experience.includes(scenario)
        return not self.model.outside_training(disclosed(scenario))

    def familiarity(self, scenario: Scenario) -> Familiarity:
        """A model that trained on given scenarios answers only for those near them."""
        if why := (self.experience or self.model).outside_training(scenario):
            dropped = " The rule does not steer to targets." * bool(targets_of(scenario))
            return Unfamiliar(f"The scenario is unlike the model's training: {why}.{dropped}")
        return self.model.familiarity(scenario)

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> list[PlanState]:
        """Episodes are decided in parts that fit the cache."""
        self.model.check(scenario := disclosed(scenario))
        plans = self.search.samples if self.search.iterations else 1
        size = max(1, self.model.cell_plans_at_once // (plans * scenario.cells))
        return [
            self._layers.start(scenario, seeds[i : i + size]) for i in range(0, len(seeds), size)
        ]

    def act(self, state: list[PlanState], history: History) -> tuple[np.ndarray, list[PlanState]]:
        first, size = state[0], len(state[0].seeds)
        episodes = sum(len(part.seeds) for part in state)
        history = checked_history(history, first.scenario, episodes, first.rule.size)
        decided = [
            self._layers.act(part, History(*(past[i * size : (i + 1) * size] for past in history)))
            for i, part in enumerate(state)
        ]
        return np.concatenate([theta for theta, _ in decided]), [part for _, part in decided]

    def handed_over(self, state: list[PlanState]) -> np.ndarray:
        groups = np.concatenate([part.handed_over for part in state])
        return np.broadcast_to(groups, (len(groups), state[0].scenario.cells))

    def handed_over_because(self, state: list[PlanState]) -> list[str]:
        return list(dict.fromkeys(*part.reasons for part in state))

    def forecast_of_plan(self, state: list[PlanState]) -> Forecast | None:
        (only,) = state
        plan = only.rule.from_unit(only.plan)[:, None]
        return None if only.context is None else self.model.forecast(only.context, plan)

    def what_if(self, scenario: Scenario | str, history: History, thetas: ArrayLike) -> Forecast:
        """The model's forecast for each θ, held from now on. It refuses what it has not learned.

        Args:
            scenario: Describes the network.
            history: Its recent past, such as `Simulator.history`.
            thetas: The options, as (plans, P) or (plans, cells, P).
        """
        self.model.check(scenario := disclosed(Scenario.load(scenario)))
        rule, test = Rule.named(self.rule, scenario), self.familiarity(scenario)
        history = checked_history(history, scenario, len(history[0]), rule.size)
        unfamiliar, safe = test.screen(history)
        if unfamiliar.any():
            raise InputError(" ".join(test.reasons(history)))
        options = np.atleast_2d(rule.checked(thetas, "thetas"))
        held = options.reshape(len(options), 1, -1, rule.size)
        plans = np.broadcast_to(held, (len(safe.theta), *held.shape))
        return self.model.forecast(self.model.encode(scenario, safe), plans)
