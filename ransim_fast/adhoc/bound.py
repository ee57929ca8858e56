"""The most served rounds that any policy can reach on a network that does not move."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ransim_fast.adhoc import energy
from ransim_fast.adhoc.network import Network
from ransim_fast.adhoc.scenario import AdHocScenario


def served_rounds_bound(scenario: AdHocScenario, network: Network) -> float:
    """For one episode at its start: a linear programme, within each battery and the cap.

    Its variables are each node's rounds as a head, h(j), and the rounds s(i, j) ≤ h(j) in which
    j serves i. Changes of role and unserved rounds are free, and any coverage will do.
    """
    charges, links, nodes = energy.charges_of([scenario]), network.links, scenario.nodes
    own, pairs = charges[0], len(links.neighbour)

    def ends(node: np.ndarray, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, (node, np.arange(pairs))), (nodes, pairs))

    as_head_j = own["idle_j"] + energy.backhaul_j(charges, network.position_m)[0]
    sending_j = own["idle_j"] + own["send_j"] + own["send_j_per_m2"] * links.distance_m**2
    member, head = (ends(node, np.ones(pairs)) for node in (links.node, links.neighbour))
    spending = [sparse.diags_array(as_head_j), ends(links.node, sending_j) + own["member_j"] * head]

    # A node finishes the round in which its battery runs out, so it may spend that much more.
    last_round_j = as_head_j + own["member_j"] * np.diff(links.first)
    np.maximum.at(last_round_j, links.node, sending_j)
    battery_j = network.energy_j[0] + last_round_j
    solved = linprog(
        -np.ones(nodes + pairs),
        sparse.block_array(
            [
                [sparse.diags_array(1 / battery_j) @ part for part in spending],
                [sparse.eye_array(nodes), member],
                [-head.T, sparse.eye_array(pairs)],
            ]
        ),
        np.r_[np.ones(nodes), np.full(nodes, scenario.max_rounds), np.zeros(pairs)],
        method="highs-ipm",
    )
    return -solved.fun / nodes
