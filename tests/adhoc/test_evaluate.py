import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.scenario import presets
from ranwm.adhoc.evaluate import show
from ranwm.adhoc.policies import load_policy

STORED = Path(__file__).parents[1] / "learning" / "stored" / "format-1" / "policy"


def test_a_lifetime_cut_off_by_the_cap_is_not_shown_as_a_death(run, capsys):
    # A lone head spends 2 mJ once and 8.1 mJ a round, so 1 J lasts into round 124.
    line = "adhoc evaluate --policies all-heads lowest-id --range-m 0.1 --episodes 1 --duration-s"
    for cap, cut_off in ((123, 1), (124, 0)):
        result = run(f"{line} {cap}")
        row = result["mean"]["all-heads"]
        assert (row["first_death"], row["first_death_cut_off"]) == (cap, cut_off)
        assert ("first_death_over_lowest_id" in row) != cut_off
        show(result)
        assert (f">{cap}" in capsys.readouterr().out) == cut_off


def test_policies_are_marked_outside_their_training_and_on_their_seeds(run, capsys):
    Path("dear.toml").write_text("[energy]\nhead_j = 5")
    line = "adhoc evaluate --policies wm-cluster dmac --episodes 1 --duration-s 2"
    result = run(f"{line} --scenario manet dear.toml --seed 3")
    marks = {name: rows["wm-cluster"]["untuned"] for name, rows in result["scenarios"].items()}
    assert marks == {"manet": False, "dear": True}
    assert result["untuned"] == result["seen_seeds"] == ["wm-cluster"]
    show(result)
    assert capsys.readouterr().out.count("wm-cluster: trained or tuned on some") >= 2
    assert run(line)["seen_seeds"] == []
    assert all(load_policy("wm-cluster").was_tuned_for(AdHocScenario.load(n)) for n in presets())
    stored = load_policy(STORED)
    assert [stored.was_tuned_for(AdHocScenario.load(n)) for n in ("manet", "wsn")] == [True, False]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_started_simulator_can_be_copied(duplicate):
    heads = np.random.default_rng(0).random((10, 2, 50)) < 0.2
    simulator = AdHocSimulator("fanet", [0, 1])
    simulator.step(heads[0])
    twin = duplicate(simulator)
    for world in (simulator, twin):
        for row in heads:
            world.step(row)
    np.testing.assert_array_equal(twin.network.position_m, simulator.network.position_m)
    np.testing.assert_equal(twin.metrics(), simulator.metrics())


def test_the_worst_nodes_share_and_longest_outage():
    simulator = AdHocSimulator(AdHocScenario().replace(nodes=2, range_m=0.1), [0])
    for first, second in zip("1001000111", "0101010101", strict=True):
        simulator.step([[int(first), int(second)]])
    simulator.step([[1, 0]])
    metrics = simulator.metrics()
    assert (metrics["worst_unserved"], metrics["longest_outage"]) == (6 / 11, 3)


def test_the_bound_by_hand_and_above_every_policy(run):
    # Two nodes in one spot take turns: each pair of rounds costs a node 8.21 + 0.2 mJ.
    Path("pair.toml").write_text(
        'extends = "wsn"\nnodes = 2\n[area]\nwidth_m = 1\ndepth_m = 1\n[energy]\nbattery_j = 0.2'
    )
    result = run("adhoc evaluate --policies dmac savings --scenario pair.toml --episodes 1")
    assert result["bounds"]["pair"] == pytest.approx(2 * (200 + 8.21) / 8.41, rel=1e-4)
    # DMAC's first head serves both for 25 rounds, and then the other node itself for 24.
    assert result["mean"]["dmac"]["over_bound"] == pytest.approx(37 / result["bounds"]["pair"])
    assert 0.8 < result["mean"]["savings"]["over_bound"] < 1
    assert run("adhoc evaluate --policies dmac --duration-s 1")["bounds"] == {}


def test_a_report_has_lifetime_against_coverage(run):
    Path("brief.toml").write_text("[energy]\nbattery_j = 0.3")
    line = "adhoc evaluate --policies savings greedy dmac --scenario brief.toml --episodes 2"
    result = run(f"{line} --connectivity 0.95 --report r.html")
    assert "Lifetime against coverage" in Path("r.html").read_text()
    assert set(result["curve"]) == {"savings", "greedy"}
    for name, points in result["curve"].items():
        found = [point["connectivity"] for point in points]
        assert found == pytest.approx([0.8, 0.9, 0.95, 0.99], abs=0.015)
        assert points[1]["served_rounds"] > points[3]["served_rounds"]
        assert points[2]["served_rounds"] == result["mean"][name]["served_rounds"]
