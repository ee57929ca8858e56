"""Rounds that go on from a recorded one, under any choice of heads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ransim_fast.adhoc import AdHocScenario, Network, energy
from ransim_fast.adhoc.simulator import Outcome

MEMBERS = 10  # a head's members are counted in these
CHARGES = 6  # kinds of them
Movement = Iterator[tuple[np.ndarray, np.ndarray]]  # positions, and who is present


class World(Protocol):
    """Stands in for a simulator."""

    network: Network

    def step(self, heads: np.ndarray, policy_state: Any) -> Outcome: ...


def play_out(
    world: World, act: Callable[[Any, Network], tuple[np.ndarray, Any]], state: Any, rounds: int
) -> Iterator[tuple[Network, Any, Outcome]]:
    """Each round's network, the policy's state after acting on it, and what came of that."""
    for _ in range(rounds):
        network = world.network
        heads, state = act(state, network)
        yield network, state, world.step(heads, state)


class GivenMovement:
    """Nodes move as given, and pay what the simulator would charge: so the rounds are real ones."""

    def __init__(
        self, scenarios: Sequence[AdHocScenario], network: Network, movement: Movement
    ) -> None:
        self.network, self._movement = network, movement
        self.charges = energy.charges_of(scenarios)

    def step(self, heads: np.ndarray, policy_state: Any) -> Outcome:
        now, heads = self.network, heads & self.network.active
        outcome = self.serve(heads, policy_state)
        self.network = after_round(now, heads, outcome.spent_j, *next(self._movement))
        return outcome

    def serve(self, heads: np.ndarray, policy_state: Any) -> Outcome:
        served_by, spent_j = energy.serve(self.charges, self.network, heads)
        return Outcome(served_by >= 0, spent_j)


def charge_table_j(charges: np.ndarray, network: Network) -> Tensor:
    """(flat nodes, CHARGES): idling, a change, sending, at full range, members, and backhaul."""
    table_j = np.empty((*network.head.shape, CHARGES), np.float32)
    table_j[..., :-1] = np.column_stack(
        [
            *(charges[name] for name in ("idle_j", "change_j", "send_j")),
            charges["send_j_per_m2"] * network.range_m**2,
            charges["member_j"] * MEMBERS,
        ]
    )[:, None]
    table_j[..., -1] = energy.backhaul_j(charges, network.position_m)
    return torch.as_tensor(table_j).flatten(0, 1)


def constant_velocity(network: Network) -> Movement:
    position_m = network.position_m
    while True:
        position_m = position_m + network.velocity_m_per_s
        yield position_m, network.active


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
