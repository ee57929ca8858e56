"""causal-any: its tokens, its limits, its targets, and how it is made."""

import itertools
import json

import numpy as np
import pytest
import torch

import ranwm
from ransim_fast import History, Scenario, Simulator
from ranwm import adapt
from ranwm.evaluate import evaluate
from ranwm.learning import loop
from ranwm.ran.world_model import scenarios, sketch, tokens, training
from ranwm.ran.world_model.limits import outside_training
from ranwm.ran.world_model.model import new_network
from ranwm.validate import validate

NOMINAL = Scenario.load("nominal").replace(control={"episode_s": 40})
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def planner():
    return ranwm.load_controller("causal-any")


def warmed(scenario, seconds=10):
    simulator = Simulator(scenario, [1, 2], "needs")
    simulator.run(np.tile(simulator.rule.default, (2, scenario.steps(seconds), 1)))
    return simulator


def decide(planner, scenario, history):
    theta, state = planner.act(planner.start(scenario, [1, 2]), history)
    return theta, planner.handed_over(state)


def rows(scenario, controllers, episodes=6, **options):
    return evaluate(controllers, [scenario], episodes, threads=1, **options)["controllers"]


def test_a_carrier_five_times_as_wide_with_five_times_the_traffic_reads_the_same():
    sizes = {
        f"slices.{name}.size_kbit": 5 * item.size_kbit for name, item in NOMINAL.slices.items()
    }
    narrow, wide = (
        tokens.Reader(scenario).read(warmed(scenario).history.observations).inputs
        for scenario in (NOMINAL, NOMINAL.replace(sizes | {"radio.bandwidth_mhz": 100}))
    )
    assert narrow.std() > 0.5
    np.testing.assert_allclose(wide, narrow, atol=0.02)


def test_short_steps_read_as_the_seconds_that_they_make_up():
    slow, quick = (
        tokens.Reader(scenario).read(warmed(scenario).history.observations).inputs
        for scenario in (NOMINAL, NOMINAL.replace(control={"period_s": 0.2}))
    )
    np.testing.assert_allclose(quick, slow, atol=1e-3)


def test_the_order_of_the_slices_changes_only_the_order_of_theta(planner):
    table = NOMINAL.to_dict()
    turned = Scenario.from_dict(table | {"slices": dict(reversed(table["slices"].items()))})
    history = warmed(NOMINAL).history
    moved = np.empty_like(history.observations)
    for name, columns in turned.layout.columns.items():
        moved[..., columns] = NOMINAL.layout.view(history.observations)[name]
    own = tokens.as_tokens(decide(planner, NOMINAL, history)[0])
    other = tokens.as_tokens(decide(planner, turned, History(moved, history.theta))[0])
    assert np.ptp(own[..., 0]) > 0.1
    np.testing.assert_allclose(other[:, :, ::-1], own, atol=1e-3)


def test_the_heads_sketch_of_the_rule_is_near_the_engines_command():
    steady = {"kind": "frames", "users": 2, "rate_hz": 100, "deadline_s": 0.05, "weight": 1}
    slices = {name: steady | {"size_kbit": size} for name, size in (("a", 30), ("b", 10))}
    scenario = Scenario.from_dict({"slices": slices, "radio": {"link": [[0, 2]]}})
    simulator = Simulator(scenario, range(8), "needs")
    unit = np.random.default_rng(0).random((8, 3, simulator.rule.size)).astype("f4")
    unit[..., 2:-3:4] = 0  # queues change within the second
    fields = scenario.layout.view(simulator.step(simulator.rule.from_unit(unit))[0])
    demand = tokens.Reader(scenario).read(simulator.history.observations).demand
    plans = torch.tensor(tokens.as_tokens(unit))[..., None, :]
    share, power = sketch.command(*sketch.named(torch.tensor(demand), plans))
    np.testing.assert_allclose(share[:, :, 0, 0], fields["pending.a_share"], atol=0.01)
    np.testing.assert_allclose(10 * power[:, :, 0, 0], fields["pending.power_db"], atol=0.2)


def test_it_beats_the_tuned_rule_also_from_the_gnb_fields_alone():
    for gnb_only, least_gain in ((False, 0.1), (True, 0.05)):
        row = rows("nominal", ["lookahead", "causal-any"], 12, gnb_only=gnb_only)["causal-any"]
        assert row["gain"] > least_gain
        assert row["handed_over"] == 0 and not row["untuned"]


def test_where_the_signal_is_strong_it_holds_the_power_near_its_lowest(planner):
    scenario = Scenario.load("coloran")
    simulator = warmed(scenario)
    fields = scenario.layout.view(
        simulator.step(decide(planner, scenario, simulator.history)[0])[0]
    )
    assert fields["utilization"].mean() > 0.2 and fields["pending.power_db"].mean() < -9


def test_it_keeps_a_target_that_its_weights_alone_would_miss():
    cheap = NOMINAL.replace({"slices.ai.weight": 0.03, "control.episode_s": 120})
    free, bound = (
        rows(scenario, ["causal-any"])["causal-any"]
        for scenario in (cheap, cheap.replace({"slices.ai.target_on_time": 0.8}))
    )
    assert free["on_time"]["ai"] < 0.72
    assert bound["sla"]["ai"]["achieved"] > 0.79


def test_targets_that_cannot_both_be_met_starve_no_slice():
    targets = {f"slices.{name}.target_on_time": 0.99 for name in ("xr", "ai")}
    with pytest.warns(UserWarning, match="hopeless"):
        row = rows(NOMINAL.replace(targets | {"slices.xr.load": 2}), ["causal-any"])["causal-any"]
    assert not any(sla["met"] for sla in row["sla"].values())
    assert row["on_time"]["xr"] > 0.5 and row["on_time"]["ai"] > 0.2
    assert row["on_time"]["voice"] > 0.9


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"control.delay_s": 8}, "delay_s is 8"),
        ({"slices.xr.load": 60}, "mean load is"),
        ({"edge.job_s": 3}, "GPU"),
    ],
)
def test_outside_its_training_it_is_its_rule_and_says_why(changes, why):
    scenario = NOMINAL.replace(changes | {"control.episode_s": 5})
    rule, own = rows(scenario, ["needs", "causal-any"], 2).values()
    assert own["cost"] == rule["cost"] and own["handed_over"] == 1 and own["untuned"]
    (reason,) = own["handed_over_because"]
    assert why in reason and not rule["handed_over_because"]


METERS = {
    "kind": "poisson",
    "users": 5,
    "rate_hz": 0.1,
    "size_kbit": 1,
    "deadline_s": 10,
    "weight": 0.01,
}


@pytest.mark.parametrize(
    ("changes", "episodes"),
    [
        ({"slices.meters": METERS}, 6),
        ({"slices.ai.deadline_s": 60, "network.drop_after_deadlines": 100}, 6),
        ({"network.cells": 58, "control.episode_s": 10}, 1),
        ({"slices.xr.load": 12, "control.episode_s": 10}, 2),
    ],
)
def test_a_patient_slice_many_cells_or_an_overload_are_still_its_to_decide(changes, episodes):
    own = rows(NOMINAL.replace(changes), ["needs", "causal-any"], episodes)["causal-any"]
    assert own["handed_over"] == 0 and own["gain"] > 0


@pytest.mark.parametrize("quiet", [NOMINAL.slices, ["xr"]])
def test_it_keeps_room_for_sessions_that_are_rare(quiet):
    loads = {f"slices.{name}.load": 0.03 for name in quiet}
    scenario = NOMINAL.replace(loads | {"groups.count": 0, "control.episode_s": 120})
    own = rows(scenario, ["needs", "causal-any"], 20)["causal-any"]
    assert own["gain"] > 0 and own["on_time"]["xr"] > 0.97


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 1e20])
def test_a_wild_gnb_field_hands_over_its_cell_and_any_other_is_passed_over(planner, value):
    history = warmed(NOMINAL).history
    fields = NOMINAL.layout.view(history.observations)
    fields["xr.arrived_mbit"][0, -1, 1] = fields["xr.late"][1, -1, 2] = value
    theta, handed_over = decide(planner, NOMINAL, history)
    assert np.isfinite(theta).all()
    assert handed_over.tolist() == [[False, True, False], [False] * 3]
    (reason,) = planner.handed_over_because(planner.act(planner.start(NOMINAL, [1, 2]), history)[1])
    assert reason.endswith(": xr.arrived_mbit.")


def test_its_forecasts_are_calibrated_and_rank_plans():
    sizes = {"episodes": 2, "states": 3, "plans": 16, "futures": 8, "threads": 1}
    row = validate(["causal-any"], NOMINAL, **sizes)["controllers"]["causal-any"]
    assert 0.85 < row["coverage90"] < 0.95
    assert row["rank_correlation"] > 0.8 and row["crps_skill"] > 0.1


def test_a_search_lowers_the_models_cost_of_the_plan(planner):
    history = warmed(NOMINAL).history
    context = planner.model.encode(NOMINAL, history)
    proposed, searched = (
        planner.model.plan_costs(context, theta[:, None, None].repeat(2, axis=2)).sum()
        for own in (planner, planner.with_budget(64, 3))
        for theta in decide(own, NOMINAL, history)[:1]
    )
    assert searched < proposed


def test_the_training_scenarios_vary_and_lie_inside_the_limits(tmp_path):
    traces = scenarios.write_traces(tmp_path)
    drawn = [scenarios.draw_scenario(np.random.default_rng(seed), traces) for seed in range(60)]
    assert sum(bool(outside_training(scenario)) for scenario in drawn) <= 2
    assert len({item.kind for scenario in drawn for item in scenario.slices.values()}) == 5
    assert any(scenario.traces for scenario in drawn)


def test_training_ends_on_the_same_bits_when_resumed_or_with_a_second_process(
    tmp_path, monkeypatch
):
    rounds = training.Rounds(4, 1, draws=2, steps=2, kept=1, learning_rate=2e-3, batch_tokens=64)

    steps, losses = itertools.count(), training.losses

    def trained(name, threads):
        network, folder = new_network(32), tmp_path / name
        folder.mkdir(exist_ok=True)
        training.train_network(network, lambda _: NOMINAL, rounds, 0, folder, threads, CPU)
        return torch.cat([weight.flatten() for weight in network.parameters()])

    def stopping(*arguments, **named):
        if next(steps) == 7:
            raise InterruptedError
        return losses(*arguments, **named)

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(training, "losses", stopping)
        trained("stopped", 1)
    assert torch.equal(trained("stopped", 1), trained("whole", 2))
    kept = {path.name.split("_")[1] for path in (tmp_path / "whole").glob("forks_*")}
    assert kept == {"2", "3"}


def adapted(run, tmp_path, start, minutes):
    """The result of `adapt`, and whether it stored other weights than it began with."""
    (tmp_path / "s.toml").write_text("[control]\nepisode_s = 20\n")
    small = f"--scenario s.toml --minutes {minutes} --episodes 12 --threads 1"
    result = run(f"adapt {small} --start-from {start} --out adapted")
    stored = run("evaluate --controllers adapted --scenario s.toml --episodes 12 --seed 30000000")
    expected = result["after" if result["kept"] else "before"]["cost"]
    assert stored["controllers"]["adapted"]["cost"] == pytest.approx(expected, rel=1e-4)
    assert json.loads((tmp_path / "adapted/manifest.json").read_text())["kept"] == result["kept"]
    first, second = (
        ranwm.load_controller(own).model.network.embed.weight for own in (start, "adapted")
    )
    return result, not torch.equal(first, second)


def test_study_remakes_it_and_adapt_improves_a_model_that_knows_little(run, tmp_path):
    run("study --preset any-tiny --out study --threads 1")
    result, is_changed = adapted(run, tmp_path, "study/causal-any", 0.06)
    assert result["kept"] and is_changed and result["after"]["gain"] > 0.05
    unseen = run("evaluate --controllers study/causal-any adapted --scenario s.toml --episodes 24")
    assert unseen["controllers"]["adapted"]["gain_ci95"][0] > 0


def test_adapt_keeps_the_old_model_if_training_made_it_worse(run, refused, tmp_path, monkeypatch):
    def forget(network, *others):
        network.load_state_dict(new_network(network.embed.out_features).state_dict())

    monkeypatch.setattr(adapt, "train_network", forget)
    result, is_changed = adapted(run, tmp_path, "causal-any", 0.01)
    assert result["after"]["gain"] < 0 and not result["kept"] and not is_changed
    assert "not causal-cell" in refused(
        "adapt --scenario s.toml --start-from causal-cell --out other"
    )


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("causal-any", {}, None),
        ("causal-any", {"users.indoor_share": 0.5}, "users.indoor_share"),
        ("causal-any", {"radio.link": "lte"}, "lte link with network.sectors"),
        ("causal", {}, "network.sectors"),
        ("causal-cell", {"network.sectors": 1, "users.spread": "even"}, "users.spread"),
        ("causal", {"network.sectors": 1, "radio.line_of_sight": "random"}, "radio.line_of_sight"),
    ],
)
def test_on_a_terrain_a_planner_decides_or_says_why_not(name, changes, reason):
    scenario = NOMINAL.replace({"network.sectors": 3, "control.episode_s": 2}).replace(changes)
    found = evaluate([name], [scenario], episodes=1)["controllers"][name]
    assert found["handed_over"] == bool(reason)
    assert (reason or "") in " ".join(found["handed_over_because"])
