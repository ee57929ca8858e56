"""A model's weights on disk: safetensors, with the parameters in float16."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from ransim_fast import Rule, Scenario
from ranwm import storage
from ranwm.models.base import Shape
from ranwm.models.causal import CausalModel
from ranwm.models.obs import ObsModel

WEIGHTS = "weights.safetensors"
Model = ObsModel | CausalModel
FAMILIES: dict[str, type[Model]] = {"obs": ObsModel, "causal": CausalModel}


def new_model(shape: Shape, scenario: Scenario, rule: Rule, seed: int = 0) -> Model:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return FAMILIES[shape.family](shape, scenario, rule)


def save_model(folder: Path, model: Model) -> None:
    halved = {name: tensor.detach().half() for name, tensor in model.named_parameters()}
    with storage.atomic(folder / WEIGHTS) as file:
        file.write(save(halved | dict(model.named_buffers())))


def load_model(folder: Path, shape: dict[str, Any], scenario: Scenario, rule: Rule) -> Model:
    model = new_model(Shape(**shape), scenario, rule)
    try:
        model.load_state_dict(load((folder / WEIGHTS).read_bytes()))
    except (SafetensorError, RuntimeError):
        raise ValueError(f"{WEIGHTS} is cut short, or belongs to another model") from None
    return model.requires_grad_(False).eval()
