"""Rounds that go on from a recorded one, under any choice of heads."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ransim_fast.adhoc import AdHocScenario, Network, energy
from ransim_fast.adhoc.simulator import Outcome
from ranwm.adhoc.model.grssm import GRSSM, Round

Movement = Iterator[tuple[np.ndarray, np.ndarray]]  # positions, and who is present


def constant_velocity(network: Network) -> Movement:
    position_m = network.position_m
    while True:
        position_m = position_m + network.velocity_m_per_s
        yield position_m, network.active


class Dream:
    """Stands in for a simulator. Nodes move as given, and spend what the model says.

    Without a model they spend what the simulator would charge, so the rounds are real ones.
    """

    def __init__(
        self,
        model: GRSSM | None,
        scenarios: Sequence[AdHocScenario],
        network: Network,
        movement: Movement,
    ) -> None:
        self.network, self._model, self._movement = network, model, movement
        self._charges = energy.charges_of(scenarios)

    @torch.no_grad()
    def step(self, heads: np.ndarray, policy_state: Any) -> Outcome:
        """`policy_state` is that of a learned policy that has just heard this round's beacons."""
        now, heads = self.network, heads & self.network.active
        if self._model is None:
            served_by, spent_j = energy.serve(self._charges, now, heads)
            served = served_by >= 0
        else:
            chosen = Round.of(now, heads, self._charges)
            said_j = self._model.spent_j(policy_state.memory.state, chosen).numpy()
            served, spent_j = chosen.served, said_j.reshape(heads.shape).clip(0) * now.active
        self.network = after_round(now, heads, spent_j, *next(self._movement))
        return Outcome(served, spent_j)


def after_round(
    now: Network,
    heads: np.ndarray,
    spent_j: np.ndarray,
    position_m: np.ndarray,
    present: np.ndarray,
) -> Network:
    energy_j = (now.energy_j - spent_j).clip(0)
    active, velocity = present & (energy_j > 0), position_m - now.position_m
    return Network(position_m, velocity, energy_j, heads & active, active, now.range_m, now.size_m)
