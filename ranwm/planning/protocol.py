"""What `run_episodes` asks of a controller."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ransim_fast import History, Scenario


class Controller(Protocol):
    """Sees past observations and its own past θ, and keeps whatever it needs in `state`."""

    @property
    def rule(self) -> str: ...

    def start(self, scenario: Scenario, seeds: Sequence[int]) -> Any: ...

    def act(self, state: Any, history: History) -> tuple[np.ndarray, Any]:
        """θ for the next second, (B, P) or (B, cells, P), and the next state."""
        ...
