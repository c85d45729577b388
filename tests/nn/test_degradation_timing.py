import torch
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.nn import degrade_audio, degrade_frames, use_seed


@given(st.integers(0, 99))
def test_degradation_preserves_onset_times(seed):
    frames = torch.ones(6, 41, 8, 8)
    frames[:, 20:] = 200
    mel_power = torch.full((6, 80, 10), 1e-6)
    mel_power[:, 30] = 1
    with use_seed(seed):
        degraded_frames = degrade_frames(frames, 1.0)
        degraded_power = degrade_audio(mel_power, 1.0)

    onset_indices = (degraded_frames.amax(dim=(2, 3)) > 100).int().argmax(dim=1)
    assert ((onset_indices - 20).abs() <= 2).all()
    assert degraded_frames.min() >= 0
    total_power = degraded_power.sum(dim=2)
    assert (total_power[:, 30] > 5 * total_power[:, 29]).all()
    assert degraded_power.min() > 0
