"""No controller gains by starving a slice or by knowing the future."""

import numpy as np
import pytest

import ranwm
from ransim_fast import InputError, Simulator
from ranwm.collect import collect
from ranwm.evaluate import evaluate
from ranwm.play import play
from ranwm.tune import tune
from ranwm.validate import validate

NO_AI = ranwm.Fixed("direct", [0.9, 0, 0.1, 0.5, 0])


@pytest.fixture(scope="module")
def never_dropping(nominal):
    return nominal.replace({"network.drop_after_deadlines": 1000, "control.episode_s": 30})


def test_a_starved_slice_costs_and_shows(never_dropping):
    row = evaluate({"no ai": NO_AI}, [never_dropping], 3, seed=0)["controllers"]["no ai"]
    episodes = ranwm.run_episodes(NO_AI, never_dropping, range(3))
    arrived = episodes.field("ai.arrivals").sum()
    # The warm-up's command serves AI for the first three seconds.
    assert row["on_time"]["ai"] == pytest.approx(
        episodes.field("ai.on_time").sum() / arrived, rel=0.05
    )
    assert row["on_time"]["ai"] < 0.15
    assert row["cost_by_component"]["ai"] == pytest.approx(
        0.25 / (7 * 3) * (1 - row["on_time"]["ai"]) * arrived / 3, rel=0.05
    )
    assert row["cost"] == pytest.approx(sum(row["cost_by_component"].values()))
    assert row["latency_ms"]["ai"]["p50"] > 8000
    assert episodes.costs.sum(1).mean() < row["cost"] - 5


def test_tuning_pays_for_overdue_jobs(never_dropping, tmp_path):
    tuned = tune("direct", tmp_path / "out", [never_dropping], episodes=2, generations=3, seed=0)
    episodes = ranwm.run_episodes(tmp_path / "out", never_dropping, range(2))
    assert episodes.overdue.any()
    assert tuned["cost"] == pytest.approx(episodes.episode_costs.mean(), rel=1e-4)


class Curious:
    """As a controller or as a model, it keeps all that it is told."""

    rule = "queue"

    def __init__(self):
        self.scenarios, self.seeds = [], []

    def start(self, scenario, seeds):
        self.scenarios.append(scenario), self.seeds.append(list(seeds))

    def act(self, state, history):
        return np.tile([0, 0, 0, 1.5, 0, -3, 0.5], (len(history.theta), 1)), state


class CuriousModel:
    rule = "queue"

    def __init__(self, scenarios):
        self.check = scenarios.append

    def encode(self, scenario, history):
        self.check(scenario)

    def forecast(self, context, plans):
        self.shape = (1, *plans.shape[:2], 5, 3)
        return self

    def mean(self, field):
        return np.ones(self.shape)


def test_a_controller_is_told_no_seed_burst_or_trace(nominal, tmp_path):
    (tmp_path / "jobs.csv").write_text("time_s\n" + "\n".join(str(t / 10) for t in range(60)))
    scenario = nominal.replace(
        {"control.episode_s": 3, "name": "secret"},
        slices={"ai": {"trace": {"file": str(tmp_path / "jobs.csv"), "time": "time_s"}}},
        bursts=[{"slice": "xr", "cell": 0, "start_s": 1, "duration_s": 2, "sessions": 5}],
    )
    curious = Curious()
    both = {"controller": curious, "model": CuriousModel(curious.scenarios)}
    evaluate(both, [scenario], 2, seed=7, samples=8, threads=1)
    collect(2, tmp_path / "data", [scenario], controller=curious, seed=7, threads=1)
    play(tmp_path / "page.html", both, [scenario], seed=7, samples=8, threads=1)
    validate({"model": both["model"]}, scenario, 1, 1, 2, 1, seed=7, threads=1)
    assert not any(s.bursts or s.traces or s.name == "secret" for s in curious.scenarios)
    assert {s.layout for s in curious.scenarios} == {scenario.layout}
    told = {seed for seeds in curious.seeds for seed in seeds}
    assert {type(seed) for seed in told} == {int}
    assert len(told) == 3 and not told & {0, 7, 8}  # one of its own for each, and for a trial


def test_an_oracle_on_other_seeds_says_so(nominal):
    oracle = ranwm.load_controller("oracle")
    with pytest.raises(InputError, match="not started with this episode's"):
        oracle.act(oracle.start(nominal, [1]), Simulator(nominal, [2]).history)
