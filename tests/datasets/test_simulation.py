import numpy as np
import pytest

from sklearn_ultrasync.datasets import make_gestures, make_utterances


def make_short_utterance(offset_ms=0, seed=0):
    options = {"duration_s": (1, 1), "fps": 50, "shape": (16, 16), "random_state": seed}
    return make_utterances(1, 1, offset_range_ms=(offset_ms, offset_ms), **options)[0]


def test_signals_depend_only_on_the_seed():
    reference = make_short_utterance(seed=0)
    same_seed = make_short_utterance(seed=0)
    np.testing.assert_array_equal(same_seed.read_frames(), reference.read_frames())
    np.testing.assert_array_equal(same_seed.read_audio(), reference.read_audio())
    assert not np.array_equal(make_short_utterance(seed=1).read_frames(), reference.read_frames())


@pytest.mark.parametrize(
    ("offset_ms", "frame_count", "audio_duration_s"), [(400, 50, 1.4), (-400, 70, 1.0)]
)
def test_offset_extends_the_earlier_signal(offset_ms, frame_count, audio_duration_s):
    utterance = make_short_utterance(offset_ms)
    assert len(utterance.read_frames()) == frame_count
    assert utterance.audio.duration == pytest.approx(audio_duration_s)


@pytest.mark.parametrize("make_data_set", [make_utterances, make_gestures])
def test_more_speakers_than_samples_is_rejected(make_data_set):
    with pytest.raises(ValueError, match=r"n_speakers must be between 1 and \w+=2; got 3"):
        make_data_set(2, 3)
