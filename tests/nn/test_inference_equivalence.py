"""The optimised inference code computes what its plain definition does."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_ultrasync.nn import CompactNetwork, GatedNetwork, mean_pool


@pytest.mark.parametrize("network_class", [CompactNetwork, GatedNetwork])
@given(st.integers(2, 40), st.integers(1, 4))
def test_single_recording_matches_its_row_in_a_batch(network_class, frame_count, ratio):
    network = network_class((8, 8), 10, ratio, width=8).eval()
    frames = torch.rand(2, frame_count, 8, 8)
    power = torch.rand(2, ratio * frame_count - 1, 10)
    ultrasound, audio = network(frames, power)
    tolerance = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(network.embed_ultrasound(frames[0]), ultrasound[0], **tolerance)
    torch.testing.assert_close(network.embed_audio(power[0]), audio[0], **tolerance)


@pytest.mark.parametrize("network_class", [CompactNetwork, GatedNetwork])
@given(st.integers(1, 300), st.sampled_from([(24, 32), (13, 22)]), st.integers(0, 4))
@settings(max_examples=10)
def test_embedding_methods_match_forward(network_class, frame_count, shape, depth):
    torch.manual_seed(0)
    network = network_class(shape, 10, 2, width=8, depth=depth)
    frames = 255 * torch.rand(2, frame_count, *shape)
    power = torch.rand(2, 2 * frame_count + 1, 10)
    network(frames, power)  # updates the running statistics of batch normalisation
    ultrasound, audio = network.eval()(frames[:1], power[:1])
    assert ultrasound.shape[1] == frame_count
    assert audio.shape[1] == frame_count + 1
    assert ultrasound.norm(dim=2).max() < 1.001
    assert audio.norm(dim=2).max() < 1.001
    assert torch.allclose(network.embed_ultrasound(frames[0]), ultrasound[0], atol=1e-4)
    assert torch.allclose(network.embed_audio(power[0]), audio[0], atol=1e-4)


def average_areas(frames, row_count, column_count):
    """Upsample each axis to a multiple of the output size, and average equal blocks."""
    frame_count, scanlines, samples = frames.shape
    upsampled = frames.repeat(row_count, axis=1)
    rows = upsampled.reshape(frame_count, row_count, scanlines, samples).mean(axis=2)
    upsampled = rows.repeat(column_count, axis=2)
    return upsampled.reshape(frame_count, row_count, column_count, samples).mean(axis=3)


@given(st.integers(8, 40), st.integers(8, 70), st.integers(4, 24))
def test_mean_pool_averages_equal_areas(scanlines, samples, column_count):
    frames = np.random.default_rng(0).integers(256, size=(3, scanlines, samples), dtype=np.uint8)
    expected = average_areas(frames, 5, column_count)
    np.testing.assert_allclose(mean_pool(frames, (5, column_count)), expected, rtol=1e-4)


@given(st.integers(8, 70), st.integers(8, 300), st.integers(4, 30), st.integers(4, 40))
def test_mean_pool_selects_frames_by_index(scanlines, samples, row_count, column_count):
    frames = np.random.default_rng(0).integers(256, size=(3, scanlines, samples), dtype=np.uint8)
    indices = np.array([2, 0])
    expected = average_areas(frames[indices], row_count, column_count)
    assert np.allclose(mean_pool(frames, (row_count, column_count), indices), expected, atol=1e-3)
