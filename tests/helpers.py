import hashlib
import subprocess
import sys
import time
from dataclasses import replace
from fractions import Fraction
from functools import cache

import av
import numpy as np
import soxr

from sklearn_ultrasync import Utterance, make_ultrasync_pipeline, nn
from sklearn_ultrasync.cli import main
from sklearn_ultrasync.datasets import load_utterances, make_utterances
from sklearn_ultrasync.io import Interval, make_scan_conversion_matrix

SCRIPT_INJECTION = '</script><script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
AUDIO_CODECS = {
    ".mp4": "aac",
    ".m4v": "aac",
    ".mov": "pcm_s24le",
    ".avi": "pcm_s16le",
    ".mkv": "pcm_s24le",
    ".webm": "libopus",
    ".wmv": "wmav2",
    ".mpg": "mp2",
    ".mts": "ac3",
}
VIDEO_CODECS = {".webm": "libvpx", ".wmv": "wmv2", ".mpg": "mpeg2video"}
FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "18"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libsvtav1": {"preset": "12", "svtav1-params": "lp=1"},
    "libvpx": {"deadline": "realtime"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


class Narrow(nn.CompactNetwork):
    """A subclass whose arguments differ from its parent's."""

    def __init__(self, frame_shape, n_mels, ratio, size=8):
        super().__init__(frame_shape, n_mels, ratio, width=size, depth=1)


def make_quick_pipeline(epochs=2, seed=0, **params):
    pipeline = make_ultrasync_pipeline("fast", random_state=seed)
    return pipeline.set_params(embedder__max_epochs=epochs, **params)


def get_spoken_phones(utterance):
    """Return the phones that the simulator spoke."""
    phones, lengths = zip(*utterance.audio.simulation.get_phones(), strict=True)
    edges = np.cumsum([0, *lengths]) + min(utterance.offset_ms, 0) / 1000
    spans = zip(edges.tolist(), edges[1:].tolist(), phones, strict=False)
    return [Interval(*span) for span in spans if span[2] and span[0] > 0]


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


@cache
def make_video_utterance(offset_ms=400, fps=50, seconds=3.5, seed=5):
    spans = {"offset_range_ms": (offset_ms, offset_ms), "duration_s": (seconds, seconds)}
    return replace_signals(make_utterances(1, 1, fps=fps, random_state=seed, **spans)[0])


def list_visible_files(folder):
    """Return the names of the files under a folder that are not hidden."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in files)


def estimate_one(model, path, **options):
    return model.estimate(load_utterances(path, **options)).iloc[0]


def replace_signals(utterance, frames=None, audio=None, fps=None):
    """Return the utterance in memory, with other frames, audio or frame rate."""
    other = Utterance.from_arrays(
        utterance.read_frames() if frames is None else frames,
        fps or utterance.fps,
        utterance.read_audio() if audio is None else audio,
        22050,
    )
    return replace(utterance, ultrasound=other.ultrasound, audio=other.audio)


def hash_files(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def start_command(*arguments):
    command = [sys.executable, "-m", "sklearn_ultrasync", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def link_recordings(source, target, copies):
    for file in source.glob("*/*"):
        (target / file.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(copies):
            (target / file.parent.name / f"{copy}-{file.name}").hardlink_to(file)
    return target


def render_screens(utterance, background=0, clutter=False, flip=False):
    """Return what a scanner's screen shows: the fan, and perhaps text and a lip camera."""
    frames = utterance.read_frames()
    draw, shape = make_scan_conversion_matrix(utterance.ultrasound.sector, frames.shape[1:], 120)
    outside = 1 - (draw @ np.ones(frames[0].size)).reshape(shape)
    fans = (draw @ frames.reshape(len(frames), -1).T).T.reshape(-1, *shape) + background * outside
    pictures = np.full((len(frames), 160, shape[1] + 160), background, np.uint8)
    pictures[:, 30:150, 10 : 10 + shape[1]] = (fans[:, ::-1] if flip else fans).clip(0, 255)
    if clutter:
        rng = np.random.default_rng(0)
        pictures[:, 6:16, 10:200] = 255 * rng.integers(2, size=(10, 190))
        face = rng.uniform(60, 180, (len(frames), 6, 7))
        pictures[:, 30:150, -145:-5] = face.repeat(20, axis=1).repeat(20, axis=2)
    return pictures


def write_video(
    path,
    pictures,
    fps,
    audio=None,
    keep=None,
    *,
    codec=None,
    pixels="yuv420p",
    tag=None,
    rotation=0,
    aspect=None,
    default_track=None,
    picture_start_s=0,
    extras=False,
):
    """Write pictures, of which `keep` survive with their timestamps, and 22.05 kHz sound.

    `audio` is one track or a list of them. `extras` adds a second picture stream and subtitles.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    ending = path.suffix.lower()
    codec = codec or VIDEO_CODECS.get(ending, "libx264")
    tracks = audio if isinstance(audio, list) else [audio] * (audio is not None)
    with av.open(str(path), "w") as output:
        output.metadata["title"] = "Jane Client"
        frames = {}
        for shown in [pictures, pictures[:, :32, :48]][: 1 + extras]:
            stream = output.add_stream(codec, rate=fps, options=FAST_ENCODER_OPTIONS.get(codec, {}))
            stream.cctx.height, stream.cctx.width = shown.shape[1:]
            stream.cctx.pix_fmt = pixels
            stream.cctx.bit_rate = 0 if "26" in codec else 3_000_000
            if tag:
                stream.cctx.codec_tag = tag
            if aspect:
                stream.codec_context.sample_aspect_ratio = aspect
            if rotation:
                stream.set_display_rotation(rotation)
            frames[stream] = []
            for index in range(len(shown)) if keep is None else keep:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(shown[index]), "gray")
                frame.pts, frame.time_base = index + round(picture_start_s * fps), Fraction(1, fps)
                frames[stream].append(frame)
        for number, track in enumerate(tracks):
            rate = 48000 if ending in (".webm", ".mpg", ".mts", ".wmv") else 22050
            # FFmpeg's default AAC coder can loop for ever at this bit rate.
            options = {"aac_coder": "fast"} if AUDIO_CODECS[ending] == "aac" else {}
            stream = output.add_stream(
                AUDIO_CODECS[ending], rate=rate, layout="mono", options=options
            )
            stream.cctx.bit_rate = 96_000
            if default_track is not None:
                stream.disposition = int(number == default_track)
            frames[stream] = list(_sound_frames(soxr.resample(track, 22050, rate), rate))
        packets = _subtitles(output, path) if extras else []
        for stream, each in frames.items():
            packets += [packet for frame in [*each, None] for packet in stream.encode(frame)]
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _sound_frames(samples, rate):
    for start in range(0, len(samples), 1024):
        block = samples[None, start : start + 1024].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
        yield frame


def _subtitles(output, path):
    source = path.with_name(".subtitles.srt")
    source.write_text("1\n00:00:01,000 --> 00:00:01,500\ncat\n")
    with av.open(str(source)) as subtitles:
        stream = output.add_stream_from_template(subtitles.streams[0])
        packets = [packet for packet in subtitles.demux() if packet.size]
    source.unlink()
    for packet in packets:
        packet.stream = stream
    return packets
