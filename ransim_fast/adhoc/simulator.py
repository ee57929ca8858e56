"""A batch of ad hoc episodes, stepped one round of a second at a time."""

import copy
from collections.abc import Iterable
from dataclasses import fields
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ransim_fast.adhoc import energy, metrics, mobility
from ransim_fast.adhoc.kernel import node_draws
from ransim_fast.adhoc.network import Network
from ransim_fast.adhoc.scenario import AdHocScenario
from ransim_fast.adhoc.traces import Trace
from ransim_fast.errors import InputError, refuse_past
from ransim_fast.simulator import checked_seeds

PHYSICS_VERSION = 1  # raised by any change that alters trajectories
MAX_BATCH_NODES = 2_000_000
BATTERY_DRAWS = 0


class Outcome(NamedTuple):
    served: np.ndarray  # (episodes, nodes)
    spent_j: np.ndarray  # what the round asked of each node, even if its battery held less


class AdHocSimulator:
    """One episode for each seed. With a trace, nodes follow it in place of the scenario's model."""

    def __init__(
        self, scenario: AdHocScenario | str, seeds: Iterable[int], trace: Trace | None = None
    ) -> None:
        scenario = AdHocScenario.load(scenario)
        self.scenario = scenario = trace.fitted(scenario) if trace else scenario
        self.seeds, self.round, self._trace = checked_seeds(seeds), 0, trace
        shape = (len(self.seeds), scenario.nodes)
        refuse_past("nodes in one batch", shape[0] * shape[1], MAX_BATCH_NODES)
        self._motion = mobility.Motion.of(scenario)
        self._charges = energy.charges_of([scenario]).repeat(shape[0])
        self._moving = np.zeros(shape, mobility.STATE)
        self._totals = np.zeros(shape, metrics.TOTALS)
        self._began = np.zeros(shape[0], np.int64)  # the round of each episode's latest restart

        spread = 2 * node_draws(self.seeds, BATTERY_DRAWS, 0, scenario.nodes) - 1
        energy_j = scenario.energy.battery_j * (1 + scenario.energy.battery_spread * spread)
        position_m, present = self._locate()
        self.network = Network(
            position_m,
            np.zeros_like(position_m),
            energy_j,
            np.zeros(shape, bool),
            present,
            np.full(shape[0], scenario.range_m),
            np.tile(self._motion.size_m, (shape[0], 1)),
        )

    @property
    def capped(self) -> np.ndarray:
        """By episode: it has run for as many rounds as the scenario allows."""
        return self.round - self._began >= self.scenario.max_rounds

    @property
    def dead(self) -> np.ndarray:
        """By episode: every battery is empty."""
        return self.network.energy_j.max(1) == 0

    @property
    def done(self) -> bool:
        return bool((self.capped | self.dead).all())

    def restart(self, chosen: np.ndarray, seeds: Iterable[int]) -> None:
        """Replace the episodes that a mask chooses, and leave the others as they are."""
        fresh = AdHocSimulator(self.scenario, seeds, self._trace)
        self.seeds, self._began = self.seeds.copy(), np.where(chosen, self.round, self._began)
        self.seeds[chosen], self._moving[chosen] = fresh.seeds, fresh._moving
        self._totals[chosen] = 0
        arrays = {field.name: getattr(self.network, field.name).copy() for field in fields(Network)}
        for name, array in arrays.items():
            array[chosen] = getattr(fresh.network, name)
        self.network = Network(**arrays)

    def step(self, heads: ArrayLike) -> Outcome:
        """Run a round with these heads, (episodes, nodes). A dead or absent node is never one."""
        now, chosen = self.network, np.asarray(heads)
        if chosen.shape != now.active.shape:
            raise InputError(f"heads has shape {chosen.shape}, not {now.active.shape}")
        if chosen.dtype != bool and not np.isin(chosen, (0, 1)).all():
            raise InputError("heads must hold only 0 and 1, or False and True")
        head = chosen.astype(bool, copy=False) & now.active
        served_by, spent_j = energy.serve(self._charges, now, head)
        energy_j = np.maximum(now.energy_j - spent_j, 0)
        alive = energy_j > 0
        metrics.tally(self._totals, now.links, served_by, now.active, head != now.head, alive)

        self.round += 1
        position_m, present = self._locate()
        staying = alive & present
        velocity = position_m - now.position_m
        if self._trace:
            velocity *= (now.active & staying)[..., None]
        self.network = Network(
            position_m, velocity, energy_j, head & staying, staying, now.range_m, now.size_m
        )
        return Outcome(served_by >= 0, spent_j)

    def metrics(self) -> dict[str, np.ndarray]:
        """Each episode's metrics so far."""
        return metrics.summarise(self._totals, self.round - self._began)

    def fork(self) -> AdHocSimulator:
        """An exact and independent copy."""
        return copy.copy(self)

    def __copy__(self) -> AdHocSimulator:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _moving=self._moving.copy(), _totals=self._totals.copy())
        return twin

    def _locate(self) -> tuple[np.ndarray, np.ndarray]:
        shape, rounds = self._moving.shape, self.round - self._began
        position_m, present = np.zeros((*shape, 3)), np.ones(shape, bool)
        if self._trace:
            position_m[:], present[:] = self._trace.at(rounds)
        else:
            mobility.advance(self._motion, self.seeds, rounds, self._moving, position_m)
        return position_m, present
