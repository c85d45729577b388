"""Audio files, tracks and channel selection."""

import numpy as np
import pytest
import soundfile
import soxr

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import (
    load_utterances,
)
from tests.helpers import (
    estimate_one,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")


@pytest.mark.parametrize(
    ("subtype", "rate", "gain"),
    [
        ("PCM_16", 16000, 1),
        ("PCM_16", 22050, 0.03),
        ("PCM_16", 22050, 8),
        ("PCM_24", 48000, 1),
        ("PCM_32", 44100, 1),
        ("FLOAT", 96000, 1e-4),
        ("FLOAT", 44100, 30000),
    ],
)
def test_estimate_is_independent_of_sample_format(
    export, model, reference_row, subtype, rate, gain
):
    audio = gain * soxr.resample(soundfile.read(export.with_suffix(".wav"))[0], 22050, rate)
    audio = audio if subtype == "FLOAT" else audio.clip(-1, 1)
    soundfile.write(export.with_suffix(".wav"), audio, rate, subtype)
    row = estimate_one(model, export)
    assert row["offset_ms"] == pytest.approx(reference_row["offset_ms"], abs=10)
    assert row["status"] == "ok"


@pytest.mark.parametrize("speech_channel", [0, 1])
@pytest.mark.parametrize("pulse_rate", [0, 25, 60, 81.5, 121.5])
@pytest.mark.parametrize("leak", [0, 0.01])
def test_speech_channel_is_selected_over_sync_pulses(simulated, speech_channel, pulse_rate, leak):
    speech = 0.2 * simulated[0].read_audio()
    t = np.arange(len(speech)) / 22050
    pulses = 0.9 * ((t * pulse_rate) % 1 < 0.001 * pulse_rate) * (t > 0.5) * (t < t[-1] - 0.4)
    channels = [pulses + leak * speech] * 2
    channels[speech_channel] = speech
    stereo = Utterance.from_arrays(np.zeros((9, 9, 9), np.uint8), 50, np.transpose(channels), 22050)
    np.testing.assert_array_equal(stereo.read_audio(), speech)


def test_wav_tracks_are_read_as_channels(export, model):
    reference_row = estimate_one(model, export)
    wav = export.with_suffix(".wav")
    speech = soxr.resample(soundfile.read(wav)[0], 22050, 44100)
    wav.unlink()
    soundfile.write(export.with_name("001B_Track0.wav"), np.zeros((999, 2)), 22050)
    soundfile.write(export.with_name("001B_Track1.wav"), speech, 44100)
    row = estimate_one(model, export)
    assert row["offset_ms"] == pytest.approx(reference_row["offset_ms"], abs=5)
    assert row["sound"] == "001B_Track1.wav"
    names = load_utterances(export)[0].audio.channel_names[1:]
    assert names == ["001B_Track0.wav, channel 2", "001B_Track1.wav"]


def test_from_arrays_scales_and_validates_input():
    frames = np.zeros((9, 9, 9), np.uint8)
    audio = np.array([-32768, 0, 16384], np.int16)
    assert list(Utterance.from_arrays(frames, 50, audio, 22050).read_audio()) == [-1, 0, 0.5]
    assert (Utterance.from_arrays(frames + 0.5, 50, audio, 22050).read_frames() == 128).all()
    with pytest.raises(ValueError, match="shape"):
        Utterance.from_arrays(frames[0], 50, audio, 22050)
