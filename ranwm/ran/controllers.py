"""Controllers by name, folder or reference."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError, Scenario
from ransim_fast.errors import require_distinct
from ransim_fast.inputs.references import is_reference, load_instance
from ransim_fast.rules import resolved
from ranwm.ran import own_code
from ranwm.ran.control.cem import Search
from ranwm.ran.control.experience import Experience
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.control.oracle import Oracle
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.protocol import Controller
from ranwm.runtime import storage

PRETRAINED = Path(__file__).parents[1] / "pretrained"
BASELINES = {"queue": "tuned", "lookahead": "lookahead"}  # the shipped tuning of each rule


def load_controller(source: str | os.PathLike[str] | Controller) -> Controller:
    """A shipped name, a stored folder, or a controller or world model as `module:object`."""
    if is_reference(source):
        return own_code.as_controller(load_instance(str(source)), str(source))
    if not isinstance(source, str | os.PathLike):
        return own_code.as_controller(source, f"this {type(source).__name__}")
    folder = storage.locate(source, "controller", PRETRAINED, ["oracle"])
    return load_shipped(folder.name) if folder.parent == PRETRAINED else _read(folder)


def load_named(
    sources: Sequence[Any] | Mapping[str, Any], load: Callable[[Any], Any] = load_controller
) -> dict[str, Any]:
    """Names and folders stand for themselves; from Python, a dictionary names any objects."""
    if isinstance(sources, Mapping):
        named = dict(sources)
    else:
        listed = [sources] if isinstance(sources, str) else sources
        require_distinct("controller or policy", [str(source) for source in listed])
        named = {str(source): source for source in listed}
    if not named:
        raise InputError("name at least one controller or policy")
    return {name: load(source) for name, source in named.items()}


def load_shipped(name: str) -> Controller:
    return Oracle(baseline("queue")) if name == "oracle" else _read(PRETRAINED / name)


def baseline(rule: str) -> Fixed:
    """The rule with its shipped tuning, or with its default θ if there is none."""
    found = _read(PRETRAINED / BASELINES[rule]) if rule in BASELINES else Fixed(resolved(rule))
    assert isinstance(found, Fixed)
    return found


def search_of(controller: Controller) -> Search | None:
    return controller.search if isinstance(controller, Planner | Oracle) else None


def is_untuned(controller: Controller, scenarios: Sequence[Scenario]) -> bool:
    """False for a controller that does not say what it was made for."""
    return hasattr(controller, "was_tuned_for") and not all(
        controller.was_tuned_for(scenario) for scenario in scenarios
    )


def with_budget(controller: Controller, samples: int | None, iterations: int | None) -> Controller:
    """A planner with another search budget. Other controllers come back unchanged."""
    if not isinstance(controller, Planner | Oracle):
        return controller
    given = {"samples": samples, "iterations": iterations}
    budget: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    return replace(controller, search=replace(controller.search, **budget))


def _tuning_seeds(fixed: Fixed) -> tuple[range, ...]:
    """Those of the shipped tuning, if a planner falls back on it. Old manifests omit them."""
    shipped = baseline(fixed.rule)
    return shipped.seen_seeds if np.array_equal(shipped.theta, fixed.theta) else ()  # type: ignore[arg-type]


def _read(folder: Path) -> Fixed | Planner:
    with storage.opened(folder, "controller") as manifest:
        scenarios = tuple(Scenario.from_dict(table) for table in manifest["scenarios"])
        seen = tuple(range(*span) for span in manifest["seeds"])
        rule = own_code.stored_rule(manifest, scenarios[0])
        theta = rule.checked([manifest["theta"][name] for name in rule.names])
        fixed = Fixed(rule.name, theta, scenarios, seen)
        if manifest["controller"] == "fixed":
            return fixed
        search, experience = Search(**manifest["search"]), Experience.of_manifest(manifest)
        seen = (*seen, *_tuning_seeds(fixed))
        if manifest["controller"] == "own model":
            own = own_code.new_model(manifest["model"]["reference"], rule)
            own_code.load_state(folder, own, manifest["model"]["tensors"])
            return Planner(own, search, fixed, seen, experience)

        from ranwm.learning.weights import load_weights
        from ranwm.ran.models.base import Shape
        from ranwm.ran.models.families import new_model

        model = load_weights(folder, new_model(Shape(**manifest["model"]), scenarios[0], rule))
        if "peaks" in manifest:
            model.scales.peak.copy_(model.scales.peak.new_tensor(manifest["peaks"]))
        return Planner(model, search, fixed, seen, experience)
