"""World models for controlling wireless networks. Names load on first use, and torch with them."""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ranwm.ran.control.cem import Search
    from ranwm.ran.control.fixed import Fixed
    from ranwm.ran.control.oracle import Oracle
    from ranwm.ran.control.planner import Planner
    from ranwm.ran.controllers import load_controller
    from ranwm.ran.data.dataset import load_dataset
    from ranwm.ran.episodes import run_episodes
    from ranwm.ran.live.loop import Loop

__version__ = "0.2.0"

_HOMES = {
    "Fixed": "ran.control.fixed",
    "Loop": "ran.live.loop",
    "Oracle": "ran.control.oracle",
    "Planner": "ran.control.planner",
    "Search": "ran.control.cem",
    "load_controller": "ran.controllers",
    "load_dataset": "ran.data.dataset",
    "run_episodes": "ran.episodes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ranwm' has no attribute '{name}'")
    return getattr(import_module(f"ranwm.{_HOMES[name]}"), name)
