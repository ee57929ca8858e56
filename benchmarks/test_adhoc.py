import sys

import networkx
import numpy as np
import pytest
from timing import fastest_s, peak_mb

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc.policies import load_policy, run_policy
from ranwm.runtime.parallel.local import torch_threads

MANET = AdHocScenario.load("manet").replace(rounds=100)
THREE_ROUNDS = """
from ransim_fast.adhoc import AdHocScenario
from ranwm.adhoc.policies import run_policy
run_policy("{}", AdHocScenario.load("manet").replace(rounds=3).with_nodes({}), range({}))
"""


def networkx_rounds(scenario):
    """Lowest-ID as a researcher would first write it. It leaves out turns and metrics."""
    rng, nodes = np.random.default_rng(0), scenario.nodes
    position_m = AdHocSimulator(scenario, [0]).network.position_m[0, :, :2]
    velocity, energy_j = rng.normal(0, 1, (nodes, 2)), np.ones(nodes)
    for _ in range(scenario.max_rounds):
        position_m = position_m + velocity
        distance_m = np.linalg.norm(position_m[:, None] - position_m, axis=-1)
        graph = networkx.empty_graph(nodes)
        graph.add_edges_from(np.argwhere(np.triu(distance_m <= scenario.range_m, 1)).tolist())
        head = np.zeros(nodes, bool)
        for node in range(nodes):
            head[node] = not any(head[other] for other in graph[node])
        energy_j -= np.where(head, 8e-3, 1e-4 + 2e-8 * distance_m[:, head].min(1) ** 2)


@pytest.mark.parametrize("nodes", [50, 1000])
def test_lowest_id_beside_networkx(hold_to, nodes):
    scenario, episodes = MANET.with_nodes(nodes), 2000 // nodes
    theirs_s, batch_s = fastest_s(
        lambda: networkx_rounds(scenario),
        lambda: run_policy("lowest-id", scenario, range(episodes)),
        rounds=3,
    )
    ours_s = batch_s / episodes
    print(f"{nodes} nodes: {ours_s * 1e4:.1f} µs a round, and NetworkX {theirs_s * 1e4:.0f} µs")
    hold_to(f"NetworkX round ÷ ours at {nodes} nodes", theirs_s / ours_s, at_least=20)


@pytest.mark.parametrize("name", ["lowest-id", "wm-cluster"])
def test_scaling_from_100_to_1000_nodes(hold_to, name):
    """Both batches hold equally many nodes, so Python's overhead flatters neither."""
    policy = load_policy(name)
    with torch_threads(1):
        small_s, large_s = fastest_s(
            lambda: run_policy(policy, MANET.with_nodes(100), range(20)),
            lambda: run_policy(policy, MANET.with_nodes(1000), range(2)),
        )
    print(f"{name}: {large_s * 5:.2f} µs a node-round at 1,000 nodes")
    hold_to(f"{name} time per node at 1,000 ÷ at 100", large_s / small_s, at_most=2)
    idle, small, large = (
        peak_mb(sys.executable, "-c", THREE_ROUNDS.format(name, nodes, episodes))
        for nodes, episodes in ((100, 1), (100, 4000), (1000, 400))
    )
    hold_to(f"{name} memory per node at 1,000 ÷ at 100", (large - idle) / (small - idle), at_most=2)
