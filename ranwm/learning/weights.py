"""A module's weights on disk: safetensors, with the parameters in float16."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from ranwm.runtime import storage

WEIGHTS = "weights.safetensors"
Module = TypeVar("Module", bound=nn.Module)

# Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages.
# That takes up to 40% off the time of any model.
torch.empty(30 << 20, dtype=torch.uint8, device="cpu")


def seeded(build: Callable[[], Module], seed: int = 0) -> Module:
    """Build with first weights from `seed`, leaving torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def save_weights(folder: Path, module: nn.Module) -> None:
    halved = {name: tensor.detach().half() for name, tensor in module.named_parameters()}
    with storage.atomic(folder / WEIGHTS) as file:
        file.write(save(module.state_dict() | halved))


def load_weights(folder: Path, module: Module) -> Module:
    try:
        module.load_state_dict(load((folder / WEIGHTS).read_bytes()))
    except (SafetensorError, RuntimeError):
        raise ValueError(f"{WEIGHTS} is cut short, or belongs to another model") from None
    return module.requires_grad_(False).eval()
