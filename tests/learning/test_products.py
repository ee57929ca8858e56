import pytest
import torch
from torch.nn import functional as F

from ranwm.learning import muon, products
from ranwm.learning.layers import Attention
from ranwm.learning.weights import seeded


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("shared_rows", [False, True])
def test_onednn_gives_the_plain_product_and_loses_no_gradient(monkeypatch, shared_rows):
    monkeypatch.setattr(products, "is_mkl_held_back", lambda: True)
    rows, weight, bias = torch.randn(2, 300, 128), torch.randn(2, 128, 120), torch.randn(2, 1, 120)
    rows = rows[:1].expand(2, -1, -1) if shared_rows else rows
    products.affine(rows, weight.requires_grad_(), bias).sum().backward()
    torch.testing.assert_close(weight.grad[..., 0], rows.sum(1), atol=1e-3, rtol=1e-4)
    with torch.inference_mode():
        expected = rows @ weight + bias
        monkeypatch.delattr(torch, "baddbmm")
        torch.testing.assert_close(products.affine(rows, weight, bias), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("tokens", [2, 5, 20])
@pytest.mark.parametrize("is_training", [False, True])
def test_attention_equals_torchs(tokens, is_training):
    layer, x = seeded(lambda: Attention(2, 16)), torch.randn(2, 3, tokens, 16)
    heads = layer.query_key_value(x).unflatten(-1, (3, 4, 4)).transpose(2, 4).unbind(3)
    expected = layer.merge(F.scaled_dot_product_attention(*heads).transpose(2, 3).flatten(3))
    with torch.set_grad_enabled(is_training):
        torch.testing.assert_close(layer(x), expected)


def test_muon_moves_each_member_as_it_would_alone():
    gradients = torch.randn(2, 48, 24) * torch.tensor([1, 100])[:, None, None]
    stacked, *alone = (torch.ones_like(own) for own in (gradients, *gradients))
    for matrix, gradient in zip((stacked, *alone), (gradients, *gradients), strict=True):
        assert muon.is_for(matrix)
        matrix.grad = gradient
        muon.step([(matrix, torch.zeros_like(matrix))], 1, 0.1)
    torch.testing.assert_close(stacked, torch.stack(alone), atol=0.03, rtol=0)


@pytest.fixture
def backends():
    """Those whose precision may be set, put back afterwards."""
    yield (backends := [torch.backends.mkldnn.matmul, torch.backends.cuda.matmul])
    torch.set_float32_matmul_precision("highest")
    for backend in (torch.backends, *backends):
        backend.fp32_precision = "none"


@pytest.mark.parametrize(
    "setting",
    [
        "pass",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.mkldnn.matmul.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('high')",
        "torch.backends.cuda.matmul.allow_tf32 = True",
    ],
)
def test_quick_products_keep_the_precision_that_a_user_chose(setting, backends):
    exec(setting)
    chosen = [backend.fp32_precision for backend in backends]
    with products.quick_float32(True):
        assert (torch.ones(64, 64) @ torch.ones(64, 64) == 64).all()
        for backend, own, quick in zip(backends, chosen, ("bf16", "tf32"), strict=True):
            assert backend.fp32_precision == (quick if own == "none" else own)
    assert [backend.fp32_precision for backend in backends] == chosen


def test_training_runs_after_a_user_sets_a_precision(run, short, backends):
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    run(f"collect --episodes 2 {short} --out data")
    assert run("train --data data --model obs --steps 1 --width 16 --out model")["steps"] == 1
