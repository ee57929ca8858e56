"""Controllers by name, folder or reference, and planners in a manifest."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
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
lazy from ranwm.learning.weights import load_weights, save_weights
lazy from ranwm.ran.specialists.base import Shape
lazy from ranwm.ran.specialists.families import new_model
lazy from ranwm.ran.world_model.model import GeneralModel, new_network

# The shipped names that need no stored folder.
BUILT_IN: dict[str, Callable[[], Controller]] = {
    "oracle": lambda: Oracle(baseline("queue")),
    "needs": lambda: baseline("needs"),
}

DEFAULT = "causal-any"
ANY_NETWORK = "any network"  # its kind, in a manifest


def load_controller(source: object) -> Controller:
    """From a shipped name, a stored folder, your own controller or model, or `module:object`."""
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
    with storage.opened(folder, "controller", _migrated) as manifest:
        kind, fixed = manifest["controller"], None
        seen = tuple(range(*span) for span in manifest["seeds"])
        if kind == ANY_NETWORK:
            model: WorldModel = GeneralModel(
                load_weights(folder, new_network(manifest["model"]["width"]))
            )
        else:
            fixed = stored_tuning(manifest)
            if kind == "fixed":
                return fixed
            model, seen = _specialist(folder, manifest, fixed), (*seen, *_tuning_seeds(fixed))
        experience = manifest["experience"] and Experience.from_dict(manifest["experience"])
        return Planner(model, Search(**manifest["search"]), fixed, seen, experience)


def _specialist(folder: Path, manifest: storage.Manifest, fixed: Fixed) -> WorldModel:
    scenario, described = fixed.tuned_on[0], manifest["model"]
    rule = Rule.named(fixed.rule, scenario)
    if manifest["controller"] == "own model":
        theirs = own.new_model(described["reference"], rule)
        return OwnModel(own.load_state(folder, theirs, described["tensors"]), scenario)
    model = load_weights(folder, new_model(Shape(**described), scenario, rule))
    model.scales.peak.copy_(model.scales.peak.new_tensor(manifest["peaks"]))
    return model


def _migrated(manifest: storage.Manifest) -> storage.Manifest:
    """A planner of 0.2.0 noted neither the peaks of its data nor the scenarios that it knows."""
    if manifest["controller"] != "fixed" and "experience" not in manifest:
        manifest = manifest | {"experience": Experience.of_commands(manifest).to_dict()}
    return {"peaks": 0.0} | manifest


def store_any_network(folder: Path, planner: Planner) -> storage.Manifest:
    """Writes the weights, and returns the rest for the manifest."""
    assert isinstance(planner.model, GeneralModel)
    save_weights(folder, network := planner.model.network)
    model = {"controller": ANY_NETWORK, "model": {"width": network.embed.out_features}}
    return model | describe_planner(planner.search, planner.seen_seeds, planner.experience)


def describe_planner(
    search: Search, seen_seeds: Iterable[range], experience: Experience | None
) -> storage.Manifest:
    return {
        "search": asdict(search),
        "seeds": sorted([span.start, span.stop] for span in seen_seeds),
        "experience": experience and experience.to_dict(),
    }
