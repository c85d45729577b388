from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import MFCCWindower, UltrasoundDecimator, Utterance
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.preprocessing import FrameExtractor


@pytest.mark.parametrize("fps", [121.0, 121.5, 122.5])
def test_defaults_keep_one_frame_in_five_and_max_pool_by_three(fps):
    frames = np.random.default_rng(0).integers(256, size=(603, 63, 412), dtype=np.uint8)
    X = [Utterance.from_arrays(frames, fps, np.ones(22050), 22050)]
    (features,) = MFCCWindower().transform(UltrasoundDecimator().transform(X))
    ultrasound = features.ultrasound()
    expected = np.maximum.reduceat(frames[::5], np.arange(0, 412, 3), axis=2)
    np.testing.assert_array_equal(ultrasound.values, expected)
    assert ultrasound.rate == fps / 5
    assert features.audio().rate == 4 * fps / 5


@given(st.floats(20, 130), st.sampled_from(["max", "mean"]))
def test_frame_times_are_preserved_at_any_input_rate(fps, pooling):
    # Each frame's brightness is its time in units of 1/50 s.
    timestamps = np.rint(np.arange(int(5 * fps)) / fps * 50).astype(np.uint8)
    input_frames = np.tile(timestamps[:, None, None], (1, 9, 20))
    utterance = Utterance.from_arrays(input_frames, fps, [0.0], 22050)
    decimator = UltrasoundDecimator(frame_rate=50, shape=(4, 4), pooling=pooling, cache=False)
    frames, rate = decimator.transform([utterance])[0].ultrasound()
    errors = frames[:, 0, 0] - np.arange(len(frames)) / rate * 50
    assert np.abs(errors).max() <= (0.8 if pooling == "mean" else 0.51 + 25 / fps)
    assert len(frames) / rate == pytest.approx(5, abs=0.11)


@given(st.floats(20, 99), st.lists(st.integers(1, 9), min_size=1, max_size=8))
def test_resampling_is_independent_of_block_sizes(fps, block_sizes):
    ramp = np.tile(np.arange(sum(block_sizes), dtype=np.uint8)[:, None, None], (1, 8, 8))
    blocks = np.split(ramp, np.cumsum(block_sizes)[:-1])
    source = SimpleNamespace(fps=fps, iter_blocks=lambda: blocks)
    frames = FrameExtractor(50, (4, 4), "mean", None).extract(source)
    factor = fps / 50
    expected = np.arange(int((len(ramp) - 1) / factor) + 1) * factor
    assert frames[:, 0, 0] == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("fps", [60, 121.5])
def test_executor_does_not_change_the_frames(fps):
    (utterance,) = make_utterances(1, 1, fps=fps, shape=(16, 40), random_state=0)
    extractor = FrameExtractor(50, (8, 8), "mean", None)
    with ThreadPoolExecutor(1) as executor:
        actual = extractor.extract(utterance.ultrasound, executor)
    np.testing.assert_array_equal(actual, extractor.extract(utterance.ultrasound))
