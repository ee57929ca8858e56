"""The classic clustering policies, a central reference, and two checks on the metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ransim_fast.adhoc import elections
from ransim_fast.adhoc.kernel import node_draws
from ransim_fast.adhoc.network import Network
from ransim_fast.adhoc.scenario import AdHocScenario

LEACH_DRAWS = 1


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


class Elector:
    """A policy that needs only the round, its seeds and who has been a head."""

    def start(self, scenario: AdHocScenario, seeds: Sequence[int]) -> Memory:
        zeros = np.zeros((len(seeds), scenario.nodes), np.int64)
        return Memory(scenario, np.array(seeds, np.uint64), 0, zeros, zeros - 1)

    def act(self, state: Memory, network: Network) -> tuple[np.ndarray, Memory]:
        heads = self.elect(state, network).reshape(network.head.shape) & network.active
        last = np.where(heads, state.round, state.last_as_head)
        return heads, Memory(
            state.scenario, state.seeds, state.round + 1, state.as_head + heads, last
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

    share: float = 1.0  # of the living that it must serve
    loyalty: float = 1.6
    thrift: float = 0.5

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        worth = (network.energy_j + 1e-9) ** self.thrift * np.where(network.head, self.loyalty, 1)
        active, nodes = network.active.ravel(), memory.scenario.nodes
        return elections.greedy_cover(
            network.links, active, worth.ravel(), nodes, float(self.share)
        )


class AllHeads(Elector):
    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        return network.active


class Frozen(LowestId):
    """Lowest-ID's first heads, never changed."""

    def elect(self, memory: Memory, network: Network) -> np.ndarray:
        return network.head if memory.round else super().elect(memory, network)


CLASSICS: dict[str, Elector] = {
    "lowest-id": LowestId(),
    "wca": Wca(),
    "leach": Leach(),
    "heed": Heed(),
    "dmac": Dmac(),
}
REFERENCES: dict[str, Elector] = {"greedy": Greedy(), "all-heads": AllHeads(), "frozen": Frozen()}
