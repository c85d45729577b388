import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.sources import AudioSource, UltrasoundSource

SAMPLE_RATE = 8000
GREY_LEVELS = np.arange(256, dtype=np.uint8).reshape(4, 8, 8)


@given(st.integers(1, 600), st.floats(5, 200))
def test_in_memory_ultrasound_metadata_equals_base_class_result(frame_count, fps):
    frames = np.zeros((frame_count, 8, 8), np.uint8)
    utterance = Utterance.from_arrays(frames, fps, np.zeros(100), SAMPLE_RATE)
    for source in (utterance.ultrasound, utterance.flip_scanlines().ultrasound):
        np.testing.assert_array_equal(source.frame_times, UltrasoundSource.frame_times.fget(source))
        assert source.duration == pytest.approx(UltrasoundSource.duration.fget(source))


@pytest.mark.parametrize("channel_count", [1, 2])
def test_in_memory_audio_metadata_equals_base_class_result(simulated, channel_count):
    speech = [utterance.read_audio(SAMPLE_RATE)[: 2 * SAMPLE_RATE] for utterance in simulated[:2]]
    samples = np.column_stack(speech[:channel_count])
    utterance = Utterance.from_arrays(np.zeros((9, 8, 8), np.uint8), 60, samples, SAMPLE_RATE)
    channels = utterance.split_channels()
    assert len(channels) == channel_count
    selections = [utterance.select_streams(name) for name in channels]
    for variant in (utterance, *channels.values(), *selections):
        assert variant.audio.duration == AudioSource.duration.fget(variant.audio)
        assert variant.audio.channel_names == AudioSource.channel_names.fget(variant.audio)


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(GREY_LEVELS / 255, id="unit-float"),
        pytest.param(GREY_LEVELS / 250, id="unit-float-with-overshoot"),
        pytest.param(GREY_LEVELS.astype(np.float32), id="8-bit-float"),
        pytest.param(GREY_LEVELS.astype(np.int64), id="8-bit-int64"),
        pytest.param(np.rint(GREY_LEVELS / 255 * 4095).astype(np.uint16), id="12-bit"),
        pytest.param(GREY_LEVELS * np.uint16(257), id="16-bit"),
        pytest.param(GREY_LEVELS / 255 * 60 - 60, id="decibels"),
        pytest.param(GREY_LEVELS[..., None], id="one-channel"),
        pytest.param(np.stack([GREY_LEVELS] * 3, axis=3), id="rgb"),
        pytest.param(np.stack([GREY_LEVELS / 255] * 3 + [np.ones((4, 8, 8))], axis=3), id="rgba"),
    ],
)
def test_frames_of_any_scale_become_the_same_grey_levels(frames):
    actual = Utterance.from_arrays(frames, 50).read_frames()
    np.testing.assert_array_equal(actual, GREY_LEVELS, strict=True)


def test_frames_with_nan_are_rejected():
    with pytest.raises(ValueError, match="frames must be finite"):
        Utterance.from_arrays(np.full((4, 8, 8), np.nan), 50)


@pytest.mark.parametrize("channel_count", [1, 2])
def test_channels_first_audio_is_transposed(channel_count):
    samples = np.random.default_rng(0).uniform(-1, 1, (channel_count, 800)).astype(np.float32)
    actual, _ = Utterance.from_arrays(GREY_LEVELS, 50, samples, SAMPLE_RATE).audio.read()
    np.testing.assert_array_equal(actual, samples.T)


def test_utterance_without_audio_is_reported_as_an_error(model, simulated):
    report = model.estimate([Utterance.from_arrays(simulated[0].read_frames(), simulated[0].fps)])
    assert list(report["status"]) == ["error"]
    assert "no audio" in report["reason"][0]


def test_audio_requires_sample_rate():
    with pytest.raises(ValueError, match="sample_rate is required"):
        Utterance.from_arrays(GREY_LEVELS, 50, np.zeros(800))
