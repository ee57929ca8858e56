"""Users' own controllers and world models, adapted to our base classes.

They need only the members below. This is the one place that looks for the optional ones.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ransim_fast import History, Scenario
from ransim_fast.inputs.references import require_members
from ranwm.ran.control.baselines import baseline
from ranwm.ran.control.cem import Search
from ranwm.ran.control.controller import Controller
from ranwm.ran.control.familiarity import Familiarity
from ranwm.ran.control.world_model import Encoded, Forecast, WorldModel
from ranwm.ran.scenarios import require_alike

CONTROLLER = ("rule", "start", "act")
WORLD_MODEL = ("rule", "encode", "forecast")


def _optional(own: object, **defaults: Any) -> dict[str, Any]:
    return {name: getattr(own, name, default) for name, default in defaults.items()}


class OwnController(Controller):
    def __init__(self, own: Any) -> None:
        self.own, self.rule = own, own.rule
        self._has = _optional(
            own, handed_over=None, handed_over_because=None, was_tuned_for=None, seen_seeds=()
        )
        self.seen_seeds = self._has["seen_seeds"]

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any:
        return self.own.start(scenario, [int(seed) for seed in seeds])

    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        return self.own.act(state, history)

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return baseline(self.rule).theta_for(scenario)

    def handed_over(self, state: Any) -> np.ndarray | bool:
        return bool(self._has["handed_over"]) and self.own.handed_over(state)

    def handed_over_because(self, state: Any) -> Sequence[str]:
        return self.own.handed_over_because(state) if self._has["handed_over_because"] else ()

    def was_tuned_for(self, scenario: Scenario) -> bool:
        return not self._has["was_tuned_for"] or self.own.was_tuned_for(scenario)


class OwnModel(WorldModel):
    def __init__(self, own: Any, trained_on: Scenario | None = None) -> None:
        self.own, self.rule, self._trained_on = own, own.rule, trained_on
        self._has = _optional(own, check=None, familiarity=None, propose=None, search=None)
        self.search = self._has["search"] if isinstance(self._has["search"], Search) else Search()

    def _encode(self, scenario: Scenario, history: History) -> Any:
        return self.own.encode(scenario, history)

    def _forecast(self, context: Any, plans: np.ndarray) -> Forecast:
        return self.own.forecast(context, plans)

    def check(self, scenario: Scenario) -> None:
        if self._has["check"]:
            self.own.check(scenario)
        if self._trained_on:
            require_alike(self._trained_on, scenario, "this model")

    def familiarity(self, scenario: Scenario) -> Familiarity:
        if self._has["familiarity"]:
            return _OwnFamiliarity(self.own.familiarity(scenario))
        return super().familiarity(scenario)

    def propose(self, context: Encoded) -> np.ndarray | None:
        return self.own.propose(context.own) if self._has["propose"] else None


class _OwnFamiliarity(Familiarity):
    def __init__(self, own: Any) -> None:
        self.own = own

    def screen(self, history: History) -> tuple[np.ndarray, History]:
        return self.own.screen(history)


def as_world_model(found: Any) -> WorldModel:
    if isinstance(found, WorldModel):
        return found
    require_members(found, WORLD_MODEL, f"this {type(found).__name__} is not a whole world model")
    return OwnModel(found)


def adapted(found: Any, name: str) -> OwnController | OwnModel:
    if hasattr(found, "act") or not hasattr(found, "forecast"):
        require_members(found, CONTROLLER, f"{name} is neither a controller nor a world model")
        return OwnController(found)
    hint = " (train it first, and name the folder)" * hasattr(found, "fit")
    require_members(found, WORLD_MODEL, f"{name} is not a whole world model{hint}")
    return OwnModel(found)
