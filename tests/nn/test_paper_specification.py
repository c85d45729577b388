"""The loss and the network follow Eshky et al. (2019)."""

import pytest
import torch

from sklearn_ultrasync.nn import ContrastiveLoss, PaperNetwork


def test_contrastive_loss_has_margin_one():
    distances = torch.tensor([0.5, 0.25, 2.0])
    labels = torch.tensor([1.0, 0.0, 0.0])
    assert float(ContrastiveLoss()(distances, labels)) == pytest.approx((0.25 + 0.5625) / 3)


def test_layer_shapes_match_table_1():
    network = PaperNetwork((5, 63, 138), (20, 13))
    assert [tuple(layer.weight.shape) for layer in network.ultrasound.layers] == [
        (23, 5, 5, 5),
        (64, 23, 5, 5),
        (128, 64, 5, 5),
        (64, 6656),
        (64, 64),
    ]
    assert [len(layer.weight) for layer in network.audio.layers] == [23, 64, 128, 64, 64]
