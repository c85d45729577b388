from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import MFCCWindower, UltrasoundDecimator, Utterance, make_ultrasync_pipeline
from sklearn_ultrasync.preprocessing import Stream, check_features
from sklearn_ultrasync.preprocessing._features import interpolate_steps
from sklearn_ultrasync.utterance import Unreadable
from tests.helpers import make_quick_pipeline


@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_audio_stream_does_not_need_readable_ultrasound(simulated, pooling):
    utterance = simulated[0]
    pipeline = make_quick_pipeline(
        decimator__pooling=pooling, decimator__frame_rate=utterance.fps / 5
    )
    X = [utterance, replace(utterance, ultrasound=Unreadable("missing"))]
    complete, audio_only = pipeline[:2].fit_transform(X)
    np.testing.assert_array_equal(audio_only.audio().values, complete.audio().values)


def test_missing_windower_raises_type_error(simulated):
    items = UltrasoundDecimator().transform(simulated[:1])
    with pytest.raises(TypeError, match="MFCCWindower"):
        check_features(items)
    with pytest.raises(TypeError, match="MFCCWindower"):
        items[0].audio()


@given(st.lists(st.floats(-2, 12), max_size=8), st.sampled_from([np.uint8, np.float16, np.float32]))
def test_interpolation_matches_numpy(positions, dtype):
    values = np.random.default_rng(0).integers(256, size=(10, 1)).astype(dtype)
    actual = interpolate_steps(values, np.array(positions)).numpy()
    expected = np.interp(positions, np.arange(10), values[:, 0])
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-3)


@given(st.integers(2, 300), st.floats(20, 150), st.sampled_from(["max", "mean"]))
def test_repr_shows_the_shapes_and_rates_of_the_streams(frame_count, fps, pooling):
    frames = np.zeros((frame_count, 8, 8), np.uint8)
    utterance = Utterance.from_arrays(frames, fps, np.zeros(70 * frame_count), 22050, name="a")
    decimator = UltrasoundDecimator(shape=(4, 4), pooling=pooling, cache=False)
    (features,) = MFCCWindower(cache=False).transform(decimator.transform([utterance]))
    ultrasound = features.ultrasound()
    audio = features.audio()
    assert repr(features) == (
        f"Features('a', ultrasound={ultrasound.values.shape} at {ultrasound.rate:g} Hz, "
        f"audio={audio.values.shape} at {audio.rate:g} Hz)"
    )


def test_repr_of_unreadable_utterance_does_not_raise():
    items = UltrasoundDecimator().transform([Utterance(Unreadable("x"), Unreadable("x"))])
    assert repr(items) == "[Features('', ultrasound=unreadable)]"


def test_stream_is_cropped_by_time():
    cropped = Stream(np.arange(100, dtype=np.uint8), 50.0).crop(0.5, 9)
    assert repr(cropped) == "Stream((75,) uint8 at 50 Hz)"
    assert cropped.values[0] == 25
    assert cropped.times_s[1] == 0.02


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_array_methods_equal_the_lazy_streams(simulated, recipe):
    utterance = simulated[0]
    decimator, windower, *_ = make_ultrasync_pipeline(recipe)
    frames = decimator.transform_frames(utterance.read_frames(), utterance.fps)
    audio = windower.transform_audio(utterance.read_audio(), 22050, frames.rate)
    (features,) = windower.fit_transform(decimator.transform([utterance]))
    np.testing.assert_equal(frames, features.ultrasound())
    np.testing.assert_equal(audio, features.audio())


def test_80_mel_bands_are_all_nonzero(simulated):
    audio = MFCCWindower(features="mel", n_mels=80).transform_audio(
        simulated[0].read_audio(), 22050
    )
    assert audio.values.shape[1] == 80
    assert audio.values.any(axis=0).all()


def test_pairs_can_be_sliced_and_shown(simulated):
    pairs = make_ultrasync_pipeline("paper")[:-1].fit_transform(simulated[:2])
    np.testing.assert_array_equal(pairs[2:5].table, pairs.table[2:5])
    assert set(pairs[pairs.labels == 1].labels) == {1}
    assert repr(pairs[:3]) == (
        "Pairs(3 windows of 1 utterances, ultrasound=(5, 63, 138) at 24.3 Hz, "
        "audio=(20, 13) at 97.2 Hz)"
    )
