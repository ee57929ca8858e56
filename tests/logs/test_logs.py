import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from ranwm.learning.holdout import folds_of
from ranwm.logs.data.log import cut
from ranwm.logs.data.reading import read_like
from ranwm.logs.fit import fit
from ranwm.logs.model import training, validation
from ranwm.logs.model.log_model import load_model

COLUMNS = "--time time --run run --controls prb rest mode --targets mbps backlog rsrp"


def made_up_log(runs, rows, seed):
    """Throughput is 0.1 for each PRB, and 1 more in fast mode. Few PRBs build a backlog."""
    rng, parts = np.random.default_rng(seed), []
    for run in range(runs):
        prb = rng.choice([10, 20, 30, 40], rows // 2).repeat(2)
        fast, backlog = rng.random(rows) < 0.5, np.zeros(rows)
        for t in range(1, rows):
            backlog[t] = (prb[t] == 10) * (backlog[t - 1] + rng.gamma(9, 100))
        start = datetime(2024, 1, 20 + run, 12)
        columns = {
            "run": f"run {run}",
            "time": [start + timedelta(seconds=0.25 * t) for t in range(rows)],
            "prb": prb,
            "rest": 50 - prb,
            "mode": np.where(fast, "fast", "slow"),
            "mbps": (0.1 * prb + fast + rng.normal(0, 0.1, rows)).round(4),
            "backlog": backlog.round(),
            "rsrp": rng.normal(-90, 2, rows).round(2),
        }
        parts.append(pl.DataFrame(columns))
    return pl.concat(parts)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    made_up_log(3, 800, 0).write_parquet(folder / "log.parquet")
    targets = ["mbps", "backlog", "rsrp"]
    fit(
        folder / "log.parquet",
        "time",
        ["prb", "rest", "mode"],
        targets,
        folder / "model",
        "run",
        members=2,
        steps=350,
    )
    return folder / "model"


@pytest.fixture
def unseen(run):
    (table := made_up_log(2, 400, 1)).write_csv("new.csv")
    return table


def test_unseen_runs_are_forecast_to_the_noise_with_intervals_that_hold(run, model, unseen):
    found = run(f"logs score {model} new.csv")
    assert found["windows"] == 2 * (400 - 8)
    mbps, backlog, rsrp = found["targets"].values()
    assert (
        mbps["rmse"] < 0.15
        and rsrp["rmse"] < 2.15
        and backlog["rmse"] < 0.4 * backlog["persistence_rmse"]
    )
    assert 0.85 < mbps["coverage90"] < 0.95 and 0.85 < rsrp["coverage90"] < 0.95
    values = unseen["mbps"].to_numpy().reshape(2, -1)
    moves = [values[:, 3 + k : 395 + k] - values[:, 3:395] for k in range(1, 6)]
    assert mbps["persistence_mae"] == pytest.approx(np.abs(moves).mean())
    assert json.loads((model / "manifest.json").read_text())["groups"] == [[0, 1], [2]]


def test_the_intervals_shown_are_those_that_are_scored(model, unseen):
    fitted = load_model(model)[0]
    log = read_like(Path("new.csv"), fitted.schema)
    windows = cut(log.values, log.starts()[:200])
    (mean, low, high), judged = fitted.forecast(windows), fitted.judge(windows)
    truth = windows[:, 4:, :3]
    assert mean - truth == pytest.approx(judged.error)
    assert (((low <= truth) & (truth <= high)) == judged.is_covered).mean() > 0.998


def test_whatif_recovers_the_effects_and_moves_tied_controls(run, model, unseen):
    for prb, mode, mbps in [(10, "slow", 1), (30, "Fast", 4), (40, "slow", 4)]:
        found = run(f"logs whatif {model} new.csv --set prb={prb} --set mode={mode}")
        own = found["targets"]["mbps"]
        assert own["mean"] == pytest.approx([mbps] * 5, abs=0.15)
        assert all(
            low < mbps < high < low + 0.8 for low, high in zip(own["low"], own["high"], strict=True)
        )
        assert found["set"] == ["prb", "mode"]
        assert (found["run"], found["controls"]["rest"]) == ("run 1", [50 - prb] * 5)
        assert found["targets"]["rsrp"]["mean"] == pytest.approx([-90] * 5, abs=0.7)
    found = run(f"logs whatif {model} new.csv --set prb=40,10,10,10,25 --report plot.html")
    assert found["targets"]["backlog"]["mean"][:4] == pytest.approx(
        [0, 900, 1800, 2700], rel=0.25, abs=100
    )
    assert found["controls"]["rest"] == [10, 40, 40, 40, 25] and Path("plot.html").exists()


def test_a_forecast_never_sees_later_controls(run, model, unseen):
    first, second = (
        run(f"logs whatif {model} new.csv --set prb=20,20,20,{later}")["targets"]["mbps"]["mean"]
        for later in ("10,10", "40,40")
    )
    assert first[:3] == second[:3] and first[3] < second[3]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("prb=41", "prb=41 is outside what the log covers: 10 to 40"),
        ("prb=nan", "outside what the log covers"),
        ("mode=turbo", "outside what the log covers: fast, slow"),
        ("prb=10 rest=10", "prb, rest always move together"),
        ("mbps=3", "unknown control 'mbps'"),
        ("prb=12,5", "decimals take a point"),
        ("prb", "write prb=VALUE"),
        ("prb=10 PRB=20", "given twice"),
    ],
)
def test_whatif_refuses_what_the_log_does_not_cover(refused, model, unseen, setting, cause):
    assert cause in refused(f"logs whatif {model} new.csv --set {setting}")


def test_windows_span_neither_gaps_nor_empty_cells(run, refused, model, unseen):
    row = pl.int_range(pl.len())
    holed = unseen.with_columns(pl.when(row != 200).then("mbps")).filter(row != 100, row != 797)
    holed.write_csv("holed.csv")
    found = run(f"logs score {model} holed.csv")
    assert (found["windows"], found["empty_cells"]) == (2 * 392 - 9 - 9 - 3, {"mbps": 1})
    assert "last 4 rows of run run 1 without a gap" in refused(f"logs whatif {model} holed.csv")
    unseen.gather_every(4).write_csv("slow.csv")
    assert "rows are 1 s apart, but the model learned rows 0.25" in refused(
        f"logs score {model} slow.csv"
    )


def test_a_messy_copy_scores_as_the_clean_file(run, refused, model, unseen):
    messy = pl.concat([unseen, unseen.head(3)]).sample(fraction=1, shuffle=True, seed=0)
    text = messy.rename(str.upper).write_csv(
        separator=";",
        decimal_comma=True,
        datetime_format="%d.%m.%Y %H:%M:%S%.3f",
        line_terminator="\r\n",
    )
    Path("messy.csv").write_bytes(f"\ufeffLab export\r\n\r\n{text};;;;;;;\r\n".encode())
    assert run(f"logs score {model} messy.csv") == run(f"logs score {model} new.csv")
    assert "choose one with --run" in refused(f"logs whatif {model} messy.csv")


def test_validation_leaves_whole_runs_out_and_shares_no_row():
    runs = np.repeat(np.arange(7), [50, 10, 40, 30, 20, 20, 10])
    folds = folds_of(runs, 5)
    assert all(len(set(folds[runs == run])) == 1 for run in range(7))
    assert sorted(np.bincount(folds)) == [30, 30, 30, 40, 50]
    starts = np.arange(100)
    kept = starts[validation.is_apart(starts, starts[folds_of(0 * starts, 5) == 2])]
    assert kept.tolist() == [*range(32), *range(68, 100)]


def test_fit_resumes_to_the_same_weights_and_names_its_faults(run, refused, unseen, monkeypatch):
    line = f"logs fit new.csv {COLUMNS} --steps 3 --members 1"
    whole = run(f"{line} --out whole")
    assert (whole["runs"], whole["validation"]["windows"]) == (2, 784)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(training, "fit_linear", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        run(f"{line} --out parts")
    run(f"{line} --out parts")
    assert len({Path(k, "weights.safetensors").read_bytes() for k in ("whole", "parts")}) == 1

    unseen.with_columns(pl.col("time").dt.time().cast(pl.String)).write_csv("cells.csv")
    assert "add their column to --run" in refused(
        line.replace("new", "cells").replace("--run run", "") + " --out x"
    )
    assert "'fast' is not a number" in refused(
        f"{line.replace('mode', '')} --targets mode --out x"
    ).replace("slow", "fast")
    assert "given twice" in refused(f"{line} --context prb --out x")
    assert "cannot train on device 'abacus'" in refused(f"{line} --device abacus --out x")
    unseen.head(8).write_csv("new.csv")
    assert "no 9 rows of one run without a gap" in refused(f"{line} --out x")
    assert not Path("x").exists()


def test_the_loss_runs_on_another_device(model, unseen):
    network = load_model(model)[0].ensemble.networks[0].to("meta")
    with torch.device("meta"):
        losses = network.loss(torch.zeros(2, 3, 9, 7), 1.0)
    assert {loss.device.type for loss in losses.values()} == {"meta"}


SCOPE_HEADER = (
    "Timestamp,IMSI,,slice_id,slice_prb,scheduling_policy,,dl_mcs,dl_buffer [bytes],"
    "tx_brate downlink [Mbps]\n"
)


def test_import_joins_users_files_and_leaves_stale_rows_out(run, refused):
    def rows(first_ms, count):
        return "".join(f"{first_ms + 250 * t},7,,1,{6 + t},2,,{t},10,0.5\n" for t in range(count))

    Path("raw/=bs1").mkdir(parents=True)
    Path("raw/=bs1/7_metrics.csv").write_text(
        SCOPE_HEADER + rows(16 * 10**11, 2) + rows(17 * 10**11, 3)
    )
    Path("raw/8_metrics.csv").write_text(SCOPE_HEADER)
    Path("raw/9_metrics.csv").write_text("Timestamp,dl_mcs\n1700000000000,9\n")
    Path("raw/bs1.csv").write_text("another,format\n")
    found = run("logs import raw --out table.csv")
    assert (found["stale_rows"], found["empty_files"]) == (
        {"=bs1/7_metrics.csv": 2},
        ["8_metrics.csv"],
    )
    assert "slice_id" in found["unread_files"].pop("9_metrics.csv") and not found["unread_files"]
    table = pl.read_csv("table.csv").select("run", "time_ms", "slice_prb", "dl_mbps", "dl_mcs")
    assert table.rows()[:2] == [
        ("'=bs1/7", 17 * 10**11, 6, 0.5, None),
        ("'=bs1/7", 17 * 10**11 + 250, 7, 0.5, 1),
    ]
    kept = run("logs import raw --out table.parquet --keep-stale")
    assert (kept["rows"], kept["runs"]) == (5, 2)
    assert "exists already" in refused("logs import raw --out table.csv")
    assert "no *_metrics.csv file" in refused("logs import absent --out other.csv")


def test_tractors_files_import_and_fit(run, public_data):
    from ranwm.logs.import_ import FIT

    found = run(f"logs import {public_data}/tractor --out table.csv")
    assert (found["runs"], found["runs_whose_controls_change"]) == (4, 0)
    assert found["stale_rows"] == {"multi4/1010123456002_metrics.csv": 5342}
    assert run(f"logs fit table.csv {FIT} --steps 2 --out model")["step_s"] == pytest.approx(0.25)
