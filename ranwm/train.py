"""Fit a world model to data sets, and store it as a controller."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ransim_fast import InputError
from ransim_fast.errors import unknown, whole_number
from ransim_fast.inputs.references import is_reference
from ranwm import cli
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.own import OwnModel
from ranwm.ran.control.planner import Planner
from ranwm.ran.controllers import describe_planner, load_controller
from ranwm.ran.specialists import own as own_models
from ranwm.ran.specialists.data.dataset import load_alike
from ranwm.ran.stored_rules import describe_rule
from ranwm.reporting.terminal import show_training as show
from ranwm.runtime import consent, locks, storage
from ranwm.runtime.jobs import TrainingJob
from ranwm.runtime.parallel.local import torch_threads
from ranwm.runtime.sources import digest_of
lazy from ranwm.learning.loop import checked_device
lazy from ranwm.ran.specialists.training import TRAININGS

WIDTH = 128


@locks.holding
def train(
    data: Sequence[Path],
    model: str,
    out: Path,
    steps: int | None = None,
    members: int | None = None,
    width: int = WIDTH,
    start_from: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    muon: bool = False,
) -> dict[str, Any]:
    """Train a world model, and store it with a CEM planner as a controller.

    Args:
        data: Folders that `collect` wrote.
        model: obs, latent, causal (on data with --branches), or your own as module:object.
        out: A new or empty folder, or that of the same command interrupted.
        steps: Of gradient descent. If unset, enough for a few passes over the data.
        members: Of the ensemble: 5 for obs and latent, and 1 for causal if unset.
        width: Of the layers.
        start_from: Go on from this controller's weights and shape, as a DAgger round does.
        seed: Of the first weights and of the batches.
        threads: Every core if unset.
        device: Where to train: cpu, cuda, or any other that torch has.
        muon: Train causal with Muon, in a quarter of the steps. It suits hundreds of episodes.
    """
    job = TrainingJob("train", locals())
    datasets = load_alike([data] if isinstance(data, str | Path) else data)
    if whole_number("width", width, 8, 1024) % 4:
        raise InputError(f"width must be a multiple of 4, not {width}")
    if muon and model != "causal":
        raise InputError(f"muon is for the causal model, not {model}")

    sources = [{key: d.manifest[key] for key in ("command", "digest")} for d in datasets]
    job.settings |= {"data": sources, "start_digest": digest_of(start_from)}
    described = describe_rule(datasets[0].rule) | {"theta": datasets[0].manifest["theta"]}
    seen = {*d.seen_seeds for d in datasets}
    known = [Experience.of_data(d.manifest["command"], d.scenarios) for d in datasets]

    if is_reference(model):
        if (steps, members, width, start_from, device) != (None, None, WIDTH, None, "cpu"):
            raise InputError(f"{model} trains itself, and takes only --data and --seed")
        own = own_models.new_model(model, datasets[0].rule)
        job.claim()
        consent.give(model)
        with torch_threads(job.threads):
            own.fit(datasets, seed)
        result: dict[str, Any] = {"steps": None, "loss_before": {}, "loss": {}}
        shape = {"reference": model, "tensors": own_models.save_state(job.folder, own)}
        kind, search, scenario = "own model", OwnModel(own).search, datasets[0].scenarios[0]
    else:
        if model not in TRAININGS:
            raise InputError(f"{unknown('model', model, TRAININGS)} (your own is module:object)")
        place, earlier = checked_device(device), start_from and load_controller(start_from)
        if isinstance(earlier, Planner):
            seen |= set(earlier.seen_seeds)
            known += [earlier.experience] if earlier.experience else []
        with torch_threads(job.threads):
            training = TRAININGS[model](datasets, seed, members, width, earlier or None, muon)
            job.claim()
            result = training.fit(steps or training.default_steps(), job.folder, place)
        shape = asdict(training.model.shape)
        described["peaks"] = training.model.scales.peak.tolist()
        kind, search, scenario = "planner", training.search(), training.model.scenario

    controller = {"controller": kind, **described, "model": shape}
    controller |= describe_planner(search, seen, Experience.joined(known))
    controller |= storage.describe([scenario])
    return job.finish("controller", result, **controller) | {"model": model}


if __name__ == "__main__":
    cli.run(train, show)
