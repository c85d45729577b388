"""The inference paths, with batch normalisation folded in, equal the unfolded layers."""

import pytest
import torch

from sklearn_ultrasync.nn import CompactNetwork, GatedNetwork, use_seed


@pytest.mark.parametrize("network_class", [CompactNetwork, GatedNetwork])
@pytest.mark.parametrize("frame_count", [1, 17, 300])
def test_folded_inference_equals_unfolded_layers(network_class, frame_count):
    with use_seed(frame_count):
        network = network_class((24, 32), n_mels=20, ratio=2, width=16).eval()
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                for tensor in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
                    torch.nn.init.uniform_(tensor, 0.2, 1.5)
        frames = 255 * torch.rand(frame_count, 24, 32)
        power = torch.rand(2 * frame_count, 20)
    # With gradients enabled, the layers run unfolded.
    expected_ultrasound, expected_audio = network(frames[None], power[None])
    torch.testing.assert_close(network.embed_ultrasound(frames), expected_ultrasound[0])
    torch.testing.assert_close(network.embed_audio(power), expected_audio[0])
