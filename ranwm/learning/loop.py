"""The training loop. It takes parameters and a loss, and knows nothing of networks."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ransim_fast import InputError
from ranwm.learning import muon
from ranwm.runtime import files, progress

CHECKPOINT_EVERY_S = 20.0
WARMUP_SHARE = 0.03
ADAMW: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.98,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}
MOMENTS = ("exp_avg", "exp_avg_sq")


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


@contextmanager
def on_cpu(module: nn.Module, device: torch.device) -> Iterator[None]:
    """Inside `on_device`, bring the module back for a while."""
    with on_device(module, torch.device("cpu")):
        yield
    module.to(device)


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
    with_muon: bool = False,
) -> None:
    """Minimise the sum of `loss_at(step)` with AdamW, resuming from `checkpoint` if it exists.

    As long as the loss depends only on the step, a resumed run ends on the same bits.
    A loss that renews its data every `stride` steps is resumed only at those.
    `with_muon` gives the matrices to Muon, which learns more from each step; only they then decay.
    """
    state = {name: parameter.detach() for name, parameter in parameters.items()}
    for name, parameter in parameters.items():
        state |= {f"{name}/{moment}": torch.zeros_like(parameter) for moment in MOMENTS}
        state[f"{name}/step"] = parameter.new_zeros(())
    matrices = {k: p for k, p in parameters.items() if with_muon and muon.is_for(p)}
    others = {name: parameter for name, parameter in parameters.items() if name not in matrices}
    done = _restore(checkpoint, state) if checkpoint.exists() else 0
    saved_s = time.monotonic()
    with progress.bar(label, steps) as advance:
        advance(done)
        for step in range(done, steps):
            rise = min(1, (step + 1) / math.ceil(WARMUP_SHARE * steps))
            for parameter in parameters.values():
                parameter.grad = None
            torch.stack(list(loss_at(step).values())).sum().backward(
                inputs=list(parameters.values())
            )
            if nn.utils.clip_grad_norm_(parameters.values(), 1.0, foreach=True).isfinite():
                rate = learning_rate * rise * (1 - step / steps)
                _adamw_step(others, state, rate, 0 if with_muon else decay)
                muon.step([(p, state[f"{k}/exp_avg"]) for k, p in matrices.items()], rate, decay)
            is_due = time.monotonic() > saved_s + CHECKPOINT_EVERY_S and (step + 1) % stride == 0
            if is_due or step + 1 == steps:
                _save(checkpoint, state, step + 1)
                saved_s = time.monotonic()
            advance(1)


@torch.no_grad()
def _adamw_step(
    parameters: Mapping[str, nn.Parameter], state: Mapping[str, Tensor], lr: float, decay: float
) -> None:
    """The AdamW class would import torch's compiler, which takes about a second."""
    grads = {name: p.grad for name, p in parameters.items() if p.grad is not None}
    weights, means, squares, counts = (
        [state[name + part] for name in grads] for part in ("", "/exp_avg", "/exp_avg_sq", "/step")
    )
    adamw(
        weights,
        list(grads.values()),
        means,
        squares,
        [],
        counts,
        fused=True,
        lr=lr,
        weight_decay=decay,
        **ADAMW,
    )


def _save(path: Path, state: dict[str, Tensor], done: int) -> None:
    with files.atomic(path) as file:
        file.write(save(state | {"done": torch.tensor(done)}))


def _restore(path: Path, state: Mapping[str, Tensor]) -> int:
    tensors = load(path.read_bytes())
    done = int(tensors.pop("done"))
    for name, tensor in tensors.items():
        state[name].copy_(tensor)
    return done
