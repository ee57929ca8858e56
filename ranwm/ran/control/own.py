"""A user's own controller or world model, as a controller like ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ransim_fast import History, Scenario
from ransim_fast.inputs.references import require_members
from ranwm.ran.control.baselines import baseline
from ranwm.ran.control.cem import Search
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.protocol import Controller

CONTROLLER = ("rule", "start", "act")
WORLD_MODEL = ("rule", "encode", "forecast")


class OwnController(Controller):
    """A user's object with `rule`, `start` and `act`, and perhaps the optional members below."""

    def __init__(self, own: Any) -> None:
        self.own, self.rule = own, own.rule
        self.seen_seeds = getattr(own, "seen_seeds", ())

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any:
        return self.own.start(scenario, seeds)

    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        return self.own.act(state, history)

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return baseline(self.rule).theta_for(scenario)

    def handed_over(self, state: Any) -> np.ndarray | bool:
        return hasattr(self.own, "handed_over") and self.own.handed_over(state)

    def was_tuned_for(self, scenario: Scenario) -> bool:
        return not hasattr(self.own, "was_tuned_for") or self.own.was_tuned_for(scenario)


def as_controller(found: Any, name: str) -> Controller:
    """A world model is put under the planner."""
    if isinstance(found, Controller):
        return found
    if hasattr(found, "act") or not hasattr(found, "forecast"):
        require_members(found, CONTROLLER, f"{name} is neither a controller nor a world model")
        return OwnController(found)
    hint = " (train it first, and name the folder)" * hasattr(found, "fit")
    require_members(found, WORLD_MODEL, f"{name} is not a whole world model{hint}")
    return Planner(found, own_search(found))


def own_search(model: Any) -> Search:
    own = getattr(model, "search", None)
    return own if isinstance(own, Search) else Search()
