"""Users' own rules, controllers and world models: checking them, and storing what names them."""

import copy
import hashlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ransim_fast import InputError, Rule, Scenario
from ransim_fast.inputs.references import is_reference, load_instance, load_object, require_members
from ransim_fast.rules import UserRule, resolved
from ranwm.ran.control.cem import Search
from ranwm.ran.control.planner import Planner
from ranwm.ran.control.protocol import Controller
from ranwm.runtime import consent, storage

STATE = "state.safetensors"
CONTROLLER = ("rule", "start", "act")
WORLD_MODEL = ("rule", "encode", "forecast")
TRAINABLE = ("encode", "forecast", "fit", "state_dict", "load_state_dict")


def as_controller(found: Any, name: str) -> Controller:
    """A controller as it is, or a world model under the planner."""
    if hasattr(found, "act") or not hasattr(found, "forecast"):
        require_members(found, CONTROLLER, f"{name} is neither a controller nor a world model")
        return found
    hint = " (train it first, and name the folder)" * hasattr(found, "fit")
    require_members(found, WORLD_MODEL, f"{name} is not a whole world model{hint}")
    return Planner(found, own_search(found))


def own_search(model: Any) -> Search:
    own = getattr(model, "search", None)
    return own if isinstance(own, Search) else Search()


def new_model(reference: str, rule: Rule) -> Any:
    """A model of its own for each use, even if the reference names an instance."""
    model = copy.deepcopy(load_instance(reference))
    require_members(model, TRAINABLE, f"{reference} is not a world model that can be trained")
    if getattr(model, "rule", rule.name) != rule.name:
        raise InputError(f"{reference} is for the {model.rule} rule, and the data {rule.name}")
    if not hasattr(type(model), "rule") or not isinstance(type(model).rule, property):
        model.rule = rule.name
    return model


def save_state(folder: Path, model: Any) -> list[str]:
    """Returns the names of the entries that were torch tensors."""
    from safetensors.numpy import save

    state = dict(model.state_dict())
    tensors = [name for name, value in state.items() if hasattr(value, "detach")]
    arrays = {
        k: np.array(v.numpy(force=True) if k in tensors else v, order="C") for k, v in state.items()
    }
    for name, array in arrays.items():
        if array.dtype.kind not in "fiub":
            raise InputError(f"state_dict()['{name}'] must be an array of numbers, or a tensor")
    with storage.atomic(folder / STATE) as file:
        file.write(save(arrays))
    return tensors


def load_state(folder: Path, model: Any, tensors: list[str]) -> Any:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        state: dict[str, Any] = load((folder / STATE).read_bytes())
    except SafetensorError:
        raise ValueError(f"{STATE} is cut short") from None
    if tensors:
        import torch

        state |= {name: torch.tensor(state[name]) for name in tensors}
    try:
        model.load_state_dict(state)
    except Exception as error:
        raise storage.CodeChanged(f"the model no longer takes its state: {error!r}") from error
    return model


def describe_rule(rule: Rule) -> dict[str, Any]:
    """For a manifest. A user's rule is stored as its name and box, never as code."""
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
    return {"rule": rule.name, "box": _box(rule), "rule_digest": _digest([source])}


def named_by(manifest: dict[str, Any]) -> list[str]:
    """The references to code in a stored controller or data set."""
    model = manifest.get("model")
    names = [manifest.get("rule"), model.get("reference") if isinstance(model, dict) else None]
    return [name for name in names if isinstance(name, str) and ":" in name]


def stored_rule(manifest: dict[str, Any], scenario: Scenario) -> Rule:
    """Its rule, once the user has consented to all the code that the manifest names."""
    for reference in named_by(manifest):
        consent.require(reference)
    rule = Rule.named(manifest["rule"], scenario)
    if manifest.get("box", _box(rule)) != _box(rule):
        raise storage.CodeChanged(f"the rule {rule.name} no longer has the box {manifest['box']}")
    return rule


def digest_of(source: object) -> str | None:
    """Of a folder's manifest and weights or a reference's file, so that a resumed job can tell."""
    if is_reference(source):
        found = load_object(str(source))
        module = sys.modules.get(getattr(found, "__module__", ""))
        return _digest([Path(getattr(module, "__file__", None) or "")])
    if isinstance(source, str | Path) and storage.is_finished(Path(source)):
        return _digest(
            [Path(source) / storage.MANIFEST, *sorted(Path(source).glob("*.safetensors"))]
        )
    return None


def _box(rule: Rule) -> list[list[Any]]:
    return [[p.name, float(p.low), float(p.high)] for p in rule.parameters]


def _digest(paths: list[Path]) -> str:
    return hashlib.sha256(b"".join(p.read_bytes() for p in paths if p.is_file())).hexdigest()[:16]
