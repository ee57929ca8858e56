"""The quickest way to multiply matrices that this CPU has.

torch gives float32 products to MKL, which leaves AVX-512 unused on AMD's CPUs. torch also carries
oneDNN, which uses it, but whose calls cost 15 µs each.
"""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

WORTH_ONEDNN = 4_000_000  # multiplications in one member's product


@cache
def is_mkl_held_back() -> bool:
    info = Path("/proc/cpuinfo")
    return (
        torch.backends.mkl.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and "AuthenticAMD" in (info.read_text() if info.exists() else platform.processor())
    )


def affine(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`rows @ weight + bias` for each member, in the precision of `rows`."""
    if rows.dtype != weight.dtype:
        return torch.baddbmm(bias.to(rows.dtype), rows, weight.to(rows.dtype))
    is_large = rows.shape[1] * weight.shape[1] * weight.shape[2] >= WORTH_ONEDNN
    if is_large and not torch.is_grad_enabled() and _is_for_onednn(rows):
        # Unlike `quick_float32`, this changes nothing for other threads. It has no gradient.
        members = zip(rows, weight.mT, bias[:, 0], strict=True)
        return torch.stack([F.linear(x.to_mkldnn(), w, b).to_dense() for x, w, b in members])
    return torch.baddbmm(bias, rows, weight)


def _is_for_onednn(rows: Tensor) -> bool:
    return rows.is_cpu and rows.dtype == torch.float32 and is_mkl_held_back()


@contextmanager
def quick_float32(is_wanted: bool) -> Iterator[None]:
    """For training: the whole process's float32 products may lose precision to gain speed.

    With AVX-512 they go to oneDNN, which keeps their precision unless the CPU has AMX.
    A precision that the user has chosen stays.
    """
    backends: Any = torch.backends
    quick = {backends.mkldnn.matmul: "bf16", backends.cuda.matmul: "tf32"}
    with ExitStack() as stack:
        for backend, precision in quick.items():
            if is_wanted and backend.fp32_precision == "none":
                stack.callback(setattr, backend, "fp32_precision", "none")
                backend.fp32_precision = precision
        yield
