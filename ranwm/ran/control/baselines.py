"""Stored tunings of a rule, and the shipped ones that planners fall back on."""

from pathlib import Path
from typing import Any

from ransim_fast import Scenario
from ransim_fast.rules import resolved
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.stored_rules import stored_rule
from ranwm.runtime import storage

PRETRAINED = Path(__file__).parents[2] / "pretrained"
BASELINES = {"queue": "tuned", "lookahead": "lookahead"}  # the shipped tuning of each rule


def baseline(rule: str) -> Fixed:
    """The rule with its shipped tuning, or with its default θ if there is none."""
    if rule not in BASELINES:
        return Fixed(resolved(rule))
    with storage.opened(PRETRAINED / BASELINES[rule], "controller") as manifest:
        return stored_tuning(manifest)


def stored_tuning(manifest: dict[str, Any]) -> Fixed:
    """Every stored controller has one: it is the whole controller, or a planner's baseline."""
    scenarios = tuple(Scenario.from_dict(table) for table in manifest["scenarios"])
    rule = stored_rule(manifest, scenarios[0])
    theta = rule.checked([manifest["theta"][name] for name in rule.names])
    return Fixed(rule.name, theta, scenarios, tuple(range(*span) for span in manifest["seeds"]))
