"""Videos of flashes and clicks that the ffmpeg program makes, and its own decode of them."""

import io
import shutil
import subprocess
from dataclasses import dataclass

import av
import numpy as np
import pytest

requires_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")

DURATION_S = 4
FLASH_TIMES_S = (0.5, 1.3, 2.1, 2.9, 3.6)
JOIN_S = 2.5
SAMPLE_RATE = 48_000
DECODED_SAMPLE_RATE = 8000
SHAPE = (48, 64)
#: A fan that lies inside the image.
FAN = (32, 50, 8, 40, 0.5)
FLASH_LEVEL = 170
CLICK_LEVEL = 0.2
ENCODER_OPTIONS = {
    "libx264": ["-preset", "veryfast", "-sc_threshold", 0],
    "libx265": ["-preset", "ultrafast", "-x265-params", "log-level=none:pools=none:scenecut=0"],
    "libvpx": ["-deadline", "realtime"],
    "libvpx-vp9": ["-deadline", "realtime", "-cpu-used", 8],
}
#: The video codecs and the audio codecs of each container.
CODECS = {
    ".mp4": (["libx264", "libx265", "mpeg4"], ["aac"]),
    ".mkv": (["libx264", "libx265", "mpeg4", "ffv1"], ["aac", "ac3", "flac", "pcm_s16le"]),
    ".ts": (["libx264", "mpeg2video"], ["ac3", "mp2", "aac"]),
    ".avi": (["libx264", "mpeg4", "mjpeg"], ["pcm_s16le", "libmp3lame"]),
    ".mov": (["libx264", "mjpeg"], ["aac", "pcm_s16le"]),
    ".mpg": (["mpeg2video"], ["mp2"]),
    ".mts": (["libx264"], ["ac3"]),
    ".webm": (["libvpx", "libvpx-vp9"], ["libopus", "libvorbis"]),
    ".flv": (["libx264", "flv"], ["aac"]),
    ".wmv": (["wmv2"], ["wmav2"]),
}
CONCATENABLE_SUFFIXES = (".ts", ".mts", ".mpg")
B_FRAME_CODECS = ("libx264", "libx265", "mpeg4", "mpeg2video")


@dataclass(frozen=True)
class Case:
    suffix: str
    video_codec: str = "libx264"
    audio_codec: str = "aac"
    fps: int = 25
    b_frame_count: int = 0
    click_delay_s: float = 0.2
    clock_start_s: float = 0
    video_start_s: float = 0
    #: "packets" keeps those before a key frame, "seek" hides or drops them, "bytes" cuts the file.
    cut: str = ""
    cut_s: float = 0.9
    #: The clock of a second part that is appended at JOIN_S. None means that there is one part.
    second_clock_start_s: float | None = None
    second_part_options: tuple = ()


def draw_case(seed):
    rng = np.random.default_rng(seed)

    def choose(*values):
        return values[rng.integers(len(values))]

    suffix = list(CODECS)[seed % len(CODECS)]
    video_codec, audio_codec = (choose(*codecs) for codecs in CODECS[suffix])
    is_concatenable = suffix in CONCATENABLE_SUFFIXES
    clock_start_s = 0 if suffix == ".avi" else choose(0, 0.7, 100)
    second_clock_starts_s = (None, clock_start_s, clock_start_s + JOIN_S, 5000)
    return Case(
        suffix,
        video_codec,
        audio_codec,
        fps=choose(25, 30, 50),
        b_frame_count=choose(0, 2, 3) if video_codec in B_FRAME_CODECS else 0,
        click_delay_s=round(rng.uniform(-0.25, 0.25), 3),
        clock_start_s=clock_start_s,
        video_start_s=choose(0, 0, 0.2),
        cut=choose("", "packets", "seek", "bytes" if is_concatenable else ""),
        cut_s=round(rng.uniform(0.2, 1.0), 2),
        second_clock_start_s=choose(*second_clock_starts_s) if is_concatenable else None,
        second_part_options=choose((), ("-ac", 2), ("-s", "96x72"), ("-ar", 44100)),
    )


def run_ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode(errors="replace")
    return process.stdout


def make_signals(case):
    """Return noisy uint8 images, so that packets have a usual size, and float32 samples."""
    rng = np.random.default_rng(0)
    images = rng.integers(0, 60, (DURATION_S * case.fps, *SHAPE), np.uint8)
    samples = np.zeros(DURATION_S * SAMPLE_RATE, np.float32)
    click = 0.8 * np.sin(2 * np.pi * 1000 * np.arange(480) / SAMPLE_RATE)
    for time_s in FLASH_TIMES_S:
        index = round(time_s * case.fps)
        images[index : index + 3] += 190
        start = round((index / case.fps + case.click_delay_s) * SAMPLE_RATE)
        samples[start : start + len(click)] = click
    return images, samples


def encode_part(case, path, start_s, end_s, clock_start_s, options=()):
    images, samples = make_signals(case)
    video_start_s = max(start_s, case.video_start_s)
    first_index = round(video_start_s * case.fps)
    raw_video = path.with_name(".images")
    raw_audio = path.with_name(".samples")
    images[first_index : round(end_s * case.fps)].tofile(raw_video)
    samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)].tofile(raw_audio)
    pixel_format = "yuvj420p" if case.video_codec == "mjpeg" else "yuv420p"
    run_ffmpeg(
        *("-f", "rawvideo", "-pix_fmt", "gray", "-s", f"{SHAPE[1]}x{SHAPE[0]}"),
        *("-framerate", case.fps, "-itsoffset", first_index / case.fps - start_s, "-i", raw_video),
        *("-f", "f32le", "-ar", SAMPLE_RATE, "-i", raw_audio),
        *("-c:v", case.video_codec, *ENCODER_OPTIONS.get(case.video_codec, ["-q:v", 2])),
        *("-pix_fmt", pixel_format, "-bf", case.b_frame_count, "-g", round(0.6 * case.fps)),
        *("-fps_mode", "passthrough", "-threads", 1, "-c:a", case.audio_codec),
        *("-output_ts_offset", clock_start_s, *options, path),
    )


def write_case(case, directory):
    path = directory / f"a{case.suffix}"
    part = directory / f".part{case.suffix}"
    is_joined = case.second_clock_start_s is not None
    encode_part(case, part, 0, JOIN_S if is_joined else DURATION_S, case.clock_start_s)
    clock_options = ("-output_ts_offset", case.clock_start_s)
    if case.cut == "packets":
        run_ffmpeg("-i", part, "-ss", case.cut_s, "-c", "copy", "-copyinkf", *clock_options, path)
    elif case.cut == "seek":
        run_ffmpeg("-ss", case.cut_s, "-i", part, "-c", "copy", path)
    else:
        content = part.read_bytes()
        unit_size = {".ts": 188, ".mts": 192, ".mpg": 2048}.get(case.suffix, 1)
        fraction = case.cut_s / DURATION_S if case.cut == "bytes" else 0
        path.write_bytes(content[int(fraction * len(content) / unit_size) * unit_size :])
    if is_joined:
        options = case.second_part_options
        encode_part(case, part, JOIN_S, DURATION_S, case.second_clock_start_s, options)
        path.write_bytes(path.read_bytes() + part.read_bytes())
    return path


def find_onsets(times_s, levels, threshold):
    """Return the time of each rise above `threshold` after at least 0.2 s below it."""
    active_s = np.asarray(times_s)[np.asarray(levels) > threshold]
    return active_s[np.diff(active_s, prepend=-np.inf) > 0.2]


def compute_click_delays(flashes_s, clicks_s):
    """Return the delay of the last three clicks. A cut can damage the earlier ones."""
    assert min(len(flashes_s), len(clicks_s)) >= 3
    return clicks_s[-3:] - flashes_s[-3:]


def measure_click_delays_with_ffmpeg(path):
    """Return :func:`compute_click_delays` as the ffmpeg program plays the file."""
    decoded = run_ffmpeg(
        *("-threads", 1, "-i", path, "-map", "0:v:0", "-map", "0:a:0", "-max_error_rate", 1),
        *("-s", "8x8", "-pix_fmt", "gray", "-c:v", "rawvideo", "-fps_mode", "passthrough"),
        *("-enc_time_base:v", "1:90000", "-ac", 1, "-ar", DECODED_SAMPLE_RATE),
        *("-c:a", "pcm_f32le", "-f", "nut", "-"),
    )
    video_rows = []
    audio_rows = []
    with av.open(io.BytesIO(decoded)) as container:
        for packet in container.demux():
            if not packet.size:
                continue
            time_s = float(packet.pts * packet.time_base)
            if packet.stream.type == "video":
                video_rows.append((time_s, np.frombuffer(bytes(packet), np.uint8).mean()))
            else:
                levels = np.abs(np.frombuffer(bytes(packet), np.float32))
                audio_rows.append((time_s + np.arange(len(levels)) / DECODED_SAMPLE_RATE, levels))
    flashes_s = find_onsets(*np.transpose(video_rows), FLASH_LEVEL)
    clicks_s = find_onsets(*np.hstack(audio_rows), CLICK_LEVEL)
    return compute_click_delays(flashes_s, clicks_s)
