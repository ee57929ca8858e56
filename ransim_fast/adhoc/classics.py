"""The classic clustering policies, a central reference, and two checks on the metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ransim_fast.adhoc import elections
from ransim_fast.adhoc.beacons import Channel, audible_links
from ransim_fast.adhoc.kernel import node_draws
from ransim_fast.adhoc.network import Network
from ransim_fast.adhoc.scenario import AdHocScenario

LEACH_DRAWS = 1
SURPLUS_GAIN = 0.04  # on `Greedy`'s share, for each round per node served past what was asked


class Policy(Protocol):
    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Any: ...

    def act(self, state: Any, network: Network) -> tuple[np.ndarray, Any]:
        """This round's heads, (episodes, nodes), and the next state."""
        ...


class Memory(NamedTuple):
    scenario: AdHocScenario
    seeds: np.ndarray
    round: int
    as_head: np.ndarray  # (episodes, nodes): rounds served
    last_as_head: np.ndarray  # the latest such round, or -1
    quiet_rounds: np.ndarray  # since it last heard a head
    surplus_rounds: np.ndarray  # (episodes,): served past what was asked of `Greedy`, per node


@dataclass(frozen=True, kw_only=True)
class Elector:
    """A policy that needs only the round, its seeds and who has been a head.

    An election runs to its end within the round, among nodes that hear any of each other's beacons.
    """

    # How long a member waits for a silent head when beacons can be lost. None if it needs none.
    timeout_rounds: int | None = 0

    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Memory:
        zeros = np.zeros((len(seeds), scenario.nodes), np.int64)
        quiet, surplus = zeros + (self.timeout_rounds or 0), np.zeros(len(seeds))
        return Memory(scenario, np.array(seeds, np.uint64), 0, zeros, zeros - 1, quiet, surplus)

    def act(self, state: Memory, network: Network) -> tuple[np.ndarray, Memory]:
        shape, quiet, loss = network.head.shape, state.quiet_rounds, state.scenario.beacon_loss
        if loss and self.timeout_rounds is not None:
            channel = Channel(state.seeds, np.full(shape[0], loss), 0, state.round)
            links = audible_links(channel, network.links)
            waiting = uncovered(network.with_links(links)) & (quiet < self.timeout_rounds)
            electing = replace(network, active=network.active & ~waiting).with_links(links)
            heads = self.elect(state, electing).reshape(shape) & network.active
            quiet = np.where(elections.coverage(links, heads.ravel()).reshape(shape), 0, quiet + 1)
        else:
            heads = self.elect(state, network).reshape(shape) & network.active
        return heads, state._replace(
            round=state.round + 1,
            as_head=state.as_head + heads,
            last_as_head=np.where(heads, state.round, state.last_as_head),
            quiet_rounds=quiet,
        )

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        raise NotImplementedError


def by_weight(network: Network, weight: np.ndarray) -> np.ndarray:
    flat = (network.active.ravel(), network.head.ravel(), weight.ravel())
    return elections.independent_set(network.links, *flat)


def uncovered(network: Network) -> np.ndarray:
    covered = elections.coverage(network.links, network.head.ravel())
    return network.active & ~covered.reshape(network.head.shape)


class LowestId(Elector):
    """With least-cluster-change maintenance."""

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        return by_weight(network, np.arange(network.head.size, 0.0, -1))


class Dmac(Elector):
    """Weighted by the energy left."""

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        return by_weight(network, network.energy_j)


@dataclass(frozen=True)
class Wca(Elector):
    """Re-elects only when a node is uncovered. Distances are in units of the range."""

    ideal_degree: int = 10

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        links, shape = network.links, network.head.shape
        due = uncovered(network).any(1, keepdims=True)
        if not due.any():
            return network.head
        distance_m = np.bincount(links.node, links.distance_m, network.head.size).reshape(shape)
        burden = (
            0.7 * np.abs(np.diff(links.first).reshape(shape) - self.ideal_degree)
            + 0.2 * distance_m / network.range_m[:, None]
            + 0.05 * np.linalg.norm(network.velocity_m_per_s, axis=-1)
            + 0.05 * memory.as_head
        )
        return np.where(due, by_weight(network, -burden).reshape(shape), network.head)


@dataclass(frozen=True)
class Leach(Elector):
    """Heads serve a term; an epoch is `terms` terms, and every node serves once in each."""

    term_rounds: int = 20
    terms: int = 20  # 1 / P

    def act(self, state: Memory, network: Network) -> tuple[np.ndarray, Memory]:
        heads, after = super().act(state, network)
        if state.scenario.sink:  # if nobody volunteers, each node sends to the sink itself
            heads = np.where(heads.any(1, keepdims=True), heads, network.active)
        return heads, after

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        if memory.round % self.term_rounds:
            return memory.last_as_head == memory.round - 1
        term = memory.round // self.term_rounds % self.terms
        eligible = memory.last_as_head < memory.round - term * self.term_rounds
        draws = node_draws(memory.seeds, LEACH_DRAWS, memory.round, memory.scenario.nodes)
        return eligible & (draws < 1 / (self.terms - term))


@dataclass(frozen=True)
class Heed(Elector):
    """Clusters afresh each term. In between, only uncovered nodes elect."""

    term_rounds: int = 5

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        is_fresh, energy = memory.round % self.term_rounds == 0, memory.scenario.energy
        electing = network.active if is_fresh else uncovered(network)
        residual = network.energy_j.ravel() / (energy.battery_j * (1 + energy.battery_spread))
        new = elections.heed(network.links, electing.ravel(), residual, memory.seeds, memory.round)
        return new if is_fresh else new | network.head.ravel()


@dataclass(frozen=True)
class Greedy(Elector):
    """A central cover that favours full batteries and sitting heads."""

    timeout_rounds: int | None = field(default=None, kw_only=True)
    share: float = 1.0  # of the living that it must serve in every round
    loyalty: float = 1.6
    steepness: float = 0.5  # the power of the battery
    # If set, the share to serve on average. The last head taken serves more than was needed.
    connectivity: float | None = None

    def act(self, state: Memory, network: Network) -> tuple[np.ndarray, Memory]:
        heads, after = super().act(state, network)
        if self.connectivity is None:
            return heads, after
        served = elections.coverage(network.links, heads.ravel()).reshape(heads.shape).mean(1)
        surplus = served - self.connectivity * network.active.mean(1)
        return heads, after._replace(surplus_rounds=state.surplus_rounds + surplus)

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        share, surplus = np.full(len(memory.seeds), self.share), memory.surplus_rounds
        if self.connectivity is not None:  # the cubic bounds the surplus at three rounds
            share = self.connectivity - SURPLUS_GAIN * surplus - (surplus / 3) ** 3
        worth = (network.energy_j + 1e-9) ** self.steepness * np.where(
            network.head, self.loyalty, 1
        )
        needed = share.clip(0, 1) * network.active.sum(1)
        return elections.greedy_cover(network.links, network.active.ravel(), worth.ravel(), needed)


class AllHeads(Elector):
    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        return network.active


class Frozen(LowestId):
    """Lowest-ID's first heads, never changed."""

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        return network.head if memory.round else super().elect(memory, network)


CLASSICS: dict[str, Elector] = {
    "lowest-id": LowestId(timeout_rounds=8),
    "wca": Wca(),
    "leach": Leach(timeout_rounds=None),
    "heed": Heed(timeout_rounds=64),
    "dmac": Dmac(),
}
REFERENCES: dict[str, Elector] = {
    "greedy": Greedy(),
    "all-heads": AllHeads(timeout_rounds=None),
    "frozen": Frozen(timeout_rounds=None),
}
