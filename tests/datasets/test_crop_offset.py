import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import crop_utterance


@given(st.floats(-0.5, 1), st.floats(0, 1))
def test_cropping_updates_the_offset(frames_start_s, audio_start_s):
    # Each frame holds its own index, and each audio sample its own time.
    frames = np.tile(np.arange(200, dtype=np.uint8)[:, None, None], (1, 8, 8))
    utterance = Utterance.from_arrays(frames, 100, np.arange(44100) / 22050, 22050, offset_ms=-200)
    cropped = crop_utterance(utterance, (frames_start_s, 1.5), (audio_start_s, 1.8))
    first_frame_s = cropped.read_frames()[0, 0, 0] / 100 - 0.2
    first_sample_s = cropped.read_audio()[0]
    assert cropped.offset_ms == pytest.approx(1000 * (first_frame_s - first_sample_s), abs=0.1)
