"""Properties of the random augmentations."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.nn import StreamAugmenter, degrade_audio, degrade_frames, use_seed

seeds = st.integers(0, 2**32 - 1)


def make_batch():
    return 255 * torch.rand(3, 10, 8, 12), torch.rand(3, 30, 16)


@given(seeds, st.floats(0, 2), st.floats(0, 1))
def test_augmenter_returns_finite_non_negative_values_of_the_same_shape(seed, strength, hardship):
    with use_seed(seed):
        inputs = make_batch()
        outputs = StreamAugmenter(strength, hardship)(*inputs)
    for original, augmented in zip(inputs, outputs, strict=True):
        assert augmented.shape == original.shape
        assert augmented.isfinite().all()
        assert augmented.min() >= 0


def test_augmenter_does_not_modify_its_input():
    with use_seed(0):
        inputs = make_batch()
        expected = [tensor.clone() for tensor in inputs]
        StreamAugmenter(hardship=1)(*inputs)
    torch.testing.assert_close(inputs, expected, rtol=0, atol=0)


@given(seeds)
def test_degradation_with_probability_zero_only_normalises_the_power(seed):
    with use_seed(seed):
        frames, power = make_batch()
        assert torch.equal(degrade_frames(frames, 0), frames)
        expected = power / power.mean(dim=(1, 2), keepdim=True)
        torch.testing.assert_close(degrade_audio(power, 0), expected)
