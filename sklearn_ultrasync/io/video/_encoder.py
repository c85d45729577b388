"""Encode audio and video, and multiplex packets into a new file."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._files import translate_write_errors

if TYPE_CHECKING:
    from av import AudioStream, Packet
    from av.container import OutputContainer

AAC_PACKET_SAMPLES = 1024
_BLOCK_SAMPLES = 1024
_LOSSY_CODECS = ("aac", "ac3", "libopus", "mp2")
_CHANNEL_BITS_PER_S = 192_000  # perceptually transparent
_MAX_BITS_PER_S = 640_000  # the limit of AC-3
_MAX_BITS_PER_SAMPLE = 5
_FALLBACK_SAMPLE_RATE_HZ = 48_000
_FINE_TIME_BASE = Fraction(1, 90_000)


@contextmanager
def create_video(path: Path, muxer: str) -> Iterator[OutputContainer]:
    """Open an output container without random identifiers, so that output is reproducible."""
    import av

    options = {"fflags": "+bitexact"}
    with (
        translate_write_errors(path),
        av.open(f"file:{path}", "w", muxer, container_options=options) as output,
    ):
        yield output


def _get_channel_layout(channel_count: int) -> str:
    return {1: "mono", 2: "stereo"}.get(channel_count, f"{channel_count}c")


def add_audio_stream(
    output: OutputContainer, codec: str, samples: np.ndarray, sample_rate: int
) -> tuple[AudioStream, Iterator[Packet]]:
    """Add a stream to `output`. Return it, and an iterator that encodes `samples` on demand."""
    import av

    channel_count = samples.shape[1]
    layout = _get_channel_layout(channel_count)
    supported_rates = av.Codec(codec, "w").audio_rates
    is_supported = not supported_rates or (sample_rate in supported_rates and codec != "mp2")
    output_rate = sample_rate if is_supported else _FALLBACK_SAMPLE_RATE_HZ
    # FFmpeg's other AAC coders can hang at this bit rate, and every coder can above full scale.
    options = {"aac_coder": "fast"} if codec == "aac" else {}
    peak = max(1.0, samples.max(initial=0), -samples.min(initial=0))
    stream = output.add_stream(codec, rate=output_rate, layout=layout, options=options)
    assert isinstance(stream, av.AudioStream)
    if codec in _LOSSY_CODECS:
        channel_bit_rate = min(_CHANNEL_BITS_PER_S, _MAX_BITS_PER_SAMPLE * output_rate)
        stream.codec_context.bit_rate = min(channel_bit_rate * channel_count, _MAX_BITS_PER_S)

    def encode_packets() -> Iterator[Packet]:
        for start in range(0, len(samples), _BLOCK_SAMPLES):
            block = np.ascontiguousarray(samples[start : start + _BLOCK_SAMPLES] / peak, np.float32)
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="flt", layout=layout)
            frame.sample_rate = sample_rate
            frame.pts = start
            frame.time_base = Fraction(1, sample_rate)
            yield from stream.encode(frame)
        yield from stream.encode(None)

    return stream, encode_packets()


def encode_silent_aac_packet(sample_rate: int, channel_count: int) -> bytes:
    """Return a packet of silence that is valid in any mono or stereo AAC-LC stream."""
    import av

    layout = _get_channel_layout(channel_count)
    encoder = av.CodecContext.create("aac", "w")
    encoder.sample_rate = sample_rate
    encoder.layout = layout
    encoder.format = "fltp"
    zeros = np.zeros((channel_count, 4 * AAC_PACKET_SAMPLES), np.float32)
    frame = av.AudioFrame.from_ndarray(zeros, format="fltp", layout=layout)
    frame.sample_rate = sample_rate
    return bytes(encoder.encode(frame)[-1])  # the first packet also holds the encoder's name


def _get_decoding_time(packet: Packet) -> Fraction:
    timestamp = (packet.pts or 0) if packet.dts is None else packet.dts
    return timestamp * packet.time_base


def mux_packets(output: OutputContainer, *streams: Iterable[Packet]) -> None:
    """Write the packets of all `streams`, interleaved by decoding time."""
    for packet in heapq.merge(*streams, key=_get_decoding_time):
        output.mux(packet)


def encode_mp4(
    target: Path,
    images: Iterable[np.ndarray],
    shape: tuple[int, int],
    fps: float,
    samples: np.ndarray,
    sample_rate: float,
    *,
    times_s: np.ndarray | None = None,
) -> None:
    """Encode grey images and audio as H.264 and AAC.

    Parameters
    ----------
    target : pathlib.Path
        The output file.
    images : iterable of ndarray of shape (height, width)
        The uint8 frames.
    shape : tuple of int
        Their height and width, both even.
    fps : float
        The frame rate.
    samples : ndarray of shape (samples, channels)
        The audio, with full scale 1.
    sample_rate : float
        Its sample rate in Hz.
    times_s : ndarray of shape (images,), optional
        The presentation time of each image, from 0 on and at least 0.1 ms apart. By default
        ``index / fps``.
    """
    import av

    options = {"preset": "veryfast", "crf": "20"}
    if times_s is not None:
        options["bf"] = "0"
    with translate_write_errors(target, av.FFmpegError), create_video(target, "mp4") as output:
        rate = Fraction(fps).limit_denominator(1000)
        stream = output.add_stream("libx264", rate=rate, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = shape
        stream.codec_context.pix_fmt = "yuv420p"
        if times_s is not None:
            stream.time_base = stream.codec_context.time_base = _FINE_TIME_BASE

        def encode_packets() -> Iterator[Packet]:
            for index, image in enumerate(images):
                frame = av.VideoFrame.from_ndarray(image, format="gray")
                if times_s is not None:
                    frame.pts = round(times_s[index] / float(_FINE_TIME_BASE))
                    frame.time_base = _FINE_TIME_BASE
                yield from stream.encode(frame)
            yield from stream.encode(None)

        _, audio_packets = add_audio_stream(output, "aac", samples, round(sample_rate))
        mux_packets(output, encode_packets(), audio_packets)
