"""What the verbs ask of a controller."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ransim_fast import History, InputError, Scenario
from ranwm.ran.control.cem import Search
from ranwm.ran.control.world_model import Forecast


class Controller(ABC):
    """Sees past observations and its own past θ, and keeps whatever it needs in `state`.

    A user's own needs only `rule`, `start` and `act`. `OwnController` supplies the rest.
    """

    rule: str
    seen_seeds: tuple[range, ...] = ()  # those that it was trained or tuned on
    search: Search | None = None  # of a controller that plans

    @abstractmethod
    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any:
        """The first state. Call it through `briefing.start`, which hides the episodes' future."""

    @abstractmethod
    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        """θ for the next step, (B, P) or (B, cells, P), and the next state."""

    @abstractmethod
    def baseline_theta(self, scenario: Scenario) -> np.ndarray:
        """(P,): the tuned θ of its rule."""

    @property
    def is_constant(self) -> bool:
        """Whether θ is the same at every step, whatever is observed."""
        return False

    @property
    def reads_observations(self) -> bool:
        """Whether hiding a field from it can change what it does."""
        return not self.is_constant

    @property
    def sees_real_episode(self) -> bool:
        """Whether `start` may be given the traffic's seeds, bursts and traces."""
        return False

    @property
    def needs_simulator(self) -> bool:
        """Whether it decides from the episode itself, and so cannot run on another network."""
        return self.sees_real_episode and not self.reads_observations

    def was_tuned_for(self, scenario: Scenario) -> bool:
        return True

    def handed_over(self, state: Any) -> np.ndarray | bool:
        """(B, cells): the cells that the `act` which returned `state` left to the rule."""
        return False

    def forecast_of_plan(self, state: Any, history: History) -> Forecast | None:
        """For one episode, what it expects of the plan that `act` has just made from `history`."""
        return None

    def with_budget(self, samples: int | None, iterations: int | None) -> Controller:
        """With another size of search, if it has one. None keeps its own."""
        if self.search is None:
            return self
        given = {"samples": samples, "iterations": iterations}
        budget: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        return dataclasses.replace(self, search=dataclasses.replace(self.search, **budget))  # type: ignore[type-var]


def disclosed(scenario: Scenario) -> Scenario:
    """The scenario less its bursts and traces, and less the name that would lead to them."""
    if not scenario.bursts and not scenario.traces:
        return scenario
    slices = {name: replace(item, trace=None) for name, item in scenario.slices.items()}
    return replace(scenario, name="undisclosed", bursts=(), slices=slices)


def checked_history(history: History, scenario: Scenario, episodes: int, size: int) -> History:
    """As float32, in the shape of `episodes` under a rule of `size` parameters."""
    lead = (episodes, scenario.history_steps)
    wanted = {
        "observations": ((*lead, scenario.layout.width), "fields"),
        "theta": ((*lead, scenario.cells, size), "cells, parameters"),
    }
    if not isinstance(history, tuple | list) or len(history) != len(wanted):
        raise InputError(f"act takes a History(observations, theta), not {type(history).__name__}")
    with np.errstate(over="ignore"):
        parts = [np.asarray(part, np.float32) for part in history]
    for part, (name, (shape, axes)) in zip(parts, wanted.items(), strict=True):
        if part.shape != shape:
            raise InputError(
                f"history.{name} has shape {part.shape}, but this controller was started for "
                f"{shape}: episodes, steps, {axes}"
            )
    return History(*parts)
