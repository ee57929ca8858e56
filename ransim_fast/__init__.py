"""Fast simulators of wireless networks."""

import gymnasium

from ransim_fast.errors import InputError
from ransim_fast.rules import (
    COMPUTE,
    FRAMES,
    FULL_BUFFER,
    POISSON,
    TALK,
    Parameter,
    Rule,
    user_rule,
)
from ransim_fast.scenario import Scenario
from ransim_fast.simulator import PHYSICS_VERSION, History, Simulator

__all__ = [
    "COMPUTE",
    "FRAMES",
    "FULL_BUFFER",
    "PHYSICS_VERSION",
    "POISSON",
    "TALK",
    "History",
    "InputError",
    "Parameter",
    "Rule",
    "Scenario",
    "Simulator",
    "user_rule",
]

for _name, _module in (("RAN", "ransim_fast.envs.ran"), ("AdHoc", "ransim_fast.envs.adhoc")):
    gymnasium.register(
        f"ransim_fast/{_name}-v0", f"{_module}:make", vector_entry_point=f"{_module}:make_vec"
    )
