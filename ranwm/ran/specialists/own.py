"""A user's own world model that can be trained: making it, and storing its state."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
lazy import torch
lazy from safetensors import SafetensorError
lazy from safetensors.numpy import load, save

from ransim_fast import InputError, Rule
from ransim_fast.inputs.references import load_instance, require_members
from ranwm.runtime import files, storage

STATE = "state.safetensors"
TRAINABLE = ("encode", "forecast", "fit", "state_dict", "load_state_dict")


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
    state = dict(model.state_dict())
    tensors = [name for name, value in state.items() if hasattr(value, "detach")]
    arrays = {
        k: np.array(v.numpy(force=True) if k in tensors else v, order="C") for k, v in state.items()
    }
    for name, array in arrays.items():
        if array.dtype.kind not in "fiub":
            raise InputError(f"state_dict()['{name}'] must be an array of numbers, or a tensor")
    with files.atomic(folder / STATE) as file:
        file.write(save(arrays))
    return tensors


def load_state(folder: Path, model: Any, tensors: list[str]) -> Any:
    try:
        state: dict[str, Any] = load((folder / STATE).read_bytes())
    except SafetensorError:
        raise ValueError(f"{STATE} is cut short") from None
    if tensors:
        state |= {name: torch.tensor(state[name]) for name in tensors}
    try:
        model.load_state_dict(state)
    except Exception as error:
        raise storage.CodeChanged(f"the model no longer takes its state: {error!r}") from error
    return model
