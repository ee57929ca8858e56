"""A forecast is right or refused, and no worse than persistence, on logs whose truth is known."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from ranwm.logs.fit import fit
from ranwm.logs.model import validation

STORED = Path(__file__).parents[1] / "learning" / "stored" / "format-1"
QUICK = "--time time --steps 1 --members 1 --out model"


def made_up(rows, seed):
    """Each PRB gives 0.5 Mbit/s. The log ends at 20 PRBs, and so at about 20 Mbit/s."""
    rng = np.random.default_rng(seed)
    prb = rng.choice([10, 20, 30, 40], rows // 10).repeat(10)
    prb[-10:] = 20
    mbps = 10 + 0.5 * prb + lfilter([0.6], [1, -0.3], rng.normal(size=rows))
    table = pl.DataFrame({"prb": prb, "mbps": mbps + rng.normal(0, 0.5, rows)})
    return table.with_row_index("time").with_columns(
        sent=pl.col("mbps").cum_sum(), walk=rng.normal(size=rows).cumsum() + 0.5 * prb
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of a log with one invalid counter value."""
    folder = tmp_path_factory.mktemp("grounds")
    table = made_up(2000, 0)
    table[1234, "mbps"] = 2**32 - 1
    table.write_csv(folder / "log.csv")
    targets = ["mbps", "sent", "walk"]
    fit(folder / "log.csv", "time", ["prb"], targets, folder / "model", members=2, steps=200)
    return folder / "model"


@pytest.fixture
def by_network(run, model):
    """The same, held to its network for `mbps` and `sent`, which a regression forecasts as well."""
    manifest = json.loads((shutil.copytree(model, Path("copy")) / "manifest.json").read_text())
    manifest["forecasters"][:2] = ["network", "network"]
    Path("copy/manifest.json").write_text(json.dumps(manifest))
    return "copy"


def test_a_wild_value_a_counter_and_a_drift_leave_the_effects_right(run, model, by_network):
    manifest = json.loads((model / "manifest.json").read_text())
    assert manifest["wild_values"] == {"mbps": {"count": 1, "lines": [1236]}}
    assert (manifest["counters"], manifest["forecasters"][2]) == (["sent"], "linear")

    (later := made_up(300, 1).with_columns(pl.col("sent", "walk") + 1e6)).write_csv("later.csv")
    found = run(f"logs whatif {model} later.csv --set prb=40")
    last = {name: own["mean"][-1] for name, own in found["targets"].items()}
    assert last["mbps"] == pytest.approx(30, abs=1)
    assert found["if_unchanged"]["mbps"]["mean"][-1] == pytest.approx(20, abs=1)
    assert last["sent"] - later["sent"][-1] == pytest.approx(150, abs=8)
    assert last["walk"] - later["walk"][-1] == pytest.approx(10, abs=1)
    sent = run(f"logs whatif {by_network} later.csv --set prb=40")["targets"]["sent"]
    assert sent["mean"][-1] - later["sent"][-1] == pytest.approx(150, abs=15)

    scores = run(f"logs score {model} later.csv")["targets"]
    assert all(own["rmse"] < 0.5 * own["persistence_rmse"] for own in scores.values())
    assert all(0.8 < own["coverage90"] < 0.97 for own in scores.values())
    sent = later["sent"].to_numpy()
    moves = [sent[3 + k : 295 + k] - sent[3:295] for k in range(1, 6)]
    assert scores["sent"]["persistence_mae"] == pytest.approx(np.mean(moves))


@pytest.mark.parametrize(
    ("mbps", "rows", "cause"),
    [
        (pl.col("mbps") + 40, 50, "outside the 1"),
        (pl.col("mbps") / 4, 4, "outside the 1"),
        (pl.col("mbps") + 9, 4, "unlike anything that the model saw with such controls"),
        (pl.when(pl.col("time") == 1998).then(65535).otherwise("mbps"), 50, "line 50 is in the"),
    ],
)
def test_whatif_refuses_an_unfamiliar_history(refused, model, by_network, mbps, rows, cause):
    pl.read_csv(model.parent / "log.csv").with_columns(mbps=mbps).tail(rows).write_csv("later.csv")
    assert cause in refused(f"logs whatif {by_network} later.csv --set prb=40")


def test_a_regression_answers_at_a_new_level_only_if_its_effect_holds(run, refused, model):
    made_up(300, 1).with_columns(pl.col("mbps") + 40).write_csv("later.csv")
    found = run(f"logs whatif {model} later.csv --set prb=40")
    assert found["targets"]["mbps"]["mean"] == pytest.approx([70] * 5, abs=1.5)
    made_up(300, 1).with_columns(pl.col("walk") + 500 + pl.col("prb")).write_csv("later.csv")
    assert "walk is " in refused(f"logs whatif {model} later.csv --set prb=40")


def test_whatif_refuses_a_run_on_which_the_effect_is_another(refused, model):
    table = pl.read_csv(model.parent / "log.csv").tail(200)
    table.with_columns(pl.col("mbps") - 0.2 * (pl.col("prb") - 20)).write_csv("later.csv")
    message = refused(f"logs whatif {model} later.csv --set prb=40")
    assert "does not hold on the run's last windows with a change of controls" in message


def test_score_leaves_unfamiliar_histories_to_persistence(run, by_network):
    made_up(100, 1).with_columns(pl.col("mbps") + 40).write_csv("later.csv")
    own = run(f"logs score {by_network} later.csv")["targets"]["mbps"]
    assert (own["handed_over"], own["rmse"]) == (1, own["persistence_rmse"])


def test_a_lone_spike_does_not_make_the_levels_below_it_familiar(run, refused):
    table = made_up(600, 0)
    table[100, "mbps"] = 120
    table.write_csv("log.csv")
    table.with_columns(pl.col("mbps") + 40).tail(4).write_csv("later.csv")
    assert not run(f"logs fit log.csv --controls prb --targets mbps {QUICK}")["wild_values"]
    assert "unlike anything" in refused("logs whatif model later.csv")


def test_only_changes_within_runs_count_as_evidence(run, refused):
    cells = [
        made_up(200, cell).with_columns(
            pl.col("mbps") + level,
            cell=cell,
            power=power,
            tilt=pl.col("time") // 7 % 2 + (0 if cell else 10),
            mode=pl.Series(["a", "b"] * 100 if cell else ["c"] * 200),
        )
        for cell, (level, power) in enumerate([(30, 46), (0, 40), (15, 43)])
    ]
    pl.concat(cells).write_csv("log.csv")
    found = run(
        f"logs fit log.csv --run cell --controls prb power tilt mode --targets mbps {QUICK}"
    )
    own = found["validation"]["targets"]["mbps"]
    assert found["fixed_controls"] == ["power"] and own["rmse"] < 0.5 * own["persistence_rmse"]
    line = "logs whatif model log.csv --set"
    assert "power never changed within a run" in refused(f"{line} power=46")
    assert "mode never went between b and c" in refused(f"{line} mode=c")
    assert "tilt never went between 0 and 10" in refused(f"{line} tilt=10")
    found = run(f"{line} prb=40 power=43")["targets"]["mbps"]
    assert found["mean"] == pytest.approx([45] * 5, abs=2.5)


def test_what_nothing_forecasts_better_is_repeated(run, refused):
    rng, prb = np.random.default_rng(0), np.r_[[10] * 40, 40, 10, 40, [10] * 457]
    walk = rng.normal(size=500).cumsum()
    table = pl.DataFrame({"prb": prb, "walk": walk, "lifted": walk + prb}).with_row_index("time")
    table.write_csv("log.csv")
    found = run(f"logs fit log.csv --controls prb --targets walk lifted {QUICK}")
    for own in found["validation"]["targets"].values():
        assert (own["forecaster"], own["rmse"]) == ("persistence", own["persistence_rmse"])
    assert run("logs whatif model log.csv")["targets"]["walk"]["mean"] == [walk[-1]] * 5
    assert "lifted no better than by persistence" in refused(
        "logs whatif model log.csv --set prb=40"
    )


@pytest.mark.parametrize("has_own_intervals", [True, False])
def test_a_folds_coverage_is_by_intervals_that_it_did_not_set(has_own_intervals):
    rng, fold = np.random.default_rng(0), np.arange(2000) // 1000
    spread = np.where(fold, 10, 1)[:, None, None]
    error, tails = rng.normal(size=(2000, 5, 1)) * spread, rng.random((2000, 5, 1)) / spread**2
    is_covered = validation.covered_out_of_fold(fold, error, tails, np.array([has_own_intervals]))
    assert is_covered[fold == 0].mean() > 0.99 and is_covered[fold == 1].mean() < 0.2


def test_a_model_of_an_earlier_release_is_guarded_too(run, refused):
    shutil.copytree(STORED / "log-model", "old")
    table = pl.read_csv(STORED / "log.csv")
    table.with_columns(pl.col("rate") + 40).write_csv("busier.csv")
    assert "outside the 1 to 4" in refused("logs whatif old busier.csv")

    manifest = json.loads(Path("old/manifest.json").read_text())
    manifest["schema"]["run"] = ["prb"]
    Path("old/manifest.json").write_text(json.dumps(manifest))
    table.with_columns(prb=1 + pl.col("time") // 40).write_csv("runs.csv")
    assert "prb never changed within a run" in refused("logs whatif old runs.csv --set prb=1")

    manifest["schema"]["run"] = []
    manifest["validation"]["targets"]["rate"]["rmse"] = 100
    Path("old/manifest.json").write_text(json.dumps(manifest))
    own = run(f"logs score old {STORED}/log.csv")["targets"]["rate"]
    assert own["rmse"] == own["persistence_rmse"]
    assert "cannot tell" in refused(f"logs whatif old {STORED}/log.csv --set prb=1")

    manifest["schema"]["columns"][0]["high"] = 2**32 - 1
    Path("old/manifest.json").write_text(json.dumps(manifest))
    assert "invalid rate of 4294967295" in refused(f"logs whatif old {STORED}/log.csv")
