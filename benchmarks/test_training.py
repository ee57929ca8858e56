"""A whole step of training, from drawing the batch to the update, beside its matrix products."""

import time

import numpy as np
import polars as pl
import pytest
import torch
from timing import RANWM, fastest_s, peak_mb
from torch.utils._python_dispatch import TorchDispatchMode

from ranwm.adhoc.collect import collect as adhoc_collect
from ranwm.adhoc.model import fitting as adhoc_training
from ranwm.adhoc.train import train as adhoc_train
from ranwm.collect import collect
from ranwm.learning import loop
from ranwm.learning.products import quick_float32
from ranwm.logs.fit import fit as logs_fit
from ranwm.logs.model import training as logs_training
from ranwm.ran.specialists import training
from ranwm.train import train

STEPS, ROUNDS = 10, 5
MOST_MEMBERS = 32
PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")


class Shapes(TorchDispatchMode):
    """Of the products with weights. Tiny ones, as in attention, would flatter the ratio."""

    def __init__(self):
        super().__init__()
        self.factors = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__ in PRODUCTS:
            left, right = arguments[-2:]
            if left.ndim < 3 or len(left) <= MOST_MEMBERS:
                self.factors.append((left.shape, right.shape, left.dtype))
        return operation(*arguments, **options or {})


class Measured(Exception):
    pass


def measure(parameters, loss_at, steps, *others, **options):
    """Stands in for the first `fit` of a verb, and ends the verb."""

    def fit(count):
        loop.fit(parameters, loss_at, count, *others, **options)

    with Shapes() as shapes:
        fit(1)
    plain = [(torch.randn(left), torch.randn(right)) for left, right, _ in shapes.factors]
    own = [
        (left.to(dtype), right.to(dtype))
        for (left, right), (*_, dtype) in zip(plain, shapes.factors, strict=True)
    ]

    def multiply(factors, precision):
        with quick_float32(False):
            torch.set_float32_matmul_precision(precision)
            for left, right in factors * STEPS:
                left @ right

    training_s, plain_s, *own_s = fastest_s(
        lambda: fit(STEPS),
        lambda: multiply(plain, "highest"),
        lambda: multiply(own, "highest"),
        lambda: multiply(own, "medium"),  # by oneDNN, where float32 would go to MKL
        rounds=ROUNDS,
        clock=time.process_time,
    )
    flops = sum(2 * left.numel() * right.shape[-1] for left, right in plain)
    raise Measured(STEPS * flops, training_s, min(own_s), plain_s)


def start(name, folder):
    if name == "G-RSSM":
        adhoc_collect(12, folder / "data")
        adhoc_train(folder / "data", folder / "out", threads=1)
    elif name == "logs":
        rng = np.random.default_rng(0)
        prb, noise = rng.integers(6, 25, 10_000), rng.normal(size=10_000)
        log = pl.DataFrame({"prb": prb, "mbps": prb / 5 + noise}).with_row_index("time")
        log.write_csv(folder / "log.csv")
        logs_fit(folder / "log.csv", "time", ["prb"], ["mbps"], folder / "out", threads=1)
    else:
        collect(40, folder / "data", branches=16)
        train([folder / "data"], name, folder / "out", threads=1)


@pytest.mark.parametrize("name", ["obs", "latent", "causal", "G-RSSM", "logs"])
def test_flop_rate_beside_plain_products(hold_to, monkeypatch, tmp_path, name):
    for module in (training, adhoc_training, logs_training):
        monkeypatch.setattr(module, "fit", measure)
    monkeypatch.setattr(loop, "_save", lambda *_: None)
    with pytest.raises(Measured) as measured:
        start(name, tmp_path)
    flops, training_s, products_s, plain_s = measured.value.args
    print(
        f"{name}: {1e3 * training_s / STEPS:.1f} ms a step, {flops / training_s / 1e9:.0f} GFLOP/s"
    )
    # Matrix units differ far more from one CPU to the next than anything else does.
    own = f"{name}: FLOP rate of training ÷ its products'"
    hold_to(own, products_s / training_s, at_least=0.5, other_cpu=8)
    if name in training.TRAININGS:  # if these lost bfloat16, the first ratio would only improve
        plain = f"{name}: FLOP rate of training ÷ plain float32 products'"
        hold_to(plain, plain_s / training_s, at_least=0.5, other_cpu=8)


def test_memory_with_five_times_the_data(hold_to, tmp_path):
    peaks_mb = []
    for episodes in (100, 500):
        collect(episodes, data := tmp_path / f"data-{episodes}", branches=16)
        line = f"train --model causal --steps 100 --threads 1 --data {data} --out {data}-model"
        peaks_mb.append(peak_mb(RANWM, *line.split()))
    few_mb, many_mb = peaks_mb
    print(f"train: {few_mb:.0f} and {many_mb:.0f} MB")
    hold_to("train: memory for 500 episodes ÷ 100", many_mb / few_mb, at_most=1.1, other_cpu=1.25)
