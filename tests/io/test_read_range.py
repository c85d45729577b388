"""``read_range`` and ``duration`` of each source agree with reading the whole signal."""

import numpy as np
import pytest
import soundfile

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import AudioFile, WavTracks
from tests.helpers import make_video_utterance, write_video
from tests.io.helpers import make_capture, write_audio


def check_frame_ranges(source):
    frames = np.concatenate(list(source.iter_blocks()))
    for start, count in [(0, 5), (71, 30), (len(frames) - 3, 10), (len(frames) + 50, 4)]:
        actual = source.read_range(start, start + count)
        expected = frames[start : start + count]
        assert actual.shape == expected.shape
        assert np.abs(actual.astype(int) - expected).sum() <= 0.3 * expected.size


def check_audio_ranges(source):
    samples, sample_rate = source.read()
    assert source.duration == pytest.approx(len(samples) / sample_rate, abs=0.3)
    for start_s in (0, 0.2, 1.3):
        actual, actual_rate = source.read_range(start_s, start_s + 1)
        assert actual_rate == sample_rate
        assert actual.shape == (sample_rate, samples.shape[1])
        expected = samples[round(start_s * sample_rate) :, 0][: len(actual)]
        lag = np.correlate(actual[:, 0], expected[200:-200]).argmax() - 200
        assert abs(lag) / sample_rate < 0.002
        assert np.corrcoef(np.roll(actual[:, 0], -lag), expected)[0, 1] > 0.9
    past_end, _ = source.read_range(30, 31)
    assert not past_end.any()


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv", ".mpg", ".mts", ".wmv"])
def test_video_ranges(tmp_path, suffix):
    images, audio = make_capture(0)
    path = write_video(tmp_path / f"a{suffix}", images, 50, audio)
    (utterance,) = load_utterances(path)
    check_frame_ranges(utterance.ultrasound)
    check_audio_ranges(utterance.audio)


def test_export_and_array_ranges(export):
    for utterance in (load_utterances(export)[0], make_video_utterance(0, fps=50)):
        check_frame_ranges(utterance.ultrasound)
        check_audio_ranges(utterance.audio)


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".m4a"])
def test_compressed_audio_ranges(tmp_path, suffix):
    samples = make_capture(0)[1]
    check_audio_ranges(AudioFile(write_audio(tmp_path / f"a{suffix}", samples)))


def test_ranges_of_tracks_with_different_rates(tmp_path):
    first = write_audio(tmp_path / "a.wav", make_capture(0)[1])
    second = tmp_path / "a_Track1.wav"
    soundfile.write(second, np.zeros((999, 2)), 44100)
    check_audio_ranges(WavTracks((AudioFile(first), AudioFile(second))))
