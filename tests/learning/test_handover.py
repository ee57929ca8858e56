"""A planner leaves to its rule whatever is unlike its training."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import ranwm
from ransim_fast import History, InputError, Scenario, Simulator
from ransim_fast.inputs.references import load_object
from ranwm.evaluate import evaluate
from ranwm.ran import variations
from ranwm.runtime import seeds

WIDE = {"radio.bandwidth_mhz": 100, "slices.xr.load": 5}


def decide(planner, scenario, change=lambda history: history):
    history = change(Simulator(scenario, [0, 1], planner.rule).history)
    theta, state = planner.act(planner.start(scenario, [0, 1]), history)
    return theta, planner.handed_over(state)


def test_on_a_wide_carrier_a_planner_is_its_rule_and_is_marked(nominal):
    wide = nominal.replace(WIDE | {"control.episode_s": 20})
    rule, planner = evaluate(["lookahead", "causal-cell"], [wide], 2)["controllers"].values()
    assert planner["episode_costs"] == rule["episode_costs"]
    assert (rule["handed_over"], planner["handed_over"], planner["untuned"]) == (0, 1, True)
    assert "left 100% of its decisions to its rule" in planner["marks"][-1]


@pytest.mark.parametrize("name", ["causal", "causal-cell", "obs", "latent"])
def test_the_presets_are_familiar_and_the_rules_tuning_seeds_are_seen(name):
    planner = ranwm.load_controller(name).with_budget(8, 0)
    for preset in map(Scenario.load, ("nominal", "extra_xr", "heavy_cloud")):
        assert planner.was_tuned_for(preset)
        rows = ranwm.run_episodes(planner.baseline, preset, range(8)).observations
        limits = planner.familiarity(preset)
        assert ((rows < limits.low) | (rows > limits.high)).any(-1).mean() < 0.01
    assert seeds.overlap(range(seeds.TUNING, seeds.TUNING + 1), planner.seen_seeds)
    assert not seeds.overlap(range(seeds.EVALUATION, seeds.EVALUATION + 100), planner.seen_seeds)


@pytest.mark.parametrize("value", [np.nan, np.inf, -5, 1e4, 1e300])
@pytest.mark.parametrize("field", ["xr.arrivals", "spectral_efficiency"])
def test_a_wild_input_hands_over_its_own_cell_alone(nominal, field, value):
    def spoil(history):
        rows = history.observations.astype(float)
        nominal.layout.view(rows)[field][0, -2, 1] = value
        return history._replace(observations=rows)

    planner = ranwm.load_controller("causal-cell").with_budget(16, 1)
    theta, handed = decide(planner, nominal, spoil)
    assert handed.tolist() == [[False, True, False], [False] * 3]
    assert ((theta == planner.baseline.theta).all(-1) == handed).all()
    np.testing.assert_allclose(theta[1], decide(planner, nominal)[0][1], atol=1e-5)


@pytest.mark.parametrize("name", ["causal", "obs"])
@pytest.mark.parametrize("part", History._fields)
def test_with_one_theta_for_all_cells_all_are_handed_over(nominal, name, part):
    def spoil(history):
        getattr(history, part)[1].flat[-1] = np.nan
        return history

    planner = ranwm.load_controller(name).with_budget(8, 1)
    theta, handed = decide(planner, nominal, spoil)
    assert handed.tolist() == [[False] * 3, [True] * 3] and np.isfinite(theta).all()
    np.testing.assert_array_equal(theta[1], planner.baseline.theta)


def test_a_crowded_cell_is_handed_over_and_taken_back(nominal):
    crowd = {"slice": "xr", "cell": 2, "start_s": 5, "duration_s": 4, "sessions": 60}
    scenario = nominal.replace({"control.episode_s": 20}, bursts=[crowd])
    planner = ranwm.load_controller("causal-cell").with_budget(None, 0)
    (handed,) = ranwm.run_episodes(planner, scenario, [0]).handed_over
    assert handed[6:10, 2].all() and not handed[:6].any() and not handed[-1].any()


def test_act_takes_float64_and_names_a_wrong_shape(nominal):
    planner = ranwm.load_controller("causal").with_budget(8, 1)
    doubled = decide(planner, nominal, lambda h: History(*(part.astype(float) for part in h)))
    np.testing.assert_array_equal(doubled[0], decide(planner, nominal)[0])
    with pytest.raises(InputError, match=r"observations has shape \(2, 3, 125\).*\(2, 4, 125\)"):
        decide(planner, nominal, lambda h: h._replace(observations=h.observations[:, 1:]))
    with pytest.raises(InputError, match=r"theta has shape \(1, 4, 3, 7\)"):
        decide(planner, nominal, lambda h: h._replace(theta=h.theta[:1]))


def test_no_planner_falls_far_behind_its_rule_on_random_scenarios(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    sweep = load_object(f"{Path(__file__).parents[2] / 'benchmarks' / 'handover.py'}:handover")
    for rows in sweep(
        8, episodes=4, episode_s=30, iterations=0, threads=1, planners=["causal", "causal-cell"]
    ).values():
        assert all(row["gain_ci95"][1] > -0.1 for row in rows)
        assert {row["handed_over"] < 0.1 for row in rows} == {True, False}


def test_a_variation_gives_back_its_base(nominal):
    for index, variation in enumerate(variations.widen([nominal], 2, seed=5)):
        assert variations.unvaried(variation, index, 5) == nominal != variation


def test_a_users_model_knows_its_own_scenarios_though_stored_by_0_2_0(run, nominal):
    for name, mhz in {"narrow": 10, "wide": 100}.items():
        Path(f"{name}.toml").write_text(f"[radio]\nbandwidth_mhz = {mhz}\n[control]\nepisode_s = 9")
    run("tune --rule queue --scenario wide.toml --episodes 1 --generations 1 --seed 70 --out rule")
    own = "--scenario narrow.toml wide.toml"
    run(f"collect --episodes 4 {own} --controller rule --variations 4 --branches 2 --out data")
    run("train --data data --model causal --steps 1 --width 8 --threads 1 --out model")
    new, manifest = (
        ranwm.load_controller("model"),
        json.loads(Path("model/manifest.json").read_text()),
    )
    del manifest["experience"], manifest["peaks"]
    Path("model/manifest.json").write_text(json.dumps(manifest))
    for planner in (new, ranwm.load_controller("model")):
        for scenario in (Scenario.load("narrow.toml"), Scenario.load("wide.toml"), nominal):
            is_own = scenario is not nominal
            assert planner.was_tuned_for(scenario) == is_own != decide(planner, scenario)[1].all()
    assert range(70, 71) in new.seen_seeds


def test_further_training_widens_what_is_familiar(run):
    Path("crowded.toml").write_text(
        "extends = 'nominal'\n[slices.voice]\nload = 8\n[control]\nepisode_s = 9"
    )
    scenario = Scenario.load("crowded.toml")
    run("collect --episodes 4 --scenario crowded.toml --branches 2 --out data")
    run("train --data data --model causal --steps 1 --start-from causal --threads 1 --out model")
    before, after = (ranwm.load_controller(n).with_budget(8, 0) for n in ("causal", "model"))
    assert decide(before, scenario)[1].all() and not decide(after, scenario)[1].any()
    assert after.was_tuned_for(scenario) and after.was_tuned_for(Scenario.load("nominal"))
