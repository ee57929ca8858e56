"""What `run_episodes` asks of a controller."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from ransim_fast import History, InputError, Scenario


class Controller(Protocol):
    """Sees past observations and its own past θ, and keeps whatever it needs in `state`.

    It may also have `handed_over(state)`, `was_tuned_for(scenario)` and `seen_seeds`.
    """

    @property
    def rule(self) -> str: ...

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any: ...

    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        """θ for the next second, (B, P) or (B, cells, P), and the next state."""
        ...


def disclosed(scenario: Scenario) -> Scenario:
    """The scenario less its bursts and traces, and less the name that would lead to them."""
    if not scenario.bursts and not scenario.traces:
        return scenario
    slices = {name: replace(item, trace=None) for name, item in scenario.slices.items()}
    return replace(scenario, name="undisclosed", bursts=(), slices=slices)


def handed_over(controller: Controller, state: Any) -> np.ndarray | bool:
    """(B, cells): the cells that the `act` which returned `state` left to the rule."""
    return controller.handed_over(state) if hasattr(controller, "handed_over") else False


def checked_history(history: History, scenario: Scenario, episodes: int, size: int) -> History:
    """As float32, in the shape of `episodes` under a rule of `size` parameters."""
    lead = (episodes, scenario.history_s)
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
                f"{shape}: episodes, seconds, {axes}"
            )
    return History(*parts)
