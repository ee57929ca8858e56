"""Controllers by name or folder."""

import os
from dataclasses import replace
from pathlib import Path

from ransim_fast import Rule, Scenario
from ranwm import storage
from ranwm.planning.cem import Search
from ranwm.planning.fixed import Fixed
from ranwm.planning.oracle import Oracle
from ranwm.planning.planner import Planner
from ranwm.planning.protocol import Controller

PRETRAINED = Path(__file__).parent / "pretrained"
BASELINES = {"queue": "tuned", "lookahead": "lookahead"}  # the shipped tuning of each rule


def load_controller(source: str | os.PathLike[str] | Controller) -> Controller:
    """A shipped controller by name, or one that `tune`, `train` or `study` stored, by folder."""
    if not isinstance(source, str | os.PathLike):
        return source
    folder = storage.locate(source, "controller", PRETRAINED, ["oracle"])
    return load_shipped(folder.name) if folder.parent == PRETRAINED else _read(folder)


def load_shipped(name: str) -> Controller:
    return Oracle(baseline("queue")) if name == "oracle" else _read(PRETRAINED / name)


def baseline(rule: str) -> Fixed:
    """The rule with its shipped tuning, or with its default θ if there is none."""
    found = _read(PRETRAINED / BASELINES[rule]) if rule in BASELINES else Fixed(rule)
    assert isinstance(found, Fixed)
    return found


def with_budget(controller: Controller, samples: int | None, iterations: int | None) -> Controller:
    """A planner with another search budget. Other controllers come back unchanged."""
    if not isinstance(controller, Planner | Oracle):
        return controller
    given = {"samples": samples, "iterations": iterations}
    budget = {name: value for name, value in given.items() if value is not None}
    return replace(controller, search=replace(controller.search, **budget))  # type: ignore[arg-type]


def _read(folder: Path) -> Fixed | Planner:
    with storage.opened(folder, "controller") as manifest:
        scenarios = tuple(Scenario.from_dict(table) for table in manifest["scenarios"])
        seen = tuple(range(*span) for span in manifest["seeds"])
        rule = Rule.named(manifest["rule"], scenarios[0])
        theta = rule.checked([manifest["theta"][name] for name in rule.names])
        fixed = Fixed(rule.name, theta, scenarios, seen)
        if manifest["controller"] == "fixed":
            return fixed

        from ranwm.models.base import Shape
        from ranwm.models.families import new_model
        from ranwm.weights import load_weights

        model = load_weights(folder, new_model(Shape(**manifest["model"]), scenarios[0], rule))
        return Planner(model, Search(**manifest["search"]), fixed, seen)
