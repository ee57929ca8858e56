"""Learn how a log's KPIs answer to its controls."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ransim_fast import InputError
from ransim_fast.errors import whole_number
from ranwm.logs.reports import print_left_out, print_scores
from ranwm.runtime import locks
from ranwm.runtime.jobs import TrainingJob
lazy from ranwm.learning.loop import checked_device
lazy from ranwm.logs.data.reading import read_new
lazy from ranwm.logs.model.controls import changes_seen, logged_settings
lazy from ranwm.logs.model.log_model import KIND
lazy from ranwm.logs.model.training import LogTraining, Recipe


@locks.holding
def fit(
    file: Path,
    /,
    time: Sequence[str],
    controls: Sequence[str],
    targets: Sequence[str],
    out: Path,
    run: Sequence[str] = (),
    context: Sequence[str] = (),
    labels: Sequence[str] = (),
    gap_steps: float = 1.8,
    members: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    time_unit: str | None = None,
) -> dict[str, Any]:
    """Fit a model that forecasts 5 rows of a KPI table from 4, given those rows' controls.

    Args:
        file: A CSV or Parquet table.
        time: Its column of times: numbers or dates. Or two: the date, then the clock or hour.
        controls: Columns that were set: numbers or text.
        targets: Columns of numbers to forecast.
        out: A new or empty folder, or that of the same command interrupted.
        run: Columns that tell runs apart. If unset, the table is one run.
        context: Columns to read in the history, but neither to forecast nor to set.
        labels: Controls or context whose numbers are only names, as a scheduler's are.
        gap_steps: Rows further apart than this many usual steps have a gap between them.
        members: Of the ensemble. By the log's size if unset.
        steps: Of gradient descent for each network. By the log's size if unset.
        seed: Of the first weights and of the batches.
        threads: Every core if unset.
        device: Where to train: cpu, cuda, or any other that torch has.
        time_unit: Of times that are plain numbers: s, ms, us, ns, min, h or days.
    """
    if not time:
        raise InputError("--time needs the name of a column")
    time = time if isinstance(time, str) else time[0] if len(time) == 1 else tuple(time)
    job = TrainingJob("logs fit", locals(), "file")
    members = None if members is None else whole_number("members", members, 1, 64)
    if not 1 < gap_steps <= 1e9:
        raise InputError(f"gap_steps must be above 1, not {gap_steps}")
    run, targets, controls, context, labels = (
        [names] if isinstance(names, str) else names
        for names in (run, targets, controls, context, labels)
    )

    roles: Any = {"target": targets, "control": controls, "context": context}
    log = read_new(Path(file), time, run, roles, labels, gap_steps, time_unit)
    starts = log.window_starts(Path(file))

    training = LogTraining(log, starts, seed, checked_device(device))
    recipe = Recipe.of(len(starts), members, steps)
    digest = hashlib.sha256(log.values.tobytes() + starts.tobytes()).hexdigest()
    job.claim(physics_version=None, log_digest=digest, schema=msgspec.to_builtins(log.schema))
    model, validation = training.run(recipe, job.folder, job.threads)
    changes = changes_seen(log)
    result = {
        "rows": len(log.values),
        "runs": len(log.run_names),
        "windows": len(starts),
        "empty_cells": log.empty_cells(),
        "wild_values": log.wild_values(),
        "counters": [column.name for column in log.schema.columns if column.is_counter],
        "fixed_controls": [name for name, seen in changes.items() if not seen],
        "step_s": log.schema.step_s,
        "steps": recipe.steps,
        "validation": validation,
    }
    settings = logged_settings(log.schema, log.values)
    return job.finish(KIND, result, **model.save(job.folder), settings=settings, changes=changes)


def show(result: dict[str, Any]) -> None:
    held_out = "runs" if result["runs"] > 1 else "stretches of the one run"
    print(
        f"{result['rows']:,} rows, {result['step_s']:.3g} s apart, gave {result['windows']:,} "
        f"windows. The model is in {result['out']}"
    )
    print_scores(f"On held-out {held_out}", result["validation"])
    print_left_out(result)
    for name in result["counters"]:
        print(f"{name} is a cumulative counter, so the model learned its rise in each row.")
    for name in result["fixed_controls"]:
        print(f"{name} hardly or never changed within a run, so `whatif` will not change it.")
