"""An audio stream of a timeline as samples at one rate and with one channel count."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, groupby, islice, tee
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np

from ..limits import check_audio, check_range
from ._ffmpeg import convert_to_seconds, decode_packet, open_media
from ._timeline import TimedFrame, Timeline

if TYPE_CHECKING:
    from av import AudioFrame, Packet
    from av.stream import Stream

type _TimedAudioFrame = tuple[float | None, AudioFrame]

#: An audio decoder needs several packets after a seek before its output is valid.
_PREROLL_S = 0.5
#: A gap or overlap of timestamps is jitter, unless it is this long and the next frames confirm it.
_MIN_JUMP_S = 0.01
_LOOKAHEAD_FRAME_COUNT = 8
#: The format can change anywhere, so one packet in this many is decoded to measure a stream.
_FORMAT_SAMPLING_STEP = 64
_TAIL_PACKET_COUNT = 8
_BLOCK_FRAME_COUNT = 64
#: These decoders turn digital zero into dither, which would count as evidence for an offset.
_DITHERING_CODECS = ("ac3", "eac3")
_MAX_DITHER_LEVEL = 2**-18


class AudioExtent(NamedTuple):
    """The size of the audio in a file."""

    sample_count: int
    channel_count: int
    sample_rate: int

    @property
    def seconds(self) -> float:
        """The duration."""
        return self.sample_count / self.sample_rate


class _Segment(NamedTuple):
    """Frames of one format that follow one another without a gap."""

    start_s: float
    frame_format: tuple[str, str, int]  # the sample format, the channel layout and the rate


@dataclass(frozen=True)
class AudioStreamReader:
    """Reads the stream `stream_index` of `timeline`. Sample 0 is the first that decodes."""

    timeline: Timeline
    stream_index: int
    has_dither: bool = False

    @classmethod
    def from_stream(cls, timeline: Timeline, stream: Stream) -> Self:
        """Return the reader of a stream that decodes."""
        assert stream.codec_context is not None
        return cls(timeline, stream.index, stream.codec_context.name in _DITHERING_CODECS)

    @cached_property
    def extent(self) -> AudioExtent:
        """The decoded length, at the highest sample rate and channel count in the stream."""
        path = self.timeline.path
        start_s = self.timeline.start_times[self.stream_index]
        end_s = start_s
        sample_rate = 0
        channel_count = 0
        with open_media(path) as container:
            stream = container.streams[self.stream_index]
            for frame in _sample_frames(stream, self.timeline.iter_packets(container, [stream])):
                sample_rate = max(sample_rate, frame.sample_rate)
                channel_count = max(channel_count, frame.layout.nb_channels)
                if frame.pts is not None:
                    end_s = convert_to_seconds(frame.pts, stream)
                end_s += frame.samples / frame.sample_rate
        check_range(path, "audio samples a second", sample_rate)
        check_range(path, "audio channels", channel_count)
        sample_count = max(0, round((end_s - start_s) * sample_rate))
        return AudioExtent(sample_count, channel_count, sample_rate)

    def read(self) -> tuple[np.ndarray, int]:
        """Return all samples, of shape (samples, channels), and their rate."""
        sample_count, channel_count, sample_rate = self.extent
        check_audio(self.timeline.path, sample_count, channel_count, rate=sample_rate)
        blocks = []
        decoded_count = 0
        for block in self.iter_blocks():
            blocks.append(block)
            decoded_count += len(block)
            if decoded_count > sample_count:
                check_audio(self.timeline.path, decoded_count, channel_count, rate=sample_rate)
        return np.concatenate(blocks), sample_rate

    def iter_blocks(self, start: int = 0) -> Iterator[np.ndarray]:
        """Yield consecutive float32 blocks of shape (samples, channels) from sample `start` on.

        A gap in the timestamps becomes a block of zeros that occupies no memory, so the caller
        can check the total length first. A part with fewer channels repeats them.
        """
        _, channel_count, sample_rate = self.extent
        frames = self.timeline.iter_frames(self.stream_index, start / sample_rate - _PREROLL_S)
        position = start
        for segment, pairs in groupby(_assign_segments(frames), key=lambda pair: pair[0]):
            block_start = round(segment.start_s * sample_rate)
            if block_start > position:
                yield np.broadcast_to(np.float32(0), (block_start - position, channel_count))
                position = block_start
            for block in _convert_frames((frame for _, frame in pairs), sample_rate):
                unread = block[max(0, position - block_start) :]
                block_start += len(block)
                position += len(unread)
                if self.has_dither:
                    unread = np.where(np.abs(unread) > _MAX_DITHER_LEVEL, unread, np.float32(0))
                yield repeat_channels(unread, channel_count)


def _sample_frames(stream: Stream, packets: Iterable[Packet]) -> Iterator[AudioFrame]:
    """Decode the first and the last packets, and a regular sample of the others."""
    tail: deque[Packet] = deque()
    for index, packet in enumerate(packets):
        tail.append(packet)
        if index >= _TAIL_PACKET_COUNT:
            oldest = tail.popleft()
            if index < _FORMAT_SAMPLING_STEP or index % _FORMAT_SAMPLING_STEP == 0:
                yield from cast("list[AudioFrame]", decode_packet(stream, oldest))
    for last_packet in [*tail, None]:
        yield from cast("list[AudioFrame]", decode_packet(stream, last_packet))


def _assign_segments(timed_frames: Iterable[TimedFrame]) -> Iterator[tuple[_Segment, AudioFrame]]:
    (frames,) = tee(cast("Iterable[_TimedAudioFrame]", timed_frames), 1)
    segment = None
    end_s = 0.0
    for time_s, frame in frames:
        jump_s = 0.0 if time_s is None else time_s - end_s
        if segment and abs(jump_s) > _MIN_JUMP_S:
            (upcoming,) = tee(frames, 1)
            jump_s = _measure_jump(
                [(time_s, frame), *islice(upcoming, _LOOKAHEAD_FRAME_COUNT)], end_s
            )
        if segment is None or abs(jump_s) > _MIN_JUMP_S:
            segment = None
            end_s += jump_s
        frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if segment is None or segment.frame_format != frame_format:
            segment = _Segment(end_s, frame_format)
        end_s += frame.samples / frame.sample_rate
        yield segment, frame


def _measure_jump(frames: Iterable[_TimedAudioFrame], expected_s: float) -> float:
    """Return the deviation that all `frames` share from following one another at `expected_s`."""
    deviations_s = []
    for time_s, frame in frames:
        if time_s is not None:
            deviations_s.append(time_s - expected_s)
        expected_s += frame.samples / frame.sample_rate
    return max(0.0, min(deviations_s)) + min(0.0, max(deviations_s))


def _convert_frames(frames: Iterable[AudioFrame], sample_rate: int) -> Iterator[np.ndarray]:
    """Yield `frames`, which share one format, as float32 blocks at `sample_rate`."""
    import av

    def merge_frames() -> Iterator[AudioFrame | None]:
        # A call of the resampler costs more than decoding one frame.
        for batch in batched(frames, _BLOCK_FRAME_COUNT, strict=False):
            fifo = av.AudioFifo()
            for frame in batch:
                frame.pts = None
                fifo.write(frame)
            yield fifo.read()
        yield None

    resampler = av.AudioResampler("flt", rate=sample_rate)
    for merged in merge_frames():
        for resampled in resampler.resample(merged):
            value_count = resampled.samples * resampled.layout.nb_channels
            values = np.frombuffer(resampled.planes[0], np.float32, value_count)
            yield values.reshape(resampled.samples, -1)


def repeat_channels(samples: np.ndarray, channel_count: int) -> np.ndarray:
    """Return (samples, channels) with `channel_count` columns, which repeat in turn."""
    if samples.shape[1] == channel_count:
        return samples
    return samples[:, np.arange(channel_count) % samples.shape[1]]


def collect_samples(
    blocks: Iterable[np.ndarray], sample_count: int, channel_count: int
) -> np.ndarray:
    """Return the first `sample_count` samples of `blocks`, padded with zeros."""
    samples = np.zeros((sample_count, channel_count), np.float32)
    position = 0
    for block in blocks:
        used = block[: sample_count - position]
        samples[position : position + len(used)] = used
        position += len(used)
        if position == sample_count:
            break
    return samples
