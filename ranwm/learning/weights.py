"""A module's weights on disk: safetensors, with the parameters in float16."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from ranwm.runtime import files

WEIGHTS = "weights.safetensors"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
REUSED_BLOCK_BYTES = 30 << 20


@cache
def _reuse_freed_memory() -> None:
    """Otherwise glibc maps fresh pages for each large tensor: up to 40% of a model's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, REUSED_BLOCK_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * REUSED_BLOCK_BYTES)


def seeded[Module: nn.Module](build: Callable[[], Module], seed: int = 0) -> Module:
    """Build with first weights from `seed`, leaving torch's global generator as it was."""
    _reuse_freed_memory()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def save_weights(folder: Path, module: nn.Module) -> None:
    halved = {name: tensor.detach().half() for name, tensor in module.named_parameters()}
    with files.atomic(folder / WEIGHTS) as file:
        file.write(save(module.state_dict() | halved))


def load_weights[Module: nn.Module](folder: Path, module: Module) -> Module:
    try:
        module.load_state_dict(load((folder / WEIGHTS).read_bytes()))
    except SafetensorError, RuntimeError:
        raise ValueError(f"{WEIGHTS} is cut short, or belongs to another model") from None
    return module.requires_grad_(False).eval()
