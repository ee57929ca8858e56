"""One round of service: who is served, and what each node spends (the first-order radio model)."""

from collections.abc import Sequence

import numpy as np

from ransim_fast.adhoc.kernel import kernel, record
from ransim_fast.adhoc.network import Links, Network
from ransim_fast.adhoc.scenario import AdHocScenario

CHARGES = record(
    idle_j=float,
    head_j=float,
    change_j=float,
    send_j=float,
    send_j_per_m2=float,
    member_j=float,  # at the head: receiving and fusing
    has_sink=bool,
    sink_x_m=float,
    sink_y_m=float,
)


def charges_of(scenarios: Sequence[AdHocScenario]) -> np.ndarray:
    """A row of CHARGES for each."""

    def row(scenario: AdHocScenario) -> tuple[float, ...]:
        energy, bits, sink = scenario.energy, scenario.energy.packet_bits, scenario.sink
        return (
            energy.idle_j,
            energy.head_j,
            energy.change_j,
            bits * energy.radio_j_per_bit,
            bits * energy.amplifier_j_per_bit_m2,
            bits * (energy.radio_j_per_bit + energy.fusion_j_per_bit),
            *((True, sink.x_m, sink.y_m) if sink else (False, 0, 0)),
        )

    return np.array([row(scenario) for scenario in scenarios], CHARGES)


def backhaul_j(charges: np.ndarray, position_m: np.ndarray) -> np.ndarray:
    """(episodes, nodes): the cost of a round as a head, before any member."""
    found_j = np.empty(position_m.shape[:2])
    _fill_backhaul(charges, position_m, found_j)
    return found_j


def serve(charges: np.ndarray, network: Network, head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By node: the flat index of the head that serves it (-1 for none), and what it spends."""
    served_by, nearest_m = join_nearest(network.links, head)
    spent_j = np.zeros(head.shape)
    own_j, changed = backhaul_j(charges, network.position_m), head != network.head
    _spend(charges, served_by, nearest_m, own_j, network.active, changed, spent_j)
    return served_by, spent_j


def join_nearest(links: Links, head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By node: the flat index of its nearest head (-1 for none), and the distance to it."""
    served_by, nearest_m = np.full(head.shape, -1, np.int32), np.full(head.shape, np.inf, "f4")
    _join(links, head.ravel(), served_by.ravel(), nearest_m.ravel())
    return served_by, nearest_m


@kernel
def _join(links: Links, head: np.ndarray, served_by: np.ndarray, nearest_m: np.ndarray) -> None:
    first, neighbour, distance_m = links
    for u in range(len(head)):
        if head[u]:
            served_by[u] = u
            for k in range(first[u], first[u + 1]):
                v = neighbour[k]
                if not head[v] and distance_m[k] < nearest_m[v]:
                    served_by[v], nearest_m[v] = u, distance_m[k]


@kernel
def _fill_backhaul(charges: np.ndarray, position_m: np.ndarray, found_j: np.ndarray) -> None:
    for e in range(len(charges)):
        own = charges[e]
        for i in range(found_j.shape[1]):
            east_m, north_m = position_m[e, i, 0] - own.sink_x_m, position_m[e, i, 1] - own.sink_y_m
            sink_m2 = (
                east_m * east_m + north_m * north_m + position_m[e, i, 2] * position_m[e, i, 2]
            )
            found_j[e, i] = own.head_j + own.has_sink * (own.send_j + own.send_j_per_m2 * sink_m2)


@kernel
def _spend(
    charges: np.ndarray,
    served_by: np.ndarray,
    nearest_m: np.ndarray,
    backhaul_j: np.ndarray,
    active: np.ndarray,
    changed: np.ndarray,
    spent_j: np.ndarray,
) -> None:
    episodes, nodes = active.shape
    for e in range(episodes):
        own = charges[e]
        for i in range(nodes):
            head = served_by[e, i] - e * nodes
            spent_j[e, i] += active[e, i] * own.idle_j + changed[e, i] * own.change_j
            if head == i:
                spent_j[e, i] += backhaul_j[e, i]
            elif head >= 0:
                spent_j[e, i] += own.send_j + own.send_j_per_m2 * (
                    nearest_m[e, i] * nearest_m[e, i]
                )
                spent_j[e, head] += own.member_j
