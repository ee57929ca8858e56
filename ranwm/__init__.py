"""World models for controlling wireless networks. Names load on first use, and torch with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ranwm.controllers import load_controller
    from ranwm.data.dataset import load_dataset
    from ranwm.episodes import run_episodes
    from ranwm.planning.cem import Search
    from ranwm.planning.fixed import Fixed
    from ranwm.planning.oracle import Oracle
    from ranwm.planning.planner import Planner

__all__ = [
    "Fixed",
    "Oracle",
    "Planner",
    "Search",
    "load_controller",
    "load_dataset",
    "run_episodes",
]
__version__ = "0.2.0"

_HOMES = {
    "Fixed": "planning.fixed",
    "Oracle": "planning.oracle",
    "Planner": "planning.planner",
    "Search": "planning.cem",
    "load_controller": "controllers",
    "load_dataset": "data.dataset",
    "run_episodes": "episodes",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ranwm' has no attribute '{name}'")
    return getattr(import_module(f"ranwm.{_HOMES[name]}"), name)
