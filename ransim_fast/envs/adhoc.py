"""An ad hoc network as a reinforcement-learning task: a step is a round."""

import os

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.kernel import kernel
from ransim_fast.adhoc.selection import select_scenarios
from ransim_fast.envs.base import entry_points

# Positions are shares of the area's longest side, speeds are in ranges a second, and the charge
# is a share of the scenario's mean battery.
COLUMNS = ("x", "y", "z", "vx", "vy", "vz", "charge", "head", "active", "neighbours")
VX, CHARGE, HEAD, ACTIVE, NEIGHBOURS = map(
    COLUMNS.index, ("vx", "charge", "head", "active", "neighbours")
)
LARGEST_VALUE = 1e12


class AdHocTask:
    """An action is a bit for each node: be a head. The reward is the share of nodes served.

    Args:
        scenario: A preset, a file or an `AdHocScenario`.
        nodes: Another number of nodes, at the same density.
        trace: An ns-2, BonnMotion, SUMO FCD or CSV file of the nodes' positions.
        trace_units: The trace's units of length and time, such as km,ms; checked if unset.
    """

    def __init__(
        self,
        scenario: AdHocScenario | str | os.PathLike[str] = "manet",
        nodes: int | None = None,
        trace: str | os.PathLike[str] | None = None,
        trace_units: str | None = None,
    ) -> None:
        (self.scenario,), self._trace = select_scenarios(
            scenario, trace, nodes, trace_units=trace_units
        )
        self.observation_space = Box(
            -LARGEST_VALUE, LARGEST_VALUE, (self.scenario.nodes, len(COLUMNS))
        )
        self.action_space = MultiBinary(self.scenario.nodes)

    def reset(self, seeds: np.ndarray, only: np.ndarray | None = None) -> np.ndarray:
        if only is None:
            self.simulator = AdHocSimulator(self.scenario, seeds, self._trace)
        else:
            self.simulator.restart(only, seeds[only])
        return self._observe()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        served, dead = self.simulator.step(actions).served, self.simulator.dead
        return self._observe(), served.sum(1) / served.shape[1], dead, self.simulator.capped & ~dead

    def totals(self) -> dict[str, np.ndarray]:
        return self.simulator.metrics()

    def _observe(self) -> np.ndarray:
        now, scenario = self.simulator.network, self.scenario
        seen = np.empty((*now.active.shape, len(COLUMNS)), np.float32)
        _fill(
            seen.reshape(-1, len(COLUMNS)),
            now.position_m.reshape(-1, 3),
            now.velocity_m_per_s.reshape(-1, 3),
            now.energy_j.ravel(),
            now.head.ravel(),
            now.active.ravel(),
            now.links.first,
            (1 / now.size_m[0].max(), 1 / scenario.range_m, 1 / scenario.energy.battery_j),
        )
        return seen


@kernel
def _fill(
    rows: np.ndarray,
    position_m: np.ndarray,
    velocity_m_per_s: np.ndarray,
    energy_j: np.ndarray,
    head: np.ndarray,
    active: np.ndarray,
    first_link: np.ndarray,
    scales: tuple[float, float, float],
) -> None:
    per_side, per_range, per_battery = scales
    for u in range(len(rows)):
        for axis in range(3):
            rows[u, axis] = position_m[u, axis] * per_side
            rows[u, VX + axis] = velocity_m_per_s[u, axis] * per_range
        rows[u, CHARGE], rows[u, HEAD], rows[u, ACTIVE] = (
            energy_j[u] * per_battery,
            head[u],
            active[u],
        )
        rows[u, NEIGHBOURS] = first_link[u + 1] - first_link[u]


make, make_vec = entry_points(AdHocTask)
