from pathlib import Path

import numpy as np
import pytest

import ranwm
from ransim_fast import InputError, Scenario, Simulator
from ranwm.cli import main
from ranwm.evaluate import evaluate
from ranwm.ran.control.experience import Experience, Origin
from ranwm.ran.targets import service
from ranwm.tune import tune


@pytest.fixture(scope="module")
def factory():
    return Scenario.load("factory").replace({"control.episode_s": 4})


def test_windows_follow_the_clock_and_the_last_takes_the_overdue_jobs(nominal):
    scenario = nominal.replace({"control.period_s": 3, "slices.xr.target_on_time": 0.9})
    rows, overdue = np.zeros((1, 8, scenario.layout.width), np.float32), np.zeros((1, 3, 3))
    fields = scenario.layout.view(rows)
    fields["xr.on_time"][..., :2] = 9  # the third cell has no jobs, and so no windows
    fields["xr.late"][0, 3, 0] = 4  # from 9 s, in the first window: 36 of 40, just on target
    overdue[0, 1, 0] = 5  # 36 of 41
    (sla,) = service.sla(scenario, rows, overdue).values()
    assert (sla["achieved"], sla["violations"], sla["met"]) == (144 / 153, 1 / 4, True)


def test_episodes_without_a_miss_still_leave_an_interval():
    perfect = service.Service(np.full((5, 1, 1), 200.0), np.full((5, 1, 1), 200.0))
    rate, ends = service.achieved([perfect], is_share=True)
    assert rate == 1 and ends == pytest.approx([0.025 ** (1 / 1000), 1])


def test_evaluate_agrees_with_the_job_records(factory):
    scenario = factory.replace({"control.period_s": 0.5, "slices.data.target_mbit_per_s": 60})
    with pytest.warns(UserWarning, match="data has a hopeless target of 60"):
        row = evaluate(["needs"], [scenario], episodes=2, seed=0)["controllers"]["needs"]
    simulator = Simulator(scenario, [0, 1], "needs", record_jobs=True)
    rows, _ = simulator.run(np.tile(simulator.rule.default, (2, 8, 1)))
    jobs = simulator.jobs[simulator.jobs["slice"] == 0]
    slowest_ms = 1e3 * np.quantile(jobs["radio_s"], 0.999, method="inverted_cdf")
    assert row["latency_ms"]["control"]["p999"] == pytest.approx(slowest_ms, rel=0.003)
    assert row["sla"]["control"]["achieved"] == pytest.approx(np.mean(jobs["outcome"] == 0), 1e-4)
    assert row["mbit_per_s"]["control"] == pytest.approx(6 * 200 * 0.001, rel=0.01)
    served = scenario.layout.view(rows)["data.served_mbit"].mean() / 0.5
    assert row["mbit_per_s"]["data"] == pytest.approx(served, rel=1e-4)
    assert row["sla"]["data"]["achieved"] == pytest.approx(served / 3, rel=1e-4)
    assert row["on_time"]["data"] is None and "missed the target of data" in row["marks"]


def test_unlike_scenarios_pool_only_their_cost(factory, nominal):
    short = nominal.replace({"control.episode_s": 4})
    result = evaluate(["needs", "lookahead"], [short, factory], episodes=2)
    pooled = result["controllers"]["lookahead"]
    parts = [part["controllers"]["lookahead"] for part in result["scenarios"].values()]
    assert pooled["cost"] == pytest.approx(np.mean([part["cost"] for part in parts]))
    assert pooled["on_time"] == pooled["sla"] == {} and list(parts[1]["sla"]) == ["control", "data"]


def test_hidden_fields_reach_a_controller_as_nan_and_leave_the_scores_whole(nominal):
    class Watcher:
        rule = "queue"

        def start(self, scenario, seeds):
            self.layout = scenario.layout
            return Simulator(scenario, [0]).rule.default

        def act(self, state, history):
            fields = self.layout.view(history.observations)
            self.unseen = {name for name in fields if np.isnan(fields[name]).all()}
            return state, state

    short, watcher = nominal.replace({"control.episode_s": 3}), Watcher()
    result = evaluate({"mine": watcher}, [short], episodes=1, hide=["late", "cloud.*"])
    expected = {"xr.late", "ai.late", "voice.late", "cloud.jobs", "cloud.wait_s"}
    assert watcher.unseen == set(result["hidden"]) == expected
    named = {"mine": watcher, "causal": "causal", "tuned": "tuned"}
    rows = evaluate(named, [short], episodes=1, gnb_only=True)["controllers"]
    assert watcher.unseen == set(short.layout.columns) - set(short.layout.gnb_fields)
    assert rows["causal"]["handed_over"] == 1 and rows["causal"]["cost"] == rows["tuned"]["cost"]
    assert "was shown only the fields that a gNB reports" in rows["mine"]["marks"]
    with pytest.raises(InputError, match=r"xr\.lat"):
        evaluate(["tuned"], [short], hide=["xr.lat"])


def test_a_hopeless_slice_is_told_once_and_tune_says_what_it_missed(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(
        'extends = "nominal"\ncontrol.episode_s = 3\n'
        "slices.ai = {deadline_s = 0.005, target_on_time = 0.9}\n"
    )
    line = (
        "sweep --scenario s.toml --vary slices.xr.load=1 --controllers needs --episodes 1 --out o"
    )
    main([*line.split(), "--retune", "--tuning-episodes", "1", "--generations", "1"])
    told = capsys.readouterr().err
    assert told.count("slice ai can never be on time") == 1
    assert "no θ that was found meets the target of ai" in told
    assert "sla_violations.ai" in Path("o/sweep.csv").read_text()


def test_tune_pays_for_a_target_that_then_holds_on_other_seeds(nominal, tmp_path):
    free = nominal.replace({"control.episode_s": 10, "slices.voice.weight": 0})
    promised = free.replace({"slices.voice.target_on_time": 0.98})
    results = [
        tune("lookahead", tmp_path / name, [own], episodes=16, generations=12, threads=1)
        for name, own in (("free", free), ("promised", promised))
    ]
    rows = evaluate({name: tmp_path / name for name in ("free", "promised")}, [promised], 40)
    assert [row["sla"]["voice"]["met"] for row in rows["controllers"].values()] == [False, True]
    assert results[1]["targets_met"] and results[1]["cost"] < 1.3 * results[0]["cost"]


def test_the_shipped_theta_carries_to_the_new_kinds():
    tuned, factory, coloran = (
        ranwm.load_controller("tuned"),
        *map(Scenario.load, ("factory", "coloran")),
    )
    assert list(tuned.theta_for(factory)[:3]) == list(tuned.theta[[0, 0, 1]])
    assert list(tuned.theta_for(coloran)[:3]) == list(tuned.theta[[0, 0, 0]])


def test_a_target_is_no_reason_to_hand_over_but_a_quota_is(factory):
    experience = Experience((Origin(factory, False),))
    assert experience.includes(factory.replace({"slices.cameras.target_on_time": 0.9}))
    assert not experience.outside_training(factory.replace({"slices.data.target_mbit_per_s": 12}))
    assert "is 40, and was 10" in experience.outside_training(
        factory.replace({"slices.data.target_mbit_per_s": 40})
    )
    assert "data.max_share" in experience.outside_training(
        factory.replace({"slices.data.max_share": 0.3})
    )
