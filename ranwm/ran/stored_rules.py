"""A rule in a manifest. A user's rule is stored as its name and box, never as code."""

from pathlib import Path
from typing import Any

from ransim_fast import InputError, Rule, Scenario
from ransim_fast.rules import UserRule, resolved
from ranwm.runtime import consent, storage
from ranwm.runtime.sources import digest_of_files


def describe_rule(rule: Rule) -> dict[str, Any]:
    if not isinstance(rule.name, UserRule):
        return {"rule": rule.name}
    try:
        is_found = resolved(str(rule.name)).function is rule.name.function  # type: ignore[attr-defined]
    except InputError:
        is_found = False
    if not is_found:
        raise InputError(f"to be stored, the rule {rule.name} must be at the top level of a module")
    consent.give(str(rule.name))
    source = Path(rule.name.function.__code__.co_filename)
    return {"rule": rule.name, "box": _box(rule), "rule_digest": digest_of_files([source])}


def stored_rule(manifest: dict[str, Any], scenario: Scenario) -> Rule:
    """Its rule, once the user has consented to all the code that the manifest names."""
    for reference in consent.named_by(manifest):
        consent.require(reference)
    rule = Rule.named(manifest["rule"], scenario)
    if manifest.get("box", _box(rule)) != _box(rule):
        raise storage.CodeChanged(f"the rule {rule.name} no longer has the box {manifest['box']}")
    return rule


def _box(rule: Rule) -> list[list[Any]]:
    return [[p.name, float(p.low), float(p.high)] for p in rule.parameters]
