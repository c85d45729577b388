"""Pickling, weight interpolation and seeding."""

import pickle

import numpy as np
import pytest
import torch

from sklearn_ultrasync import nn

ARGUMENTS = {
    nn.CompactNetwork: ((8, 8), 8, 2, 8),
    nn.GatedNetwork: ((8, 8), 8, 2, 8),
    nn.PaperNetwork: ((5, 40, 40), (8, 8)),
    nn.GestureNetwork: ((1, 8, 8), 2),
    nn.XuNetwork: ((1, 8, 8), 2),
    nn.TongueNetwork: (3, 2),
    nn.FacingNetwork: (1.5,),
    nn.PixelNetwork: (2,),
}


@pytest.mark.parametrize("network_class", ARGUMENTS)
def test_pickle_preserves_config_and_weights(network_class):
    network = network_class(*ARGUMENTS[network_class])
    restored = pickle.loads(pickle.dumps(network))
    assert restored.config == network.config
    np.testing.assert_equal(restored.get_weights(), network.get_weights())


@pytest.mark.parametrize(
    ("network_class", "expected"),
    [
        (nn.CompactNetwork, {"_compact._Context", "_layers.TimeBlock", "_layers.BrightestDepth"}),
        (nn.GatedNetwork, {"_gated._Context", "_layers.TimeBlock", "_layers.BrightestDepth"}),
        (nn.PaperNetwork, {"_paper._Stream"}),
    ],
)
def test_layer_classes_keep_the_paths_in_pickles_of_subclasses(network_class, expected):
    _, *layers = network_class(*ARGUMENTS[network_class]).modules()
    paths = {f"{type(layer).__module__}.{type(layer).__name__}" for layer in layers}
    own_paths = {path for path in paths if not path.startswith("torch.")}
    assert own_paths == {f"sklearn_ultrasync.nn.{path}" for path in expected}


def test_interpolate_weights_is_linear():
    network = torch.nn.Linear(3, 2)
    initial = torch.nn.Linear(3, 2)
    expected = 0.75 * network.weight + 0.25 * initial.weight
    nn.interpolate_weights(network, initial, 0.25)
    torch.testing.assert_close(network.weight, expected)


def test_use_seed_is_reproducible():
    with nn.use_seed(1):
        expected = torch.rand(3)
    with nn.use_seed(1):
        assert torch.equal(torch.rand(3), expected)


def test_use_seed_restores_the_global_state():
    expected = torch.get_rng_state()
    with nn.use_seed(1):
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), expected)
