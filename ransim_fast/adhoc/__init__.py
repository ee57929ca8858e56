"""Ad hoc networks that elect cluster heads, simulated with Numba."""

from ransim_fast.adhoc.network import Links, Network
from ransim_fast.adhoc.scenario import AdHocScenario
from ransim_fast.adhoc.simulator import PHYSICS_VERSION, AdHocSimulator

__all__ = ["PHYSICS_VERSION", "AdHocScenario", "AdHocSimulator", "Links", "Network"]
