"""One round of service: who is served, and what each node spends (the first-order radio model)."""

import math
from typing import NamedTuple

import numpy as np

from ransim_fast.adhoc.kernel import kernel
from ransim_fast.adhoc.network import Links
from ransim_fast.adhoc.scenario import AdHocScenario


class Charges(NamedTuple):
    idle_j: float
    head_j: float
    change_j: float
    send_j: float
    send_j_per_m2: float
    member_j: float  # at the head: receiving and fusing
    sink_x_m: float  # NaN without a sink
    sink_y_m: float

    @classmethod
    def of(cls, scenario: AdHocScenario) -> "Charges":
        energy, bits, sink = scenario.energy, scenario.energy.packet_bits, scenario.sink
        return cls(
            energy.idle_j,
            energy.head_j,
            energy.change_j,
            bits * energy.radio_j_per_bit,
            bits * energy.amplifier_j_per_bit_m2,
            bits * (energy.radio_j_per_bit + energy.fusion_j_per_bit),
            sink.x_m if sink else math.nan,
            sink.y_m if sink else math.nan,
        )


@kernel
def serve(
    charges: Charges,
    links: Links,
    position_m: np.ndarray,
    active: np.ndarray,
    head: np.ndarray,
    changed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Over flat nodes: the head that serves each (-1 for none), and the joules that it spends."""
    first, neighbour, distance_m = links
    served_by, spent_j = np.full(len(active), -1, np.int32), np.zeros(len(active))
    nearest_m = np.full(len(active), np.inf, np.float32)
    for u in range(len(active)):
        if head[u]:
            served_by[u] = u
            for k in range(first[u], first[u + 1]):
                v = neighbour[k]
                if not head[v] and distance_m[k] < nearest_m[v]:
                    served_by[v], nearest_m[v] = u, distance_m[k]
    for u in range(len(active)):
        spent_j[u] += active[u] * charges.idle_j + changed[u] * charges.change_j
        if head[u]:
            spent_j[u] += charges.head_j
            if not math.isnan(charges.sink_x_m):
                east_m, north_m = (
                    position_m[u, 0] - charges.sink_x_m,
                    position_m[u, 1] - charges.sink_y_m,
                )
                sink_m2 = east_m**2 + north_m**2 + position_m[u, 2] ** 2
                spent_j[u] += charges.send_j + charges.send_j_per_m2 * sink_m2
        elif served_by[u] >= 0:
            spent_j[u] += charges.send_j + charges.send_j_per_m2 * nearest_m[u] ** 2
            spent_j[served_by[u]] += charges.member_j
    return served_by, spent_j
