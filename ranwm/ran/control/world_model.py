"""What the planner and `validate` ask of a world model. All arrays are NumPy."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from ransim_fast import History, Scenario


class Forecast(Protocol):
    def mean(self, field: str) -> np.ndarray:
        """(members, episodes, plans, steps, cells); a cloud field has one cell."""
        ...


@runtime_checkable
class Distributions(Protocol):
    """A forecast that has these too gets `validate`'s probabilistic scores."""

    def sample(self, field: str, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, episodes, plans, steps, cells), from the mixture of the members."""
        ...

    def log_likelihood(self, field: str, values: np.ndarray) -> np.ndarray:
        """Of `values` (episodes, plans, steps, cells) under that mixture, in the same shape."""
        ...


class WorldModel(Protocol):
    """History and plans in, forecast out.

    An optional `check(scenario)` may refuse a scenario, and an optional `familiarity(scenario)`
    gives the test by which the planner hands cells to its rule.
    """

    @property
    def rule(self) -> str: ...

    def encode(self, scenario: Scenario, history: History) -> Any:
        """Whatever does not depend on the plan. It is called once for each decision."""
        ...

    def forecast(self, context: Any, plans: np.ndarray) -> Forecast:
        """`plans` is θ as (episodes, plans, 2, 1 or cells, P)."""
        ...


class Proposer(Protocol):
    """A model that has this too gives the search its starting point."""

    def propose(self, context: Any) -> np.ndarray:
        """A plan in the unit box: (episodes, 2, 1 or cells, P)."""
        ...
