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
