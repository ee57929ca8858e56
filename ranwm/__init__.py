"""World models for controlling wireless networks. Names load on first use, and torch with them."""

lazy from ranwm.ran.control.cem import Search
lazy from ranwm.ran.control.fixed import Fixed
lazy from ranwm.ran.control.oracle import Oracle
lazy from ranwm.ran.control.planner import Planner
lazy from ranwm.ran.controllers import load_controller
lazy from ranwm.ran.episodes import run_episodes
lazy from ranwm.ran.network.loop import Loop
lazy from ranwm.ran.specialists.data.dataset import load_dataset

__version__ = "0.3.0"
__all__ = [
    "Fixed",
    "Loop",
    "Oracle",
    "Planner",
    "Search",
    "load_controller",
    "load_dataset",
    "run_episodes",
]
