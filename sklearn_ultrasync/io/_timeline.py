"""The one clock on which a media file is read, measured and copied.

Headers misstate start times and durations, so the timeline uses neither. A stream starts with its
first frame that decodes and ends with its last packet, and concatenated files follow one another.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, dropwhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ._ffmpeg import (
    Frame,
    convert_to_seconds,
    decode_packet,
    demux_packets,
    is_avi,
    list_signal_streams,
    open_media,
)
from ._packet_table import PacketTable, compute_clock_shifts, make_packet_tables, shift_packet

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer
    from av.stream import Stream

#: A frame with its time in seconds from the start of its stream, or None if it has no timestamp.
type TimedFrame = tuple[float | None, Frame]

#: Some containers seek inexactly. Each margin is tried until a seek ends early enough.
_SEEK_MARGINS_S = (0.0, 1.0, 15.0)
#: Files of these demuxers can be concatenated byte by byte, and then their clock restarts.
_CONCATENABLE_DEMUXERS = ("mpeg", "mpegts")


@dataclass(frozen=True, eq=False)
class Timeline:
    """The packets and frames of one version of a file, on a continuous clock.

    Attributes
    ----------
    path : pathlib.Path
        The file.
    start_times : dict
        The time in seconds of the first frame of each stream that decodes, by stream index.
    clock_shifts : dict
        The result of :func:`compute_clock_shifts`.
    """

    path: Path
    start_times: Mapping[int, float]
    clock_shifts: Mapping[int, np.ndarray]
    _packet_tables: dict[int, PacketTable] = field(default_factory=dict, repr=False)

    def iter_packets(
        self, container: InputContainer, streams: Sequence[Stream]
    ) -> Iterator[Packet]:
        """Yield the packets of `streams` with continuous timestamps, from a new `container`."""
        shifts_s = {index: iter(shifts) for index, shifts in self.clock_shifts.items()}
        for packet in demux_packets(container, streams):
            if shifts_s:
                shift_packet(packet, next(shifts_s[packet.stream_index], 0))
            yield packet

    def iter_stream_packets(self, stream_index: int) -> Iterator[Packet]:
        """Yield one stream's packets from their own file handle, independently of the others."""
        with open_media(self.path) as container:
            yield from self.iter_packets(container, [container.streams[stream_index]])

    def get_packet_table(self, stream_index: int) -> PacketTable:
        """Return the times and flags of a stream's packets. The first call reads the file."""
        if stream_index not in self._packet_tables:
            with open_media(self.path) as container:
                streams = [container.streams[stream_index]]
                tables = make_packet_tables(streams, self.iter_packets(container, streams))
                table = tables[stream_index]
                if is_avi(container):
                    table = table._replace(presentation_s=table.decoding_s)
            self._packet_tables[stream_index] = table
        return self._packet_tables[stream_index]

    def iter_frames(
        self, stream_index: int, start_s: float = 0.0, options: Mapping[str, str] | None = None
    ) -> Iterator[TimedFrame]:
        """Decode a stream from a frame at or before `start_s`, with the decoder's `options`."""
        for margin_s in _SEEK_MARGINS_S:
            if margin_s >= start_s:
                break
            frames = self._decode_stream(stream_index, start_s - margin_s, options)
            time_s, frame = next(frames, (None, None))
            if frame is not None and time_s is not None and time_s <= start_s:
                return chain([(time_s, frame)], frames)
        return self._decode_stream(stream_index, 0.0, options)

    def _decode_stream(
        self, stream_index: int, seek_s: float, options: Mapping[str, str] | None
    ) -> Iterator[TimedFrame]:
        origin_s = self.start_times[stream_index]
        with open_media(self.path) as container:
            stream = container.streams[stream_index]
            assert stream.codec_context is not None
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.options = dict(options or {})
            if seek_s:
                packets = self._seek_packets(container, stream, origin_s + seek_s)
            else:
                packets = self.iter_packets(container, [stream])
            tick_s = float(stream.time_base)
            uses_decoding_times = _uses_decoding_times(container, stream)
            timestamp = None
            for packet in chain(packets, [None]):
                for frame in decode_packet(stream, packet):
                    timestamp = _select_timestamp(frame, timestamp, uses_decoding_times)
                    yield None if timestamp is None else timestamp * tick_s - origin_s, frame

    def _seek_packets(
        self, container: InputContainer, stream: Stream, time_s: float
    ) -> Iterable[Packet]:
        """Return the packets from a key frame near `time_s` on, or none if seeking fails."""
        import av

        timestamp = int(time_s / stream.time_base)
        if self.clock_shifts:  # the stored timestamps are ambiguous
            return _skip_to_keyframe(self.iter_packets(container, [stream]), timestamp)
        try:
            container.seek(timestamp, stream=stream)
        except av.FFmpegError:
            return ()
        return dropwhile(lambda packet: not packet.is_keyframe, demux_packets(container, [stream]))


def build_timeline(path: Path, container: InputContainer) -> tuple[Timeline, dict[int, Frame]]:
    """Return the timeline of a newly opened file, and the first frame of each of its streams."""
    clock_shifts = {}
    if container.format.name in _CONCATENABLE_DEMUXERS:
        with open_media(path) as scanned:
            streams = list_signal_streams(scanned)
            tables = make_packet_tables(streams, demux_packets(scanned, streams))
        clock_shifts = compute_clock_shifts(tables)
    timeline = Timeline(path, {}, clock_shifts)
    first_frames = _decode_first_frames(timeline, container)
    start_times = {}
    for index, frame in sorted(first_frames.items()):
        stream = container.streams[index]
        timestamp = _select_timestamp(frame, None, _uses_decoding_times(container, stream))
        start_times[index] = convert_to_seconds(timestamp, stream)
    return replace(timeline, start_times=start_times), first_frames


def _uses_decoding_times(container: InputContainer, stream: Stream) -> bool:
    # AVI stores no presentation times, so a player shows a frame when the decoder returns it.
    return is_avi(container) and stream.type == "video"


def _select_timestamp(frame: Frame, previous: int | None, uses_decoding_times: bool) -> int | None:
    """Return a frame's presentation time if it is usable, or else its decoding time, or None."""
    if uses_decoding_times or frame.pts is None:
        return frame.dts
    # An MPEG program stream can attach a timestamp to the wrong frame.
    is_out_of_order = previous is not None and frame.pts <= previous
    return frame.dts if is_out_of_order else frame.pts


def _decode_first_frames(timeline: Timeline, container: InputContainer) -> dict[int, Frame]:
    streams = [stream for stream in list_signal_streams(container) if stream.codec_context]
    pending = {stream.index: stream for stream in streams}
    first_frames = {}
    for packet in timeline.iter_packets(container, streams):
        index = packet.stream_index
        frames = decode_packet(pending[index], packet) if index in pending else []
        if frames:
            first_frames[index] = frames[0]
            del pending[index]
        if not pending:
            break
    for index, stream in pending.items():
        frames = decode_packet(stream, None)
        if frames:
            first_frames[index] = frames[0]
    return first_frames


def _skip_to_keyframe(packets: Iterator[Packet], timestamp: int) -> Iterator[Packet]:
    """Return `packets` from the last key frame at or before `timestamp` on."""
    buffered: list[Packet] = []
    for packet in packets:
        if packet.is_keyframe and packet.pts is not None and packet.pts <= timestamp:
            buffered.clear()
        buffered.append(packet)
        if packet.dts is not None and packet.dts > timestamp:
            break
    return chain(buffered, packets)
