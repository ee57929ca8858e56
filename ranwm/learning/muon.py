"""Muon (Jordan et al., 2024): momentum whose matrices are made orthogonal before each step.

torch's own takes one matrix at a time and only bfloat16, which many CPUs are very slow at.
"""

import os
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
SMALLEST_SIDE = 24
ONEDNN_CAPS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")  # under one, it may emulate bfloat16
ADAM_RMS = 0.2  # updates are scaled to AdamW's usual size, so that one learning rate serves both


def quickest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies in it, which is over three times as fast."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = (
            device.type == "cpu"
            and torch.backends.mkldnn.is_available()
            and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
            and not any(map(os.environ.get, ONEDNN_CAPS))
        )
    return torch.bfloat16 if is_native else torch.float32


def is_for(parameter: Tensor) -> bool:
    """Biases and thin matrices are left to AdamW. An ensemble's matrices may be stacked."""
    return parameter.ndim >= 2 and min(parameter.shape[-2:]) >= SMALLEST_SIDE


@torch.no_grad()
def step(with_momenta: Iterable[tuple[Tensor, Tensor]], rate: float, decay: float) -> None:
    by_shape = defaultdict(list)
    for matrix, momentum in with_momenta:
        if matrix.grad is not None:
            nesterov = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            by_shape[matrix.shape].append((matrix, nesterov))
    for shape, alike in by_shape.items():
        matrices, directions = zip(*alike, strict=True)
        stacked = torch.stack(directions).to(quickest_precision(matrices[0].device))
        moves = _orthogonal(stacked.flatten(0, -3)).float().unflatten(0, stacked.shape[:-2])
        size = rate * ADAM_RMS * max(shape[-2:]) ** 0.5
        for matrix, move in zip(matrices, moves, strict=True):
            matrix.mul_(1 - rate * decay).sub_(move, alpha=size)


def _orthogonal(matrices: Tensor) -> Tensor:
    if matrices.shape[-2] > matrices.shape[-1]:
        return _orthogonal(matrices.mT.contiguous()).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
