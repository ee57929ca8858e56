"""Fast simulators of wireless networks."""

from ransim_fast.errors import InputError
from ransim_fast.rules import Rule
from ransim_fast.scenario import Scenario
from ransim_fast.simulator import PHYSICS_VERSION, History, Simulator

__all__ = ["PHYSICS_VERSION", "History", "InputError", "Rule", "Scenario", "Simulator"]
