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
    assert capsys.readouterr().out.count("* wm-cluster: trained or tuned on some") >= 2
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
