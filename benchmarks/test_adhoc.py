import sys

import networkx
import numpy as np
import pytest
from timing import peak_mb

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc.policies import load_policy, run_policy
from ranwm.runtime.parallel.local import torch_threads

MANET = AdHocScenario.load("manet")
THREE_ROUNDS = """
from ransim_fast.adhoc import AdHocScenario
from ranwm.adhoc.policies import run_policy
run_policy("{}", AdHocScenario.load("manet").replace(rounds=3).with_nodes({}), range({}))
"""


def three_rounds_mb(policy, nodes, episodes):
    return peak_mb(sys.executable, "-c", THREE_ROUNDS.format(policy, nodes, episodes))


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
def test_lowest_id_beside_networkx(best_s, keep, sized, nodes):
    scenario, episodes = MANET.replace(rounds=sized(100, 2)).with_nodes(nodes), 2000 // nodes
    batch_s, theirs_s = best_s(
        lambda: run_policy("lowest-id", scenario, range(episodes)),
        lambda: networkx_rounds(scenario),
    )
    keep("µs a round", 1e6 * batch_s / episodes / scenario.max_rounds)
    keep("speed ÷ NetworkX's", theirs_s * episodes / batch_s)


@pytest.mark.parametrize("name", ["lowest-id", "wm-cluster", "g-rssm"])
def test_1000_nodes_beside_100(benchmark, best_s, keep, sized, name):
    """Both batches hold equally many nodes, so Python's overhead flatters neither."""
    policy, scenario = load_policy(name), MANET.replace(rounds=sized(100, 2))
    with torch_threads(1):
        large_s, small_s = best_s(
            lambda: run_policy(policy, scenario.with_nodes(1000), range(2)),
            lambda: run_policy(policy, scenario.with_nodes(100), range(20)),
        )
    keep("µs a node-round", 1e6 * large_s / 2000 / scenario.max_rounds)
    keep("time per node ÷ at 100 nodes", large_s / small_s)
    idle_mb = three_rounds_mb(name, 100, 1)
    if benchmark.enabled:
        total = 40_000 if name == "g-rssm" else 400_000  # nodes
        small_mb, large_mb = (three_rounds_mb(name, n, total // n) for n in (100, 1000))
        keep(
            "memory per node ÷ at 100 nodes", (large_mb - idle_mb) / (small_mb - idle_mb), at_most=2
        )
