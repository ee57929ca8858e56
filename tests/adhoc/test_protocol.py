"""What `savings` and the shipped `wm-cluster` promise."""

from dataclasses import replace

import numpy as np
import pytest

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc.policies import load_policy, run_policy, with_connectivity

SMALL = {"energy.battery_j": 0.5}
SPARSE = AdHocScenario.load("wsn-sparse").replace(SMALL)
DENSE = AdHocScenario.load("manet").replace(SMALL, range_m=500)
# All hear all, and only the radio costs energy.
ONE_HOP = AdHocScenario.load("wsn").replace(
    nodes=100,
    range_m=150,
    rounds=2000,
    area={"width_m": 100, "depth_m": 100},
    energy={"battery_j": 0.2, "packet_bits": 4000, "idle_j": 0, "head_j": 0, "change_j": 0},
    sink={"x_m": 50, "y_m": 175},
)


def asked(name, connectivity, scenario):
    metrics = run_policy(with_connectivity(load_policy(name), connectivity), scenario, [7, 8])
    return {key: values.mean() for key, values in metrics.items()}


@pytest.mark.parametrize(
    ("scenario", "connectivity", "rival"),
    [
        (SPARSE, 0.9, "lowest-id"),
        (SPARSE, 0.99, "heed"),
        (DENSE, 0.9, "lowest-id"),
        (DENSE.replace(range_m=250, beacon_loss=0.2), 0.95, "heed"),
        (ONE_HOP, 0.9, "leach"),
    ],
)
def test_it_holds_the_coverage_and_keeps_up_with_a_central_cover(scenario, connectivity, rival):
    ours, greedy, classic = (
        asked(n, connectivity, scenario) for n in ("wm-cluster", "greedy", rival)
    )
    assert ours["connectivity"] == pytest.approx(connectivity, abs=0.01)
    assert greedy["connectivity"] == pytest.approx(connectivity, abs=0.01)
    assert ours["worst_unserved"] <= 0.3
    assert ours["served_rounds"] > max(0.93 * greedy["served_rounds"], classic["served_rounds"])


def test_asking_for_less_coverage_gives_more_rounds():
    less, more = (asked("savings", share, SPARSE)["served_rounds"] for share in (0.8, 0.9))
    assert less > 1.02 * more


def test_a_lone_node_serves_itself_as_often_as_asked():
    metrics = asked("savings", 0.8, SPARSE.replace(nodes=1))
    assert metrics["connectivity"] == pytest.approx(0.8, abs=0.03)
    assert metrics["longest_outage"] <= 8


@pytest.fixture(scope="module")
def under_way():
    scenario, policy = AdHocScenario.load("manet-1000"), load_policy("wm-cluster")
    simulator, state = AdHocSimulator(scenario, [0]), policy.start(scenario, [0])
    for _ in range(10):
        heads, state = policy.act(state, simulator.network)
        simulator.step(heads)
    return policy, state, simulator.network


def test_a_node_knows_no_position_and_nothing_from_afar(under_way):
    policy, state, network = under_way
    heads, after = policy.act(state, network)
    nowhere = replace(
        network, position_m=0 * network.position_m, velocity_m_per_s=None, size_m=None
    )
    np.testing.assert_array_equal(policy.act(state, nowhere.with_links(network.links))[0], heads)

    gap_m = np.linalg.norm(network.position_m - network.position_m[0, 0], axis=-1)
    drained = replace(network, energy_j=np.where(gap_m > 1250, 0.01, network.energy_j))
    margin = policy.act(state, drained)[1].memory.margin
    near = gap_m[0] < 500
    np.testing.assert_array_equal(margin[near], after.memory.margin[near])
    assert (margin != after.memory.margin)[gap_m[0] > 1250].mean() > 0.9


def test_a_node_acts_on_its_state(under_way):
    policy, state, network = under_way
    blank = state._replace(memory=state.memory._replace(state=0 * state.memory.state))
    kept, forgotten = (policy.act(own, network)[1].memory.margin for own in (state, blank))
    assert np.abs(kept - forgotten).mean() > 0.01
