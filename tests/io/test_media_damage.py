"""Audio and video whose headers are missing or wrong are read as a player reads them."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.exceptions import RecordingError
from sklearn_ultrasync.io import AudioFile, Recorder, TimingCorrection, probe_video
from sklearn_ultrasync.time_map import TimeMap
from tests.helpers import write_video
from tests.io.flash_and_click import find_onsets, requires_ffmpeg, run_ffmpeg

RATE = 22050
NOISE = np.random.default_rng(0).integers(-8000, 8000, RATE) / 2**15


def make_images(count):
    return np.random.default_rng(0).integers(0, 255, (count, 32, 32), np.uint8)


@pytest.mark.parametrize("size_field", [bytes(4), b"\xff" * 4])
def test_wav_with_unfinished_header_is_read_and_copied(tmp_path, size_field):
    path = tmp_path / "a.wav"
    soundfile.write(path, NOISE, RATE)
    content = path.read_bytes()
    path.write_bytes(content[:40] + size_field + content[44:])
    audio = AudioFile(path)
    assert audio.duration == 1
    np.testing.assert_array_equal(audio.read()[0][:, 0], NOISE)
    np.testing.assert_array_equal(audio.read_range(0.8, 1)[0][:, 0], NOISE[round(0.8 * RATE) :])
    audio.write_corrected(TimingCorrection(TimeMap(0), delay_s=1), tmp_path / "copy.wav")
    np.testing.assert_array_equal(soundfile.read(tmp_path / "copy.wav")[0][RATE:], NOISE)


def test_truncated_flac_has_its_decoded_length(tmp_path):
    path = tmp_path / "a.flac"
    samples = np.tile(NOISE, 6)
    soundfile.write(path, samples, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    actual = AudioFile(path).read()[0][:, 0]
    assert len(actual) / RATE == pytest.approx(3, abs=0.3)
    np.testing.assert_array_equal(actual, samples[: len(actual)])


@requires_ffmpeg
def test_flac_without_stated_length_is_read(tmp_path):
    soundfile.write(tmp_path / "a.wav", NOISE, RATE)
    (tmp_path / "a.flac").write_bytes(run_ffmpeg("-i", tmp_path / "a.wav", "-f", "flac", "-"))
    np.testing.assert_array_equal(AudioFile(tmp_path / "a.flac").read()[0][:, 0], NOISE)


def encode_headerless_mp3(directory, samples, *options):
    soundfile.write(directory / "source.wav", samples, RATE)
    header_options = ("-write_xing", 0, "-id3v2_version", 0, "-f", "mp3")
    return run_ffmpeg("-i", directory / "source.wav", "-q:a", 5, *options, *header_options, "-")


def find_bursts(samples, sample_rate):
    return find_onsets(np.arange(len(samples)) / sample_rate, np.abs(samples[:, -1]), 0.1)


@requires_ffmpeg
@pytest.mark.parametrize("burst_times_s", [(0, 11), (10, 11)], ids=["loud start", "quiet start"])
def test_variable_bit_rate_mp3_has_its_decoded_length(tmp_path, burst_times_s):
    samples = np.zeros(12 * RATE)
    for time_s in burst_times_s:
        samples[time_s * RATE :][: RATE // 2] = NOISE[: RATE // 2]
    path = tmp_path / "a.mp3"
    path.write_bytes(encode_headerless_mp3(tmp_path, samples))
    audio = AudioFile(path)
    assert audio.duration == pytest.approx(12.05, abs=0.05)
    bursts_s = find_bursts(*audio.read())
    assert bursts_s == pytest.approx(np.add(burst_times_s, 1105 / RATE), abs=0.005)  # with priming
    assert find_bursts(*audio.read_range(10.8, 11.8)) == pytest.approx([bursts_s[1] - 10.8])


@requires_ffmpeg
@pytest.mark.parametrize("options", [("-ar", 44100), ("-ar", 16000), ("-ac", 2)], ids=str)
def test_mp3_whose_format_changes_is_read_whole(tmp_path, options):
    samples = np.concatenate([np.zeros(RATE), NOISE, np.zeros(RATE)])
    path = tmp_path / "a.mp3"
    parts = [encode_headerless_mp3(tmp_path, samples, *each) for each in ((), options)]
    path.write_bytes(b"".join(parts))
    recorder = Recorder.open([path])
    assert recorder.duration == pytest.approx(6.15, abs=0.1)
    assert recorder.channels == (2 if "-ac" in options else 1)
    bursts_s = find_bursts(*recorder.read())
    assert bursts_s == pytest.approx([1.05, 4.12], abs=0.05)
    in_range_s = find_bursts(*recorder.read_range(3.9, 4.9))
    assert in_range_s == pytest.approx([bursts_s[1] - 3.9], abs=0.011)


@requires_ffmpeg
@pytest.mark.parametrize("muxer", ["avi", "matroska"])
def test_video_with_unfinished_header_has_its_decoded_length(tmp_path, muxer):
    source = write_video(tmp_path / "source.avi", make_images(25), 25, NOISE, codec="mpeg4")
    path = tmp_path / "a.avi"
    path.write_bytes(run_ffmpeg("-i", source, "-c", "copy", "-f", muxer, "-"))
    (utterance,) = load_utterances(path)
    assert utterance.ultrasound.duration == pytest.approx(1)
    assert utterance.audio.duration == pytest.approx(1, abs=0.001)
    assert len(utterance.audio.read()[0]) == RATE


def test_truncated_video_has_its_decoded_length(tmp_path):
    path = write_video(tmp_path / "a.mkv", make_images(100), 25, np.tile(NOISE, 4))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (utterance,) = load_utterances(path)
    image_count = len(list(utterance.ultrasound.iter_images()))
    assert 40 < image_count < 60
    assert len(utterance.ultrasound.frame_times) == image_count
    assert utterance.ultrasound.duration == pytest.approx(2, abs=0.3)
    assert utterance.audio.duration == pytest.approx(len(utterance.read_audio()) / RATE, abs=0.001)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mts"])
def test_frame_rate_is_the_typical_one_after_a_slow_start(tmp_path, suffix):
    keep = [index for index in range(200) if index >= 90 or index % 3 == 0]
    path = write_video(tmp_path / f"a{suffix}", make_images(200), 30, NOISE, keep=keep)
    assert probe_video(path).fps == pytest.approx(30, abs=0.1)


@requires_ffmpeg
def test_transport_stream_whose_first_keyframe_is_late_is_read(tmp_path):
    whole = write_video(tmp_path / "a.mkv", make_images(300), 25, np.tile(NOISE, 12))
    options = ("-c:v", "libx264", "-preset", "ultrafast", "-g", 250, "-ar", 48000, "-c:a", "mp2")
    content = run_ffmpeg("-i", whole, *options, "-f", "mpegts", "-")
    path = tmp_path / "cut.ts"
    path.write_bytes(content[len(content) // 188 // 24 * 188 :])
    info = probe_video(path)
    assert info.duration_s == pytest.approx(2)
    assert info.offset_ms == pytest.approx(9600, abs=400)


def test_video_over_the_limit_is_refused_with_its_length(tmp_path):
    path = tmp_path / "a.mkv"
    with av.open(str(path), "w") as output:
        stream = output.add_stream("ffv1", rate=25, width=32, height=32)
        for index in (0, 1, 2, 3, 4, 90 * 60 * 25):
            frame = av.VideoFrame.from_ndarray(make_images(1)[0], "gray")
            frame.pts = index
            frame.time_base = Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    with pytest.raises(RecordingError, match="lasts 90 minutes"):
        probe_video(path)


def write_audio_packets(path, deviations_s):
    """Write a video with NOISE in packets of 20 ms, whose timestamps deviate as given."""
    with av.open(str(path), "w") as output:
        video = output.add_stream("ffv1", rate=25, width=32, height=32)
        audio = output.add_stream("pcm_f32le", rate=RATE, layout="mono")
        output.mux(video.encode(av.VideoFrame.from_ndarray(make_images(1)[0], "gray")))
        for index, block in enumerate(NOISE.astype(np.float32).reshape(50, -1)):
            packet = av.Packet(block.tobytes())
            packet.stream = audio
            packet.time_base = Fraction(1, 1000)
            packet.pts = packet.dts = round(20 * index + 1000 * deviations_s[index])
            output.mux(packet)
    return load_utterances(path)[0].audio.read()[0][:, 0]


def test_jitter_of_audio_timestamps_changes_no_sample(tmp_path):
    deviations_s = np.resize([0, 0.015, 0, -0.015, 0], 50)
    np.testing.assert_array_equal(write_audio_packets(tmp_path / "a.mkv", deviations_s), NOISE)


@pytest.mark.parametrize("jump_s", [0.2, -0.016])
def test_audio_after_a_jump_of_timestamps_is_at_its_timestamp(tmp_path, jump_s):
    samples = write_audio_packets(tmp_path / "a.mkv", np.repeat([0, jump_s], 25))
    assert len(samples) == round((1 + jump_s) * RATE)
    np.testing.assert_array_equal(samples[-5000:], NOISE[-5000:])
