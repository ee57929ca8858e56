"""Controllers by name, folder or reference."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import Rule
from ransim_fast.inputs.references import is_reference, load_instance
from ranwm.ran.control.baselines import PRETRAINED, baseline, stored_tuning
from ranwm.ran.control.cem import Search
from ranwm.ran.control.controller import Controller
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.oracle import Oracle
from ranwm.ran.control.own import OwnModel, adapted
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.world_model import WorldModel
from ranwm.ran.specialists import own
from ranwm.runtime import sources, storage
from ranwm.runtime.sources import load_named
lazy from ranwm.learning.weights import load_weights
lazy from ranwm.ran.specialists.base import Shape
lazy from ranwm.ran.specialists.families import new_model
lazy from ranwm.ran.world_model.stored import restore

# The shipped names that need no stored folder.
BUILT_IN: dict[str, Callable[[], Controller]] = {
    "oracle": lambda: Oracle(baseline("queue")),
    "needs": lambda: baseline("needs"),
}

DEFAULT = "causal-any"


def load_controller(source: object) -> Controller:
    """A shipped name, a stored folder, or a controller or model, itself or as `module:object`."""
    if is_reference(source):
        return _as_controller(load_instance(str(source)), str(source))
    if not isinstance(source, str | os.PathLike):
        return _as_controller(source, f"this {type(source).__name__}")
    folder = sources.locate(source, "controller", PRETRAINED, list(BUILT_IN))
    return load_shipped(folder.name) if folder.parent == PRETRAINED else _read(folder)


def load_controllers(
    sources: Sequence[Any] | Mapping[str, Any],
    samples: int | None = None,
    iterations: int | None = None,
) -> dict[str, Controller]:
    """By name, and with another size of search if one is given."""
    return load_named(sources, lambda one: load_controller(one).with_budget(samples, iterations))


def load_shipped(name: str) -> Controller:
    return BUILT_IN[name]() if name in BUILT_IN else _read(PRETRAINED / name)


def _as_controller(found: object, name: str) -> Controller:
    """A world model is put under the planner."""
    if isinstance(found, Controller):
        return found
    if isinstance(found, WorldModel):
        return Planner(found)
    own = adapted(found, name)
    return Planner(own, own.search) if isinstance(own, OwnModel) else own


def _tuning_seeds(fixed: Fixed) -> tuple[range, ...]:
    """Those of the shipped tuning, if a planner falls back on it. Old manifests omit them."""
    shipped = baseline(fixed.rule)
    return shipped.seen_seeds if np.array_equal(shipped.theta, fixed.theta) else ()  # type: ignore[arg-type]


def _read(folder: Path) -> Fixed | Planner:
    with storage.opened(folder, "controller") as manifest:
        if manifest["controller"] == "any network":
            return restore(folder, manifest)
        fixed = stored_tuning(manifest)
        if manifest["controller"] == "fixed":
            return fixed
        search, experience = Search(**manifest["search"]), Experience.of_manifest(manifest)
        seen, scenario = (*fixed.seen_seeds, *_tuning_seeds(fixed)), fixed.tuned_on[0]
        rule = Rule.named(fixed.rule, scenario)
        if manifest["controller"] == "own model":
            theirs = own.new_model(manifest["model"]["reference"], rule)
            own.load_state(folder, theirs, manifest["model"]["tensors"])
            return Planner(OwnModel(theirs, scenario), search, fixed, seen, experience)

        model = load_weights(folder, new_model(Shape(**manifest["model"]), scenario, rule))
        if "peaks" in manifest:
            model.scales.peak.copy_(model.scales.peak.new_tensor(manifest["peaks"]))
        return Planner(model, search, fixed, seen, experience)
