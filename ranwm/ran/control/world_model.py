"""What controllers and `validate` ask of a world model. All arrays are NumPy."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast import History, InputError, Rule, Scenario, cost
from ranwm.ran.control.familiarity import Familiarity, InputRange

_rule_in = lru_cache(maxsize=16)(Rule.named)


class Forecast(Protocol):
    """What a world model expects under each plan."""

    def mean(self, field: str) -> np.ndarray:
        """(members, episodes, plans, steps, cells); a cloud field has one cell."""
        ...


@runtime_checkable
class Distributions(Protocol):
    """A forecast that also has these methods gets `validate`'s probabilistic scores."""

    def sample(self, field: str, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, episodes, plans, steps, cells), from the mixture of the members."""
        ...

    def log_likelihood(self, field: str, values: np.ndarray) -> np.ndarray:
        """Of `values` (episodes, plans, steps, cells) under that mixture, in the same shape."""
        ...


class Encoded(NamedTuple):
    """All that is known before a plan is."""

    scenario: Scenario
    episodes: int
    own: Any  # what the model made of the history


class WorldModel(ABC):
    """History and plans in, forecast out. A controller that has one gives it as `world_model`."""

    rule: str
    description = "a world model"
    cell_plans_at_once = 2048  # more than this and its activations fall out of the cache

    @abstractmethod
    def _encode(self, scenario: Scenario, history: History) -> Any: ...

    @abstractmethod
    def _forecast(self, context: Any, plans: np.ndarray) -> Forecast: ...

    def check(self, scenario: Scenario) -> None:
        """Refuses a scenario whose fields or timing it cannot read."""
        return

    def outside_training(self, scenario: Scenario) -> str | None:
        """What puts a scenario beyond what it learned, if anything does."""
        return None

    def familiarity(self, scenario: Scenario) -> Familiarity:
        """The test of a cell's inputs, by which cells are handed to the rule."""
        return InputRange(scenario.layout)

    def encode(self, scenario: Scenario, history: History) -> Encoded:
        """Whatever does not depend on the plan. It is called once for each decision."""
        return Encoded(scenario, len(history.observations), self._encode(scenario, history))

    def forecast(self, context: Encoded, plans: ArrayLike) -> Forecast:
        """`plans` is θ as (episodes, plans, 2, 1 or cells, P): for the next step, and the rest."""
        return self._forecast(context.own, self._checked_plans(context, plans))

    def propose(self, context: Encoded) -> np.ndarray | None:
        """Its own guess at the best plan, in the unit box: (episodes, 2, 1 or cells, P)."""
        return None

    def plan_costs(self, context: Encoded, plans: np.ndarray) -> np.ndarray:
        """The scenario's cost of each plan's mean forecast: (members, episodes, plans, cells)."""
        scenario, forecast = context.scenario, self.forecast(context, plans)
        means = {name: forecast.mean(name) for name in cost.cost_fields(scenario)}
        shape = np.shape(means["energy"])
        if len(shape) != 5 or (*shape[1:3], shape[4]) != (*plans.shape[:2], scenario.cells):
            raise InputError(
                f"the model's forecast has shape {shape}, not (members, {len(plans)} episodes, "
                f"{plans.shape[1]} plans, steps, {scenario.cells} cells)"
            )
        return np.asarray(sum(cost.horizon_cost(scenario, means).values()))

    def _checked_plans(self, context: Encoded, plans: ArrayLike) -> np.ndarray:
        rule, cells = _rule_in(self.rule, context.scenario), context.scenario.cells
        theta = rule.checked(plans, "plans")
        shape = theta.shape
        if len(shape) != 5 or shape[0] != context.episodes or shape[3] not in (1, cells):
            raise InputError(
                f"plans has shape {shape}, not ({context.episodes} episodes, plans, 2, "
                f"1 or {cells} cells, {rule.size} parameters)"
            )
        if not theta.size:
            raise InputError(f"plans has shape {shape}, and so holds no θ")
        if shape[2] > 2 and (theta[:, :, 2:] != theta[:, :, 1:2]).any():
            raise InputError(
                f"a plan is two θ, one for the next step and one that is then held; these have "
                f"{shape[2]}, and change after the second"
            )
        return theta if shape[2] == 2 else theta[:, :, [0, -1]]


class PricedModel(WorldModel):
    """A model whose proposal follows any prices, and which can therefore keep targets."""

    @abstractmethod
    def priced(self, context: Encoded, weights: np.ndarray) -> Encoded:
        """With `weights` (episodes, components) in place of the scenario's."""

    @abstractmethod
    def missed_at(self, context: Encoded, weights: np.ndarray) -> np.ndarray:
        """The share of its jobs that each slice would miss (episodes, options, slices), under
        the proposal for each of `weights` (episodes, options, components)."""

    @abstractmethod
    def first_second(self, context: Encoded, plans: np.ndarray) -> Forecast:
        """As `forecast`, but no further than that, which is far quicker."""


def checked_history(history: History, scenario: Scenario, episodes: int, size: int) -> History:
    """As float32, in the shape of `episodes` under a rule of `size` parameters."""
    lead = (episodes, scenario.history_steps)
    wanted = {
        "observations": ((*lead, scenario.layout.width), "fields"),
        "theta": ((*lead, scenario.cells, size), "cells, parameters"),
    }
    if not isinstance(history, tuple | list) or len(history) != len(wanted):
        raise InputError(
            f"history must be a History(observations, theta), not {type(history).__name__}"
        )
    with np.errstate(over="ignore"):
        parts = [np.asarray(part, np.float32) for part in history]
    for part, (name, (shape, axes)) in zip(parts, wanted.items(), strict=True):
        if part.shape != shape:
            raise InputError(
                f"history.{name} has shape {part.shape}, not {shape}: episodes, steps, {axes}"
            )
    return History(*parts)
