from dataclasses import replace

import numpy as np
import pytest

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, elections
from ransim_fast.adhoc.classics import CLASSICS, Greedy, Leach, by_weight, uncovered
from ransim_fast.adhoc.network import find_links
from ranwm.adhoc.policies import BUILT_IN, run_policy


def rounds_of(policy, scenario="manet", count=300):
    simulator = AdHocSimulator(scenario, [0, 1])
    state = policy.start(simulator.scenario, [0, 1])
    for _ in range(count):
        network = simulator.network
        heads, state = policy.act(state, network)
        yield network, heads, simulator.step(heads).served


def adjacent(network, heads):
    flat = heads.ravel()
    return (flat[network.links.node] & flat[network.links.neighbour]).any()


def test_lowest_id_on_a_path():
    position_m, everyone = np.zeros((1, 5, 3)), np.ones((1, 5), bool)
    position_m[0, :, 0] = 200 * np.arange(5)
    links = find_links(position_m, everyone, np.array([250.0]))
    heads = elections.independent_set(links, everyone[0], ~everyone[0], -np.arange(5.0))
    assert np.flatnonzero(heads).tolist() == [0, 2, 4]


def test_dmac_with_ids_for_weights_is_lowest_id():
    dmac = CLASSICS["dmac"]
    for network, heads, _ in rounds_of(CLASSICS["lowest-id"]):
        renamed = replace(network, energy_j=100.0 - np.tile(np.arange(50), (2, 1)))
        np.testing.assert_array_equal(dmac.elect(None, renamed), heads.ravel())


@pytest.mark.parametrize("name", ["lowest-id", "dmac", "wca", "heed", "greedy"])
def test_heads_dominate(name):
    for network, heads, served in rounds_of(BUILT_IN[name]):
        np.testing.assert_array_equal(served, network.active)
        assert name not in ("lowest-id", "dmac") or not adjacent(network, heads)


@pytest.mark.parametrize("name", ["lowest-id", "dmac", "wca"])
def test_nobody_re_elects_without_cause(name):
    changes = 0
    for network, heads, _ in rounds_of(CLASSICS[name]):
        has_cause = uncovered(network).any() or (name != "wca" and adjacent(network, network.head))
        assert has_cause or (heads == network.head).all()
        changes += (heads != network.head).sum()
    assert changes > 50


def test_wca_prefers_the_ideal_degree():
    network, heads, _ = next(rounds_of(CLASSICS["wca"], "wsn"))
    off_ideal = np.abs(np.diff(network.links.first) - 10)
    by_id = by_weight(network, -np.arange(200.0))
    assert off_ideal[heads.ravel()].mean() < off_ideal[by_id].mean()


def test_in_leach_each_node_serves_once_an_epoch():
    heads = np.array([heads for _, heads, _ in rounds_of(Leach(term_rounds=3), count=120)])
    assert (heads.reshape(2, 60, 2, 50).sum(1) == 3).all()


def test_a_partial_cover_serves_its_share():
    for network, _, served in rounds_of(Greedy(share=0.9), count=50):
        assert (served.sum(1) >= 0.9 * network.active.sum(1)).all()
    assert not served.all()


def test_the_published_leach_lifetimes():
    """First and last deaths in the LEACH paper: 109 and 234 direct, 932 and 1,312 clustered."""
    scenario = AdHocScenario().replace(
        nodes=100,
        rounds=3000,
        area={"width_m": 50, "depth_m": 50},
        mobility={"model": "static"},
        sink={"x_m": 25, "y_m": -100},
        energy={
            "battery_j": 0.5,
            "amplifier_j_per_bit_m2": 1e-10,
            "idle_j": 0,
            "head_j": 0,
            "change_j": 0,
        },
    )
    for policy, published, allowed in [
        ("all-heads", (109, 234), 0.03),
        (Leach(1), (932, 1312), 0.1),
    ]:
        metrics = run_policy(policy, scenario, range(10))
        deaths = (metrics["first_death"].mean(), metrics["last_death"].mean())
        assert deaths == pytest.approx(published, rel=allowed)
