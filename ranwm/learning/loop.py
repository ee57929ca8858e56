"""The training loop. It takes parameters and a loss, and knows nothing of networks."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from ransim_fast import InputError
from ranwm.runtime import progress, storage

CHECKPOINT_EVERY_S = 20.0
WARMUP_SHARE = 0.03


def checked_device(name: str) -> torch.device:
    try:
        (torch.ones(1, device=name) + 1).item()
    except Exception as error:  # torch raises another kind for each backend that it lacks
        raise InputError(
            f"cannot train on device '{name}': {str(error).splitlines()[0][:150]}"
        ) from None
    return torch.device(name)


@contextmanager
def on_device(module: nn.Module, device: torch.device) -> Iterator[None]:
    """Hold the module there, and make new tensors there. It ends on the CPU."""
    module.to(device)
    with nullcontext() if device.type == "cpu" else device:  # the context slows every call
        yield
    module.cpu()


@torch.no_grad()
def mean_losses(loss_at: Callable[[int], Mapping[str, Tensor]], batches: int) -> dict[str, float]:
    losses = [loss_at(index) for index in range(batches)]
    return {name: sum(float(each[name]) for each in losses) / batches for name in losses[0]}


def fit(
    parameters: Mapping[str, nn.Parameter],
    loss_at: Callable[[int], Mapping[str, Tensor]],
    steps: int,
    learning_rate: float,
    checkpoint: Path,
    label: str,
    stride: int = 1,
    decay: float = 0.02,
) -> None:
    """Minimise the sum of `loss_at(step)` with AdamW, resuming from `checkpoint` if it exists.

    As long as the loss depends only on the step, a resumed run ends on the same bits.
    A loss that renews its data every `stride` steps is resumed only at those.
    """
    optimiser = torch.optim.AdamW(
        parameters.values(), betas=(0.9, 0.98), weight_decay=decay, fused=True
    )
    done = _restore(checkpoint, parameters, optimiser) if checkpoint.exists() else 0
    saved_s = time.monotonic()
    with progress.bar(label, steps) as advance:
        advance(done)
        for step in range(done, steps):
            rise = min(1, (step + 1) / math.ceil(WARMUP_SHARE * steps))
            optimiser.param_groups[0]["lr"] = learning_rate * rise * (1 - step / steps)
            optimiser.zero_grad()
            torch.stack(list(loss_at(step).values())).sum().backward(
                inputs=list(parameters.values())
            )
            if nn.utils.clip_grad_norm_(parameters.values(), 1.0, foreach=True).isfinite():
                optimiser.step()
            is_due = time.monotonic() > saved_s + CHECKPOINT_EVERY_S and (step + 1) % stride == 0
            if is_due or step + 1 == steps:
                _save(checkpoint, parameters, optimiser, step + 1)
                saved_s = time.monotonic()
            advance(1)


def _save(
    path: Path, parameters: Mapping[str, nn.Parameter], optimiser: torch.optim.Optimizer, done: int
) -> None:
    tensors = {"done": torch.tensor(done)}
    for name, parameter in parameters.items():
        tensors[name] = parameter.detach()
        tensors |= {f"{name}/{key}": value for key, value in optimiser.state[parameter].items()}
    with storage.atomic(path) as file:
        file.write(save(tensors))


def _restore(
    path: Path, parameters: Mapping[str, nn.Parameter], optimiser: torch.optim.Optimizer
) -> int:
    tensors = load(path.read_bytes())
    done = int(tensors.pop("done"))
    for key, tensor in tensors.items():
        name, _, moment = key.partition("/")
        if moment:
            optimiser.state[parameters[name]][moment] = tensor.to(
                parameters[name].device, copy=True
            )
        else:
            parameters[name].data.copy_(tensor)
    return done
