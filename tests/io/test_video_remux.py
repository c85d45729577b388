"""Corrected videos are lossless and synchronised."""

import shutil
from fractions import Fraction
from itertools import islice

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sklearn_ultrasync import load_model
from sklearn_ultrasync.cli import main
from sklearn_ultrasync.correction import write_corrected
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.exceptions import RecordingError, RecordingWarning
from sklearn_ultrasync.io import Interval, TimingCorrection, get_format, read_labels, write_textgrid
from sklearn_ultrasync.io._ffmpeg import decode_packet
from sklearn_ultrasync.io.video._encoder import mux_packets
from sklearn_ultrasync.time_map import TimeMap
from tests.helpers import (
    estimate_one,
    hash_files,
    list_visible_files,
    make_video_utterance,
    render_screens,
    run_cli,
    write_video,
)
from tests.io.flash_and_click import requires_ffmpeg, run_ffmpeg
from tests.io.helpers import make_capture

#: The suffix, the codec, the pixel format and the codec tag.
CODECS = [
    (".avi", "rawvideo", "yuyv422", None),
    (".avi", "rawvideo", "uyvy422", "UYVY"),
    (".avi", "rawvideo", "gray", None),
    (".avi", "utvideo", "yuv422p", None),
    (".avi", "mpeg4", "yuv420p", "XVID"),
    (".mp4", "libx265", "yuv420p", "hvc1"),
    (".mp4", "libsvtav1", "yuv420p", None),
    (".m4v", "libx264", "yuv420p", None),
    (".webm", "libvpx", "yuv420p", None),
    (".wmv", "wmv2", "yuv420p", None),
    (".mpg", "mpeg2video", "yuv420p", None),
    (".mts", "libx264", "yuv420p", None),
]


MORE_CODECS = [
    (".avi", "rawvideo", "bgr24", None),
    (".avi", "huffyuv", "yuv422p", None),
    (".avi", "mjpeg", "yuvj422p", None),
    (".avi", "libx264", "yuv420p", None),
    (".mkv", "ffv1", "gray", None),
    (".mkv", "libx264", "yuv444p", None),
    (".mov", "libx264", "yuv420p", None),
    (".mov", "prores", "yuv422p10le", None),
    (".mov", "rawvideo", "uyvy422", None),
    (".mp4", "libx264", "yuv420p10le", None),
    (".mp4", "mpeg4", "yuv420p", None),
    (".webm", "libvpx-vp9", "yuv420p", None),
]


def read_video_packets(path):
    with av.open(str(path)) as video:
        return [bytes(packet) for packet in video.demux(video=0) if packet.size]


def decode_streams(path):
    """Return the video codecs and tags, the audio stream count, and each rotation and image."""
    with av.open(str(path)) as video:
        streams = [(s.cctx.name, s.cctx.codec_tag) for s in video.streams.video]
        frames = sorted(
            ((p.stream.index, f) for p in video.demux(*video.streams.video) for f in p.decode()),
            key=lambda pair: pair[0],
        )
        images = [(f.rotation, f.to_ndarray(format="rgb24").tobytes()) for _, f in frames]
        return streams, len(video.streams.audio), images


def write_copy(path, offset_ms, directory):
    """Write the full copy of a video whose true offset is known, without estimating it."""
    (utterance,) = load_utterances(path)
    correction = TimingCorrection(TimeMap(offset_ms))
    directory.mkdir(exist_ok=True)
    writers = get_format(utterance).make_full_copy_writers(utterance, correction)
    for name, write_file in writers.items():
        write_file(directory / name)
    return directory / path.name


def write_noise_video(path, **options):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 255, (25, 48, 64), np.uint8)
    return write_video(path, images, 25, rng.normal(0, 0.1, 22050), **options)


def correct_video(model, path, directory):
    X = load_utterances(path)
    (result,) = write_corrected(X, model.estimate(X), directory).itertuples()
    assert result.error == ""
    return directory / path.name


def check_copy(directory, model, codec_case, offset_ms, rotation=0, track_count=1, extras=False):
    suffix, codec, pixels, tag = codec_case
    images, audio = make_capture(offset_ms, fps=30)
    path = write_video(
        directory / f"in/a{suffix}",
        np.rot90(images[:, :, :224], -rotation // 90, axes=(1, 2)),
        30,
        [audio, 0.1 * audio[::-1]][:track_count],
        codec=codec,
        pixels=pixels,
        tag=tag,
        rotation=rotation,
        extras=extras,
    )
    copy = correct_video(
        model, path.parent / load_utterances(path.parent)[0].path.name, directory / "out"
    )
    same = decode_streams(copy) == decode_streams(path)
    assert same
    row = estimate_one(model, copy)
    assert row["action"] == "keep"
    assert abs(row["change_ms"]) < 25


@pytest.mark.parametrize("offset_ms", [-600, 400])
@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".MOV", ".mkv"])
def test_corrected_video_is_synchronised_with_equal_packets(tmp_path, model, suffix, offset_ms):
    images, audio = make_capture(offset_ms, background=255, clutter=True)
    path = write_video(tmp_path / f"in/a{suffix}", images, 50, audio)
    before = hash_files(path.parent)
    X = load_utterances(path)
    report = model.estimate(X)
    assert report["offset_ms"][0] == pytest.approx(offset_ms, abs=15)
    for _ in range(2):  # a second run finds its custom file, and that is no error
        assert list(write_corrected(X, report, tmp_path / "out")["error"]) == [""]
    copy = tmp_path / "out" / path.name
    row = estimate_one(model, copy)
    # With B-frames, an AVI file cannot display its first frame before the third slot.
    assert row["stored_ms"] == (40 if suffix == ".avi" else 0)
    assert abs(row["change_ms"]) < 10
    assert row["action"] == "keep"
    assert read_video_packets(copy) == read_video_packets(path)
    assert b"Jane Client" in path.read_bytes()
    assert b"Jane Client" not in copy.read_bytes()
    assert hash_files(path.parent) == before


def test_drift_is_corrected(tmp_path, model):
    clip = make_video_utterance(fps=30.2, seconds=30)
    X = load_utterances(
        write_video(tmp_path / "in/a.mp4", render_screens(clip), 30, clip.read_audio())
    )
    report = model.estimate(X)
    assert report["corrected_fps"][0] == pytest.approx(30.2, abs=0.03)
    row = estimate_one(model, write_corrected(X, report, tmp_path / "out")["output"][0])
    assert row["action"] == "keep"
    assert abs(row["offset_ms"]) < 20


def test_copies_inside_input_directory_are_not_audited(tmp_path, capsys):
    images, audio = make_capture()
    write_video(tmp_path / "child/a.mp4", images, 50, audio)
    for _ in range(2):
        assert main(["sync", str(tmp_path), "--write-corrected", str(tmp_path / "new")]) == 0
        assert "1 recording:" in capsys.readouterr().out
    assert main(["sync", str(tmp_path), "--write-corrected", str(tmp_path / "child")]) == 2


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_audio_above_full_scale_is_not_clipped(tmp_path, model, suffix):
    images, audio = make_capture()
    path = write_video(tmp_path / f"in/a{suffix}", images, 50)
    soundfile.write(path.with_suffix(".wav"), 32768 * audio, 22050, "FLOAT")
    X = load_utterances(path)
    report = model.estimate(X)
    (copy,) = load_utterances(write_corrected(X, report, tmp_path / "out")["output"][0])
    assert np.corrcoef(copy.read_audio()[: len(audio)], audio)[0, 1] > 0.99


@pytest.mark.parametrize("codec_case", CODECS, ids=str)
def test_copy_has_equal_frames_and_codec_tags(tmp_path, model, codec_case):
    check_copy(tmp_path, model, codec_case, (400, -600)[CODECS.index(codec_case) % 2])


@settings(max_examples=8)
@given(
    st.sampled_from(CODECS + MORE_CODECS),
    st.sampled_from([400, -600]),
    st.sampled_from([0, 90, 180, 270]),
    st.integers(1, 2),
    st.booleans(),
)
def test_copy_preserves_streams_for_any_codec(
    tmp_path_factory, codec_case, offset_ms, rotation, track_count, extras
):
    rotation *= codec_case[0] in (".mp4", ".m4v", ".mov", ".mkv")
    extras &= codec_case[0] == ".mkv"
    directory = tmp_path_factory.mktemp("copy")
    check_copy(directory, load_model(), codec_case, offset_ms, rotation, track_count, extras)


def test_copy_preserves_every_video_and_audio_stream(tmp_path, model):
    codec_case = (".mkv", "libx264", "yuv420p", None)
    check_copy(tmp_path, model, codec_case, -600, track_count=2, extras=True)


@requires_ffmpeg
@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_copy_has_no_subtitles_chapters_attachments_covers_or_tags(tmp_path, suffix):
    plain = write_noise_video(tmp_path / "plain.mp4")
    subtitles = tmp_path / "a.srt"
    subtitles.write_text("1\n00:00:00,100 --> 00:00:00,500\nJane says\n", encoding="utf-8")
    chapters = tmp_path / "chapters.txt"
    chapters.write_text(
        ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=5\ntitle=Jane\n", encoding="utf-8"
    )
    cover = tmp_path / "Jane.png"
    Image.new("L", (32, 32)).save(cover)
    if suffix == ".mkv":
        options = ["-attach", cover, "-metadata:s:4", "mimetype=image/png"]
        options = ["-attach", subtitles, "-metadata:s:3", "mimetype=text/plain", *options]
    else:
        options = ["-map", 3, "-disposition:v:1", "attached_pic", "-c:s", "mov_text"]
    path = tmp_path / f"in/a{suffix}"
    path.parent.mkdir()
    run_ffmpeg(
        *("-i", plain, "-i", subtitles, "-i", chapters, "-i", cover),
        *("-map", 0, "-map", 1, "-map_chapters", 2, "-c", "copy", *options),
        *("-metadata:s:0", "title=Jane", "-metadata:s:1", "handler_name=Jane"),
        *("-metadata:s:1", "language=gla", path),
    )
    with av.open(str(path)) as video:
        assert len(video.streams) >= 4
        assert video.chapters()
    copy = write_copy(path, -200, tmp_path / "out")
    assert b"Jane" not in copy.read_bytes()
    with av.open(str(copy)) as video:
        assert [stream.type for stream in video.streams] == ["video", "audio"]
        assert not video.chapters()
        assert {stream.language for stream in video.streams} <= {None, "und"}


@pytest.mark.parametrize("default_track", [0, 1])
@pytest.mark.parametrize("offset_ms", [200, -200])
def test_audio_track_without_decoder_is_dropped_with_warning(tmp_path, default_track, offset_ms):
    audio = np.random.default_rng(0).normal(0, 0.1, 22050)
    images = np.zeros((25, 32, 32), np.uint8)
    path = write_video(tmp_path / "a.mp4", images, 25, [audio, audio], default_track=default_track)
    # The sample description of an iPhone's spatial audio.
    head, _, tail = path.read_bytes().rpartition(b"mp4a")
    path.write_bytes(head + b"apac" + tail.replace(b"esds", b"dapa"))
    with pytest.warns(RecordingWarning, match="sound track 2 cannot be decoded"):
        copy = write_copy(path, offset_ms, tmp_path / "out")
    with av.open(str(copy)) as video:
        assert [stream.cctx.name for stream in video.streams] == ["h264", "aac"]
    assert read_video_packets(copy) == read_video_packets(path)


@requires_ffmpeg
def test_audio_that_an_edit_list_hides_stays_inaudible(tmp_path):
    path = tmp_path / "cut.mp4"
    run_ffmpeg("-ss", 0.6, "-i", write_noise_video(tmp_path / "a.mp4"), "-c", "copy", path)
    (original,) = load_utterances(path)
    (copy,) = load_utterances(write_copy(path, -400, tmp_path / "out"))
    assert np.abs(copy.audio.read_range(0, 0.3)[0]).max() < 1e-3
    assert copy.audio.duration == pytest.approx(original.audio.duration + 0.418, abs=0.05)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mts"])
def test_copying_decodes_only_the_first_frames(tmp_path, monkeypatch, suffix):
    path = write_noise_video(tmp_path / f"a{suffix}")
    decoded_types = []

    def decode_and_count(stream, packet):
        frames = decode_packet(stream, packet)
        decoded_types.extend([stream.type] * len(frames))
        return frames

    monkeypatch.setattr("sklearn_ultrasync.io._timeline.decode_packet", decode_and_count)
    write_copy(path, 200, tmp_path / "out")
    assert 0 < decoded_types.count("video") <= 8


def corrupt_late_packet(packets):
    for index, packet in enumerate(packets):
        if index == 20:
            packet.update(bytes(packet)[:40] + bytes(reversed(bytes(packet)[40:])))
        yield packet


def drop_late_packet(packets):
    return (packet for index, packet in enumerate(packets) if index != 20)


def delay_late_packets(packets):
    for index, packet in enumerate(packets):
        if index >= 12:
            packet.pts += round(0.2 / packet.time_base)
        yield packet


@pytest.mark.parametrize(
    ("garble", "cause"),
    [
        (corrupt_late_packet, "pictures would differ"),
        (drop_late_packet, "pictures would differ"),
        (delay_late_packets, "cannot hold the new times"),
    ],
)
def test_garbled_video_packets_fail_verification(tmp_path, monkeypatch, garble, cause):
    path = write_noise_video(tmp_path / "a.mp4")
    monkeypatch.setattr(
        "sklearn_ultrasync.io.video._remux.mux_packets",
        lambda output, video, audio: mux_packets(output, garble(video), audio),
    )
    with pytest.raises(RecordingError, match=cause):
        write_copy(path, 200, tmp_path / "out")


def test_truncated_audio_fails_verification(tmp_path, monkeypatch):
    path = write_noise_video(tmp_path / "a.mp4")
    monkeypatch.setattr(
        "sklearn_ultrasync.io.video._remux.mux_packets",
        lambda output, video, audio: mux_packets(output, video, islice(audio, 10)),
    )
    with pytest.raises(RecordingError, match="sound would be cut"):
        write_copy(path, 200, tmp_path / "out")


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
@pytest.mark.parametrize("offset_ms", [400, -600])
def test_copy_preserves_audio_and_retimes_labels(tmp_path, suffix, offset_ms):
    audio = make_capture(offset_ms)[1]
    path = write_video(tmp_path / f"in/a{suffix}", np.zeros((175, 32, 32), np.uint8), 50, audio)
    write_textgrid(path.with_suffix(".TextGrid"), [Interval(0, 0.2, "s"), Interval(1, 2, "k")], 3)
    path.with_suffix(".lab").write_text("10000000 20000000 k -3.5\n")
    path.with_suffix(".eaf").write_text(
        f'<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="{path.as_uri()}"/></HEADER>'
        '<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="1000"/></TIME_ORDER>'
        "</ANNOTATION_DOCUMENT>"
    )
    copy = write_copy(path, offset_ms, tmp_path / "out")
    first, second = read_labels(copy.with_suffix(".TextGrid"))
    assert second.start - first.start == pytest.approx(1)
    assert read_labels(copy.with_suffix(".lab"))[0].start == pytest.approx(second.start)
    elan_text = copy.with_suffix(".eaf").read_text(encoding="utf-8")
    assert f'"{1000 * second.start:.0f}"' in elan_text
    assert copy.name in elan_text
    assert path.as_uri() not in elan_text
    before, after = (load_utterances(file)[0].read_audio() for file in (path, copy))
    after = after[round(first.start * 22050) :][: len(before)]
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_audio_before_first_frame_is_preserved(tmp_path, model):
    images, audio = make_capture()
    path = write_video(tmp_path / "in/a.mkv", images, 50, audio, picture_start_s=1)
    copy = correct_video(model, path, tmp_path / "out")
    np.testing.assert_allclose(load_utterances(copy)[0].read_audio(), audio, atol=1e-6)
    assert estimate_one(model, copy)["action"] == "keep"


@pytest.mark.parametrize("offset_ms", [400, -600])
def test_correction_is_idempotent_with_sidecar_wav(tmp_path, offset_ms):
    images, audio = make_capture(offset_ms)
    path = write_video(tmp_path / "in/a.mp4", images, 50, audio)
    soundfile.write(path.with_suffix(".wav"), audio, 22050)
    assert run_cli("sync", path.parent, "--write-corrected", tmp_path / "once") == 0
    shutil.copy(tmp_path / "once/a.mp4", path)
    assert run_cli("sync", path.parent, "--write-corrected", tmp_path / "twice") == 0
    assert list_visible_files(tmp_path / "twice") == []
    shutil.copytree(tmp_path / "once", path.parent, dirs_exist_ok=True)
    (copy,) = load_utterances(path)
    track = copy.read_audio()
    sidecar = soundfile.read(path.with_suffix(".wav"))[0]
    assert np.corrcoef(track[: len(sidecar)], sidecar)[0, 1] > 0.99


def test_repeated_command_succeeds_without_changes(tmp_path):
    images, audio = make_capture(-600)
    for suffix in (".mkv", ".mp4"):
        write_video(tmp_path / f"in/a{suffix}", images, 50, audio)
    command = "sync", tmp_path / "in", "--write-corrected", tmp_path / "out"
    assert run_cli(*command) == 0
    before = hash_files(tmp_path)
    assert run_cli(*command) == 0
    assert hash_files(tmp_path) == before


def test_failed_verification_discards_only_that_copy(tmp_path, monkeypatch, capsys):
    images, audio = make_capture()
    for name, codec, pixels in (("a.avi", "rawvideo", "uyvy422"), ("b.mp4", None, "yuv420p")):
        options = {"codec": codec, "pixels": pixels, "tag": codec and "UYVY"}
        write_video(tmp_path / "in" / name, images, 50, audio, **options)
    monkeypatch.setattr(
        "sklearn_ultrasync.io.video._remux._copy_codec_tag",
        lambda stream, copy: (
            stream.cctx.name == "rawvideo" and setattr(copy.cctx, "codec_tag", "YUY2")
        ),
    )
    assert run_cli("sync", tmp_path / "in", "--write-corrected", tmp_path / "out") == 1
    assert "a.avi: no faithful copy" in capsys.readouterr().err
    assert list_visible_files(tmp_path / "out") == ["b.mp4"]


def test_copy_preserves_sample_aspect_ratio(tmp_path):
    path = write_noise_video(tmp_path / "a.mp4", aspect=Fraction(4, 3))
    with av.open(str(write_copy(path, 400, tmp_path / "out"))) as video:
        assert video.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
