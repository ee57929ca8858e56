import csv
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

import ranwm
from ransim_fast import InputError, Parameter, Simulator, user_rule
from ranwm.tune import tune

OWN = """
import numpy as np
import torch

class Full:
    rule = "direct"
    def start(self, scenario, seeds):
        return np.tile([0.6, 0.3, 0.1, 0.5, 0], (len(seeds), scenario.cells, 1))
    def act(self, state, history):
        return state, state

class Level(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.level = torch.nn.Parameter(torch.zeros(()))
    def fit(self, datasets, seed):
        self.level.data += len(datasets[0]) + seed
    def encode(self, scenario, history):
        return scenario.cells
    def forecast(self, cells, plans):
        self.shape = (1, *plans.shape[:2], 5, cells)
        return self
    def mean(self, field):
        return np.ones(self.shape)

class Flat(Level):
    rule = "queue"
    def mean(self, field):
        return np.ones(5)

class Everyone:
    def start(self, scenario, seeds): ...
    def act(self, state, network):
        return network.active, None

level = Level()
"""


@pytest.fixture
def own(run, examples, monkeypatch):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if Path(path).name != "examples"])
    Path("mine.py").write_text(OWN)
    shutil.copy(examples / "rule.py", "."), shutil.copy(examples / "ridge.py", ".")
    yield
    for name in [name for name in sys.modules if name.rstrip("_") in ("mine", "rule", "ridge")]:
        del sys.modules[name]


def test_an_outside_model_trains_validates_plans_and_plays(run, refused, own, short):
    run("collect --episodes 30 --branches 1 --branch-every-s 1 --scenario nominal --out data")
    run("train --data data --model ridge:Ridge --out model")
    scores = run("validate --controllers model --episodes 4 --states 4 --futures 8")
    assert (
        scores["controllers"]["model"]["regret"]
        < scores["controllers"]["model"]["regret_of_chance"]
    )
    found = run(f"evaluate --controllers tuned model {short} --episodes 2 --samples 8")
    assert found["controllers"]["model"]["gain"] != 0
    assert run(f"play --controllers model mine:Full {short} --samples 8 --out page.html")["bytes"]
    assert "train it first" in refused("evaluate --controllers ridge:Ridge")
    Path("late.toml").write_text("[control]\ndelay_s = 2\n")
    assert "delay of 3 s" in refused("evaluate --controllers model --scenario late.toml")
    Path("ridge.py").unlink(), sys.modules.pop("ridge")
    assert "uses your own code, but cannot import ridge" in refused("evaluate --controllers model")


def test_stored_models_of_one_instance_stay_apart(run, refused, own, short):
    run(f"collect --episodes 2 {short} --out data")
    for seed in (1, 5):
        run(f"train --data data --model mine.py:level --seed {seed} --out m{seed}")
    first, second = (ranwm.load_controller(name).model.own.level for name in ("m1", "m5"))
    assert (first.item(), second.item(), type(first)) == (3, 7, torch.nn.Parameter)
    assert "trains itself" in refused("train --data data --model mine:level --steps 5 --out m")


def test_an_outside_controller_is_evaluated_and_explored_around(run, own, short, nominal):
    found = run(f"evaluate --controllers mine:Full {short} --episodes 2 --seed 0")
    same = ranwm.Fixed("direct", [0.6, 0.3, 0.1, 0.5, 0])
    episodes = ranwm.run_episodes(same, "short.toml", [0, 1])
    assert found["controllers"]["mine:Full"]["episode_costs"] == episodes.episode_costs.tolist()
    run(f"collect --controller mine:Full --exploration 0 --episodes 2 {short} --out data")
    assert ranwm.load_dataset("data").costs == pytest.approx(episodes.costs)
    rows = run("adhoc evaluate --policies all-heads mine:Everyone --episodes 1")["mean"]
    assert rows["mine:Everyone"]["served_rounds"] == rows["all-heads"]["served_rounds"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent:thing", "No module named 'absent'"),
        ("absent.py:thing", "there is no file absent.py"),
        ("mine:Ful", "did you mean 'Full'"),
        ("mine:np", "neither a controller nor a world model: it lacks rule"),
        ("mine:Flat", "forecast has shape (5,), not (members"),
        ("broken:thing", "ZeroDivisionError: division by zero (broken.py, line 2)"),
    ],
)
def test_a_wrong_reference_is_named(refused, own, name, cause):
    Path("broken.py").write_text("\nthing = 1 / 0\n")
    assert cause in refused(f"evaluate --controllers {name}")


def test_an_outside_rule_goes_through_every_verb(run, refused, own, short):
    tuned = run(f"tune --rule rule:proportional {short} --episodes 2 --generations 3 --out fixed")
    default = ranwm.Fixed("rule:proportional")
    untuned = ranwm.run_episodes(default, "short.toml", [10**7, 10**7 + 1])
    assert tuned["cost"] < untuned.episode_costs.mean()
    run(f"collect --controller fixed --episodes 3 --branches 3 --per-cell {short} --out data")
    run("train --data data --model causal --steps 3 --width 16 --out model")
    rows = run(f"evaluate --controllers fixed model {short} --episodes 2 --samples 8")[
        "controllers"
    ]
    assert list(rows["model"]["mean_theta"]) == list(tuned["theta"]) and rows["model"]["gain"] != 0
    Path("rule.py").write_text(Path("rule.py").read_text().replace("0, 0.5, 0.05", "0, 0.25, 0.05"))
    del sys.modules["rule"]
    assert "no longer has the box" in refused("evaluate --controllers model")
    assert "no longer has the box" in refused("train --data data --model causal --out other")


def test_a_rule_that_could_not_be_found_again_is_not_stored(tmp_path):
    local = user_rule([Parameter("gain", 0, 1, 0)])(lambda *arguments: (0, 0))
    with pytest.raises(InputError, match="top level of a module"):
        tune(local, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_resumed_job_notices_other_weights_under_the_same_name(run, refused, short):
    run(f"tune --rule queue {short} --episodes 1 --generations 1 --out fixed")
    line = f"collect --controller fixed --episodes 1 {short} --out data"
    run(line)
    job = json.loads(Path("data/manifest.json").read_text())
    done = ("kind", "format_version", "episodes", "digest", "shards")
    Path("data/unfinished.json").write_text(json.dumps({k: job[k] for k in job if k not in done}))
    Path("data/manifest.json").unlink()
    Path("fixed/weights.safetensors").write_bytes(b"other")
    assert "other settings (controller_digest)" in refused(line)


def test_a_sweep_equals_evaluating_each_file(run, refused, short):
    line = f"sweep {short} --episodes 3 --controllers lookahead causal-cell --out out"
    found = run(f"{line} --vary control.delay_s=3,.5 --vary radio.shadowing=False,true")
    rows = list(csv.DictReader(Path("out/sweep.csv").read_text().splitlines()))
    assert [(r["control.delay_s"], r["radio.shadowing"], r["controller"]) for r in rows[1:3]] == [
        ("3", "False", "causal-cell"),
        ("3", "True", "lookahead"),
    ]
    assert (len(rows), len(found["left_out"])) == (6, 2) and Path(found["plot"]).exists()
    Path("one.toml").write_text(
        "[control]\nepisode_s = 12\ndelay_s = 0.5\n[radio]\nshadowing = true"
    )
    alone = run("evaluate --controllers lookahead --scenario one.toml --episodes 3")
    assert float(rows[-1]["cost"]) == alone["controllers"]["lookahead"]["cost"]
    assert float(rows[-1]["cost_low"]) < float(rows[-1]["cost"]) < float(rows[-1]["cost_high"])
    for vary, cause in {
        "control.delay=1": "did you mean 'delay_s'",
        "control.delay_s=1,0.25": "with control.delay_s=0.25: control.delay_s must be a multiple",
        "control.delay_s=1,2": "causal-cell: this causal model has a delay of 3 s",
        "control.delay_s": "write --vary KEY=V1,V2",
        "bursts[0].sessions=1": "bursts has 0 entries",
    }.items():
        assert cause in refused(f"{line}2 --vary {vary}")
    assert not Path("out2").exists()


def test_a_sweep_retunes_on_request_and_reaches_into_lists(run):
    Path("s.toml").write_text('extends = "extra_xr"\n[control]\nepisode_s = 60\n')
    line = "sweep --scenario s.toml --vary bursts[0].sessions=1,40 --controllers tuned --episodes 2"
    plain = run(line)["rows"]
    retuned = run(f"{line} --retune --tuning-episodes 1 --generations 2 --out out")["rows"]
    assert plain[0]["cost"] < plain[1]["cost"] != retuned[1]["cost"]
    assert [row["untuned"] for row in plain + retuned] == [True, True, False, False]
    stored = ranwm.load_controller("out/retuned-1-0")
    episodes = ranwm.run_episodes(stored, stored.tuned_on[0], [20_000_000, 20_000_001])
    assert episodes.episode_costs.mean() == retuned[1]["cost"]
    assert Simulator(stored.tuned_on[0], [0]).scenario.bursts[0].sessions == 40
