"""What the verbs ask of a controller. Every controller, ours or a user's, is a `Controller`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ransim_fast import History, Scenario
from ranwm.ran.control.cem import Search
from ranwm.ran.control.world_model import Forecast, WorldModel


class Controller(ABC):
    """Sees past observations and its own past θ, and keeps whatever it needs in `state`."""

    rule: str
    seen_seeds: tuple[range, ...] = ()  # those that it was trained or tuned on
    search: Search | None = None  # of a controller that plans
    is_constant = False  # whether θ is the same at every step
    # Whether it decides from the episode itself, with its seeds, bursts and traces, and not from
    # observations. It then cannot run on another network.
    needs_simulator = False

    @abstractmethod
    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any:
        """The first state. Only an `Oracle` is given the real seeds, bursts and traces."""

    @abstractmethod
    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        """θ for the next step, (B, P) or (B, cells, P), and the next state."""

    @abstractmethod
    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        """(P,): the tuned θ of its rule."""

    @property
    def world_model(self) -> WorldModel | None:
        """The model that it decides with, if any."""
        return None

    @property
    def reads_observations(self) -> bool:
        """Whether hiding a field from it can change what it does."""
        return not self.is_constant and not self.needs_simulator

    def was_tuned_for(self, scenario: Scenario) -> bool:
        return True

    def handed_over(self, state: Any) -> np.ndarray | bool:
        """(B, cells): the cells that the `act` which returned `state` left to the rule."""
        return False

    def handed_over_because(self, state: Any) -> Sequence[str]:
        """Why, in sentences. In a first state, why the scenario alone will make it hand over."""
        return ()

    def forecast_of_plan(self, state: Any) -> Forecast | None:
        """For one episode, what it expects of the plan that `act` has just made."""
        return None

    def with_budget(self, samples: int | None, iterations: int | None) -> Controller:
        """With another size of search, if it has one. None keeps its own."""
        return self


class Wrapper(Controller):
    """Does what `inner` does, on the same state, except where a subclass says otherwise."""

    def __init__(self, inner: Controller) -> None:
        self.inner, self.rule = inner, inner.rule

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any:
        return self.inner.start(scenario, seeds)

    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        return self.inner.baseline_theta(scenario)

    def handed_over(self, state: Any) -> np.ndarray | bool:
        return self.inner.handed_over(state)

    def handed_over_because(self, state: Any) -> Sequence[str]:
        return self.inner.handed_over_because(state)


def reasons_of(controller: Controller, state: Any) -> list[str]:
    """For a state in which some cell was handed over."""
    return list(controller.handed_over_because(state)) or ["The controller gave no reason."]


def disclosed(scenario: Scenario) -> Scenario:
    """The scenario less its bursts and traces, and less the name that would lead to them."""
    if not scenario.bursts and not scenario.traces:
        return scenario
    slices = {name: replace(item, trace=None) for name, item in scenario.slices.items()}
    return replace(scenario, name="undisclosed", bursts=(), slices=slices)
