import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest

import ranwm
from ransim_fast import Simulator
from ranwm import cli, demo
from ranwm.cli import flags

USER_FILES = {
    "other loads and costs": 'extends = "busy.toml"\n[control]\n',
    "listed sites, two slices, 2.5 s": 'extends = "street.toml"\n[control]\n',
    "5G services, no delay": 'extends = "5g_services.toml"\n[control]\n',
    "a delay of 6 s": "[control]\ndelay_s = 6\n",
}


@pytest.mark.parametrize("case", USER_FILES)
def test_tune_collect_train_evaluate_on_a_users_file(run, examples, case):
    shutil.copytree(examples, ".", dirs_exist_ok=True)
    Path("mine.toml").write_text(USER_FILES[case] + "episode_s = 14\n")
    mine = "--scenario mine.toml"
    tuning = run(f"tune --rule queue {mine} --episodes 2 --generations 4 --out rule")
    assert tuning["cost"] <= min(tuning["start_costs"])  # the best start is then refined
    assert tuning["start_costs"][-1] >= 0.99 * min(tuning["start_costs"][:-1])
    run(f"collect --episodes 6 {mine} --controller rule --branches 3 --out data")
    for model in ("obs", "latent", "causal"):
        fit = run(
            f"train --data data --model {model} --steps 30 --width 16 --members 2 --out my-{model}"
        )
        assert fit["loss"]["likelihood"] < fit["loss_before"]["likelihood"]

    names = "rule tuned lookahead my-obs my-latent my-causal oracle"
    rows = run(f"evaluate --controllers {names} {mine} --episodes 2 --samples 8")["controllers"]
    assert list(rows) == names.split()
    assert (rows["rule"]["untuned"], rows["tuned"]["untuned"]) == (False, True)
    for row in rows.values():
        assert row["gain"] == pytest.approx(
            1 - sum(row["episode_costs"]) / sum(rows["rule"]["episode_costs"])
        )
        assert row["cost"] == pytest.approx(sum(row["cost_by_component"].values()), rel=1e-4)
        assert row["gain_ci95"][0] <= row["gain"] <= row["gain_ci95"][1]
        assert all(of["p50"] <= of["p95"] <= of["p99"] for of in row["latency_ms"].values())
    checked = run(
        f"validate --controllers my-obs my-latent my-causal {mine} --episodes 2 --futures 2"
    )
    for row in checked["controllers"].values():
        assert 0.6 < row["coverage90"] < 0.999


def test_tuning_improves_on_the_default_and_flags_its_own_seeds(run, short):
    tuning = run(f"tune --rule lookahead {short} --episodes 4 --generations 15 --seed 7 --out rule")
    row = run(f"evaluate --controllers rule {short} --episodes 4 --seed 7")["controllers"]["rule"]
    default = ranwm.run_episodes(ranwm.Fixed("lookahead"), "short.toml", range(7, 11))
    assert row["cost"] == pytest.approx(tuning["cost"], rel=1e-4)
    assert row["cost"] < default.episode_costs.mean()
    assert row["seen_seeds"]


def test_a_data_set_replays_and_ignores_the_thread_count(run):
    one, two = (run(f"collect --episodes 7 --seed 5 --threads {n} --out d{n}") for n in (1, 2))
    assert one["digest"] == two["digest"] != run("collect --episodes 7 --seed 6 --out d3")["digest"]
    data = ranwm.load_dataset("d1")
    assert (len(data), data.observations.shape, data.actions.shape) == (
        7,
        (7, 125, 125),
        (7, 120, 7),
    )
    observations, costs = Simulator("extra_xr", [5 + 4]).run(data.actions[4:5])
    np.testing.assert_array_equal(observations[0], data.observations[4, 5:])
    np.testing.assert_array_equal(costs[0], data.costs[4])


def test_stored_branches_are_the_simulators(run, short):
    run(
        f"collect --episodes 2 {short} --rule lookahead --per-cell --branches 5 --futures 3 --out d"
    )
    shard = ranwm.load_dataset("d").shards[0]
    simulator = Simulator(shard.scenario, shard.seeds, "lookahead")
    simulator.run(shard["actions"][:, : shard["branch_seconds"][1]])
    branches = simulator.branch(shard["branch_plans"][:, 1], futures=3)
    np.testing.assert_allclose(shard["branch_costs"][:, 1], branches.unit_costs, rtol=1e-6)
    steerable = branches.branched[:, 1:][..., shard.scenario.layout.steerable_columns]
    np.testing.assert_array_equal(shard["branch_others"][:, 1], steerable)


def test_collect_and_baselines_never_import_torch(tmp_path):
    lines = [
        "ranwm.collect --episodes 2 --out d",
        "ranwm.evaluate --controllers tuned --episodes 2",
    ]
    for line in lines:
        command = [sys.executable, "-X", "importtime", "-m", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "numpy" in done.stderr
        assert "torch" not in done.stderr


def test_the_tiny_study_runs_and_resumes_to_the_same_result(run, short, monkeypatch):
    whole = run(f"study --preset tiny {short} --out whole")
    assert list(whole["controllers"]) == ["tuned", "lookahead", "causal", "causal-cell"]
    run(f"study --preset tiny {short} --only causal --out parts")
    resumed = run(f"study --preset tiny {short} --out parts")
    for name, row in whole["controllers"].items():
        assert row["episode_costs"] == resumed["controllers"][name]["episode_costs"]


def test_the_demo_prints_its_table_and_budget(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "BUDGETS", dict.fromkeys(demo.BUDGETS, (8, 1)))
    demo.show(demo.demo(tmp_path / "out", episodes=2))
    printed = capsys.readouterr().out
    assert all(word in printed for word in [*demo.BUDGETS, "95% interval", "on time", "8 × 1"])
    assert 1e6 < (tmp_path / "out" / "player.html").stat().st_size < 15e6
    assert "over the best rule here" in printed
    assert "paired episodes of nominal" in (tmp_path / "out" / "player.html").read_text()


MISTAKES = {
    "colect": "did you mean 'collect'",
    "collect --episodes 0 --out d": "episodes must be a whole number from 1",
    "collect --episodes 2 --out d --rule best": "unknown rule 'best'",
    "collect --episodes 2 --out d --scenario nope.toml": "no scenario file",
    "collect --episodes 2 --out d --seed -1": "seed must be",
    "collect --episodes 2 --out d --exploration nan": "exploration must be",
    "collect --episodes 2 --out d --controller lookahead --rule queue": "uses the lookahead rule",
    "collect --episodes two --out d": "invalid int value: 'two'",
    "collect --episods 2 --out d": "did you mean '--episodes'",
    "collect --episodes 2": "required: --out",
    "tune --rule queue --out d --threads 0": "threads must be",
    "train --data absent --model obs --out d": "absent is not a data set",
    "evaluate --controllers tuned tuned": "given twice",
    "evaluate --controllers casual": "did you mean 'causal'",
    "validate --controllers tuned": "no learned world model",
    "study --preset huge --out d": "unknown preset 'huge'",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_a_message_and_leaves_nothing(refused, line):
    assert MISTAKES[line] in refused(line)
    assert not list(Path().iterdir())


def test_flags_come_from_a_signature():
    def verb(
        file: Path, /, names: Sequence[str] = ("a",), gap_s: float | None = 1, wide: bool = False
    ):
        """Does nothing."""

    words = "in.csv --names b c --gap_s=-2.5 --names d --wide"
    named = {"names": ["b", "c", "d"], "gap_s": -2.5, "wide": True}
    assert flags.parse(verb, words.split(), "verb") == ([Path("in.csv")], named)
    assert flags.parse(verb, ["--gap-s", "None", "x"], "verb") == ([Path("x")], {"gap_s": None})


def test_every_flag_of_every_verb_is_explained(capsys):
    lines = [[verb] for verb in cli.VERBS if verb not in cli.GROUPS]
    for line in lines + [[group, verb] for group, verbs in cli.GROUPS.items() for verb in verbs]:
        with pytest.raises(SystemExit, match="0"):
            cli.main([*line, "--help"])
        entries = re.split(r"\n  (?=--|\w+  )", capsys.readouterr().out)[1:]
        assert len(entries) > 1 and all(re.search(r"\w\.(\s|$)", entry) for entry in entries), line


def test_causal_says_why_it_cannot_use_unforked_data(run, refused, short):
    run(f"collect --episodes 2 {short} --out d")
    assert "collect with --branches" in refused("train --data d --model causal --out m")
    assert "did you mean 'obs'" in refused("train --data d --model ob --out m")
    assert "muon is for the causal" in refused("train --data d --model obs --muon --out m")
