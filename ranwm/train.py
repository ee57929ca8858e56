"""Fit a world model to data sets, and store it as a controller."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ransim_fast import PHYSICS_VERSION, InputError
from ransim_fast.errors import unknown, whole_number
from ransim_fast.inputs.references import is_reference
from ransim_fast.threads import thread_count
from ranwm import cli
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.own import own_search
from ranwm.ran.control.planner import Planner
from ranwm.ran.controllers import load_controller
from ranwm.ran.data.dataset import Dataset, load_dataset
from ranwm.ran.models import own as own_models
from ranwm.ran.scenarios import require_alike
from ranwm.ran.stored_rules import describe_rule
from ranwm.reporting.terminal import print_table
from ranwm.runtime import consent, progress, storage
from ranwm.runtime.sources import digest_of
from ranwm.runtime.threads import torch_threads

WIDTH = 128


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
    """
    options = storage.deciding(locals())
    out, threads = Path(out), thread_count(threads)
    datasets = _load_alike([data] if isinstance(data, str | Path) else data)
    whole_number("seed", seed, 0, 2**32 - 1)
    if whole_number("width", width, 8, 1024) % 4:
        raise InputError(f"width must be a multiple of 4, not {width}")

    job = {
        "command": storage.command_line("train", **options),
        "data": [{key: d.manifest[key] for key in ("command", "digest")} for d in datasets],
        "start_digest": digest_of(start_from),
    }
    described = describe_rule(datasets[0].rule) | {"theta": datasets[0].manifest["theta"]}
    seen = {span for d in datasets for span in d.seen_seeds}
    known = [Experience.of_data(d.manifest["command"], d.scenarios) for d in datasets]

    if is_reference(model):
        if (steps, members, width, start_from, device) != (None, None, WIDTH, None, "cpu"):
            raise InputError(f"{model} trains itself, and takes only --data and --seed")
        own = own_models.new_model(model, datasets[0].rule)
        storage.claim(out, job)
        consent.give(model)
        with torch_threads(threads):
            own.fit(datasets, seed)
        result: dict[str, Any] = {"steps": None, "loss_before": {}, "loss": {}}
        shape = {"reference": model, "tensors": own_models.save_state(out, own)}
        kind, search, scenario = "own model", own_search(own), datasets[0].scenarios[0]
    else:
        from ranwm.learning.loop import checked_device, on_device
        from ranwm.learning.weights import save_weights
        from ranwm.ran.models.training import COURSES

        if model not in COURSES:
            raise InputError(f"{unknown('model', model, COURSES)} (your own is module:object)")
        place, earlier = checked_device(device), start_from and load_controller(start_from)
        if isinstance(earlier, Planner):
            seen |= set(earlier.seen_seeds)
            known += [earlier.experience] if earlier.experience else []
        with torch_threads(threads):
            course = COURSES[model](datasets, seed, members, width, earlier or None)
            steps = course.default_steps() if steps is None else steps
            result = {"steps": whole_number("steps", steps, 1, 10**8)}
            storage.claim(out, job)
            for shard in (shard for dataset in datasets for shard in dataset.shards):
                course.model.scales.note_peaks(shard.scenario.layout, shard["observations"])
            with on_device(course.model, place):
                result["loss_before"] = course.validation_loss()
                course.run(steps, out)
                result["loss"] = course.validation_loss()
        save_weights(out, course.model)
        shape = asdict(course.model.shape)
        described["peaks"] = course.model.scales.peak.tolist()
        kind, search, scenario = "planner", course.search(), course.model.scenario

    controller = {
        "controller": kind,
        **described,
        "model": shape,
        "search": asdict(search),
        "experience": Experience.joined(known).to_dict(),
        "seeds": sorted([span.start, span.stop] for span in seen),
    }
    storage.finish(out, "controller", controller | result | job | storage.describe([scenario]))
    return result | {"model": model, "out": str(out)}


def _load_alike(folders: Sequence[Path | str]) -> list[Dataset]:
    if not folders:
        raise InputError("name at least one data set")
    datasets = [load_dataset(folder) for folder in folders]
    first = datasets[0]
    for dataset in datasets:
        require_alike(first.scenarios[0], dataset.scenarios[0], f"data set {first.folder}")
        if dataset.rule != first.rule:
            raise InputError(
                f"{first.folder} was collected under the {first.rule.name} rule, "
                f"but {dataset.folder} under {dataset.rule.name}"
            )
        if dataset.manifest["physics_version"] != PHYSICS_VERSION:
            progress.note(f"{dataset.folder} comes from another version of the simulator's physics")
    return datasets


def show(result: dict[str, Any]) -> None:
    if not result["loss"]:
        print(f"{result['model']} is stored in {result['out']}")
        return
    print_table(
        f"{result['model']}: {result['steps']} steps, stored in {result['out']}",
        ("held-out loss", "before", "after"),
        [(k, f"{result['loss_before'][k]:.4f}", f"{v:.4f}") for k, v in result["loss"].items()],
    )


if __name__ == "__main__":
    cli.run(train, show)
