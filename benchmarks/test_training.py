"""A whole step of training, from drawing the batch to the update, beside its matrix products."""

import tempfile
import time

import numpy as np
import polars as pl
import pytest
import torch
from timing import RANWM, peak_mb

from ranwm.adhoc.collect import collect as adhoc_collect
from ranwm.adhoc.train import train as adhoc_train
from ranwm.adhoc.training import fitting as adhoc_training
from ranwm.collect import collect
from ranwm.learning import loop
from ranwm.logs.fit import fit as logs_fit
from ranwm.logs.model import training as logs_training
from ranwm.ran.specialists import training
from ranwm.train import train

MOST_MEMBERS = 32
PRODUCTS = ("aten::mm", "aten::bmm", "aten::addmm", "aten::baddbmm")


class Measured(Exception):
    pass


def factors_in(work):
    """Of its products with weights. Tiny ones, as in attention, would flatter the ratio."""
    with torch.profiler.profile(record_shapes=True) as profile:
        work()
    factors = []
    for event in profile.events():
        if event.name in PRODUCTS and getattr(event.cpu_parent, "name", "") not in PRODUCTS:
            shapes = event.input_shapes[1:3] if "add" in event.name else event.input_shapes[:2]
            dtype = torch.bfloat16 if "BFloat16" in event.input_dtypes[1] else torch.float32
            if len(shapes[0]) < 3 or shapes[0][0] <= MOST_MEMBERS:
                factors.append([torch.randn(shape, dtype=dtype) for shape in shapes])
    return factors


def multiply(factors, precision):
    """In float32, `ieee` goes to MKL and `bf16` to oneDNN."""
    matmul = torch.backends.mkldnn.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, precision
    for left, right in factors:
        left @ right
    matmul.fp32_precision = before


def start(name, folder, sized):
    if name == "wm-cluster":
        adhoc_collect(sized(12, 2), folder / "data")
        adhoc_train(folder / "data", folder / "out", threads=1)
    elif name == "logs":
        rng = np.random.default_rng(0)
        prb, noise = rng.integers(6, 25, 10_000), rng.normal(size=10_000)
        log = pl.DataFrame({"prb": prb, "mbps": prb / 5 + noise}).with_row_index("time")
        log.write_csv(folder / "log.csv")
        logs_fit(folder / "log.csv", "time", ["prb"], ["mbps"], folder / "out", threads=1)
    else:
        collect(sized(40, 2), folder / "data", branches=16)
        train([folder / "data"], name, folder / "out", threads=1)


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("name", ["obs", "latent", "causal", "wm-cluster", "logs"])
def test_steps_beside_their_products(best_s, keep, sized, monkeypatch, tmp_path, name):
    steps = sized(10, 1)

    def measure(parameters, loss_at, _, *others, **options):
        """Stands in for the first `fit` of a verb, and ends the verb."""

        def fit(count):
            loop.fit(parameters, loss_at, count, *others, **options)

        own = factors_in(lambda: fit(1))
        plain = [(left.float(), right.float()) for left, right in own]
        training_s, plain_s, *own_s = best_s(
            lambda: fit(steps),
            lambda: multiply(plain * steps, "ieee"),
            lambda: multiply(own * steps, "ieee"),
            lambda: multiply(own * steps, "bf16"),
        )
        flops = sum(2 * left.numel() * right.shape[-1] for left, right in own)
        assert flops
        keep("ms a step", 1e3 * training_s / steps)
        keep("GFLOP/s", steps * flops / training_s / 1e9)
        keep("FLOP rate ÷ its products'", min(own_s) / training_s)
        keep("FLOP rate ÷ plain float32 products'", plain_s / training_s)
        raise Measured

    for module in (training, adhoc_training, logs_training):
        monkeypatch.setattr(module, "fit", measure)
    monkeypatch.setattr(loop, "_save", lambda *_: None)
    with pytest.raises(Measured):
        start(name, tmp_path, sized)


def test_500_episodes_beside_100(benchmark, keep, sized, tmp_path):
    def training_on(episodes):
        collect(episodes, data := tmp_path / str(episodes), branches=16)
        line = f"train --model causal --steps {sized(100, 1)} --threads 1 --data {data}"
        return lambda: peak_mb(RANWM, *line.split(), "--out", tempfile.mkdtemp(dir=tmp_path))

    many_mb = benchmark.pedantic(training_on(sized(500, 2)), rounds=3)
    keep("peak MB", many_mb)
    if benchmark.enabled:
        keep("memory ÷ that of 100", many_mb / training_on(100)(), at_most=1.25)
