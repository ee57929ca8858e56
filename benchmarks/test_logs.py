"""The log model beside gradient-boosted trees, on runs of the EXPLORA log that neither saw."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from ranwm.logs.data.log import cut
from ranwm.logs.data.reading import read_like
from ranwm.logs.data.schema import FORECAST_ROWS, HISTORY_ROWS
from ranwm.logs.fit import fit
from ranwm.logs.model.log_model import load_model
from ranwm.logs.score import score

TARGETS = ["embb_mbps", "embb_buffer_bytes"]
CONTROLS = [f"{own}_{what}" for what in ("prb", "scheduler") for own in ("embb", "mtc", "urllc")]
FOLDS = 5


def tree_errors(schema, training, held_out):
    """A default model for each target and row ahead, on all the history and all five controls."""

    def inputs_and_truth(path):
        log = read_like(path, schema)
        past, ahead = np.split(cut(log.values, log.starts()), [HISTORY_ROWS], axis=1)
        parts = (past, ahead[..., schema.places("control")])
        return np.hstack([part.reshape(len(part), -1) for part in parts]), ahead

    (x, y), (new_x, new_y) = inputs_and_truth(training), inputs_and_truth(held_out)
    trees = HistGradientBoostingRegressor(random_state=0)
    return {
        name: [
            trees.fit(x, y[:, t, k]).predict(new_x) - new_y[:, t, k] for t in range(FORECAST_ROWS)
        ]
        for k, name in enumerate(TARGETS)
    }


@pytest.mark.skipif(not os.environ.get("RANWM_PUBLIC_DATA"), reason="needs RANWM_PUBLIC_DATA")
def test_held_out_runs_beside_boosted_trees(hold_to, tmp_path):
    table = pl.read_csv(Path(os.environ["RANWM_PUBLIC_DATA"]) / "explora" / "kpis.csv")
    runs = table.select("traffic", "run").unique().sort("traffic", "run")["run"].to_list()
    training, held_out, rows = tmp_path / "training.csv", tmp_path / "held-out.csv", []
    for fold in range(FOLDS):
        is_held_out = pl.col("run").is_in(runs[fold::FOLDS])
        table.filter(~is_held_out).write_csv(training)
        table.filter(is_held_out).write_csv(held_out)
        out = tmp_path / str(fold)
        fit(training, "time", CONTROLS, TARGETS, out, ["run"], ["traffic", "embb_users"])
        ours, trees = (
            score(out, held_out),
            tree_errors(load_model(out)[0].schema, training, held_out),
        )
        for name, own in ours["targets"].items():
            theirs = {
                "trees_rmse": np.square(trees[name]).mean() ** 0.5,
                "trees_mae": np.abs(trees[name]).mean(),
            }
            kept = {key: value for key, value in own.items() if not key.endswith("by_row")}
            rows.append({"target": name, "windows": ours["windows"], **kept, **theirs})

    folds, share = pl.DataFrame(rows), pl.col("windows") / pl.col("windows").sum()
    pooled = folds.group_by("target", maintain_order=True).agg(
        (pl.col("^.*rmse$") ** 2 * share).sum().sqrt(),
        (pl.col("^.*mae|coverage90|handed_over$") * share).sum(),
    )
    with pl.Config(tbl_cols=20, tbl_width_chars=160, float_precision=3):
        print(folds.sort("target", maintain_order=True), pooled)
    for row in pooled.iter_rows(named=True):
        assert 0.85 <= row["coverage90"] <= 0.95
        hold_to(
            f"{row['target']} RMSE ÷ boosted trees'", row["rmse"] / row["trees_rmse"], at_most=1
        )
