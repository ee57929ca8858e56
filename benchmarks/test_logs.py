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


def tree_errors(schema, training, held_out, iterations):
    """A default model for each target and row ahead, on all the history and all five controls."""

    def inputs_and_truth(path):
        log = read_like(path, schema)
        past, ahead = np.split(cut(log.values, log.starts()), [HISTORY_ROWS], axis=1)
        parts = (past, ahead[..., schema.places("control")])
        return np.hstack([part.reshape(len(part), -1) for part in parts]), ahead

    (x, y), (new_x, new_y) = inputs_and_truth(training), inputs_and_truth(held_out)
    trees = HistGradientBoostingRegressor(max_iter=iterations, random_state=0)
    return {
        name: [
            trees.fit(x, y[:, t, k]).predict(new_x) - new_y[:, t, k] for t in range(FORECAST_ROWS)
        ]
        for k, name in enumerate(TARGETS)
    }


@pytest.mark.skipif(not os.environ.get("RANWM_PUBLIC_DATA"), reason="needs RANWM_PUBLIC_DATA")
def test_fitting_beside_boosted_trees(benchmark, keep, sized, tmp_path):
    """Each round fits one fold. Only our fit is timed."""
    table = pl.read_csv(Path(os.environ["RANWM_PUBLIC_DATA"]) / "explora" / "kpis.csv")
    runs = table.select("traffic", "run").unique().sort("traffic", "run")["run"].to_list()
    outs, rows = [], []

    def split():
        outs.append(out := tmp_path / str(len(outs)))
        is_held_out = pl.col("run").is_in(runs[(len(outs) - 1) % FOLDS :: FOLDS])
        table.filter(~is_held_out).write_csv(training := out.with_suffix(".training.csv"))
        table.filter(is_held_out).write_csv(out.with_suffix(".held-out.csv"))
        roles = ["run"], ["traffic", "embb_users"]
        return (training, "time", CONTROLS, TARGETS, out, *roles), {"steps": sized(None, 5)}

    benchmark.pedantic(fit, setup=split, rounds=FOLDS)
    for out in outs[:FOLDS]:
        training, held_out = out.with_suffix(".training.csv"), out.with_suffix(".held-out.csv")
        ours = score(out, held_out)
        trees = tree_errors(load_model(out)[0].schema, training, held_out, sized(100, 2))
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
        name = row["target"]
        keep(f"{name}: RMSE ÷ boosted trees'", row["rmse"] / row["trees_rmse"], at_most=1.1)
        keep(f"{name}: |coverage − 0.9|", abs(row["coverage90"] - 0.9), at_most=0.05)
