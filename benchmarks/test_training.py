"""A whole step of training, from drawing the batch to the update, beside its matrix products."""

import numpy as np
import polars as pl
import pytest
import torch
from timing import fastest_s
from torch.utils._python_dispatch import TorchDispatchMode

from ranwm.adhoc.collect import collect as adhoc_collect
from ranwm.adhoc.model import fitting as adhoc_training
from ranwm.adhoc.train import train as adhoc_train
from ranwm.collect import collect
from ranwm.learning import loop
from ranwm.logs.fit import fit as logs_fit
from ranwm.logs.model import training as logs_training
from ranwm.ran.models import training
from ranwm.train import train

STEPS = 10
PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")


class Shapes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.factors = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__ in PRODUCTS:
            self.factors.append([factor.shape for factor in arguments[-2:]])
        return operation(*arguments, **options or {})


class Measured(Exception):
    pass


def measure(parameters, loss_at, steps, learning_rate, checkpoint, *others, **options):
    """Stands in for the first `fit` of a verb, and ends the verb."""

    def fit(count):
        loop.fit(parameters, loss_at, count, learning_rate, checkpoint, *others, **options)

    with Shapes() as shapes:
        fit(1)
    factors = [(torch.randn(left), torch.randn(right)) for left, right in shapes.factors]

    def multiply():
        for left, right in factors * STEPS:
            left @ right

    flops = sum(2 * left.numel() * right.shape[-1] for left, right in factors)
    raise Measured(STEPS * flops, *fastest_s(lambda: fit(STEPS), multiply, rounds=7))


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
    flops, training_s, products_s = measured.value.args
    print(
        f"{name}: {1e3 * training_s / STEPS:.1f} ms a step, {flops / training_s / 1e9:.0f} GFLOP/s"
    )
    name = f"{name}: FLOP rate of training ÷ its products'"
    hold_to(name, products_s / training_s, at_least=0.5, other_cpu=3)  # BLAS varies most
