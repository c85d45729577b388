"""Write a corrected video: the same video packets with new timestamps, and all of the audio.

Many programs ignore a stream's start time, so every stream of the copy starts at 0. Either the
first frame is displayed for longer, or the audio begins with silence.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
from av import AudioStream, Packet, VideoStream
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from ...exceptions import OutputError, RecordingError, RecordingWarning
from ...sources import AudioSource
from .._ffmpeg import convert_to_seconds, list_signal_streams, open_media
from .._timing import NO_CORRECTION, Gap, TimingCorrection, insert_gaps
from ._container import CORRECTED_COMMENT, VideoInfo, probe_video
from ._encoder import (
    AAC_PACKET_SAMPLES,
    add_audio_stream,
    create_video,
    encode_silent_aac_packet,
    mux_packets,
)
from ._verification import find_copy_error


class _OutputFormat(NamedTuple):
    """An FFmpeg muxer, and the best audio codec that players support in its container."""

    muxer: str
    audio_codec: str


_OUTPUT_FORMAT_BY_DEMUXER = {
    "mov": _OutputFormat("mp4", "aac"),
    "avi": _OutputFormat("avi", "pcm_s16le"),
    "matroska": _OutputFormat("matroska", "pcm_s24le"),
    "asf": _OutputFormat("asf", "pcm_s16le"),
    "mpeg": _OutputFormat("vob", "mp2"),
    "mpegts": _OutputFormat("mpegts", "ac3"),
    "flv": _OutputFormat("flv", "aac"),
}
#: Containers that share a demuxer with one of those, by the demuxer and the suffix.
_OUTPUT_FORMAT_VARIANTS = {
    ("mov", ".mov"): _OutputFormat("mov", "pcm_s24le"),
    ("matroska", ".webm"): _OutputFormat("webm", "libopus"),
}
_NEGLIGIBLE_S = 0.001
_MIN_TICKS_PER_S = 10_000
_LOSSLESS_CODEC_PREFIXES = ("pcm_s", "pcm_u", "pcm_f", "flac", "alac")
_MUXERS_WITH_CODEC_TAGS = ("avi", "mov", "mp4", "asf", "matroska")


def add_required_delay(
    path: Path, correction: TimingCorrection, *, has_external_audio: bool
) -> TimingCorrection:
    """Delay `correction` so that no time is negative and the container can represent the delay."""
    info = probe_video(path)
    start_times = info.timeline.start_times
    reference_index = _get_reference_index(info, has_external_audio)
    reference_s = start_times[reference_index]
    earliest_audio_s = min((start_times[i] for i in info.audio_readers), default=reference_s)
    audio_lead_s = reference_s - earliest_audio_s
    if has_external_audio:
        audio_lead_s -= correction.start_s
    first_frame_s = info.decoder_delay_s * correction.time_scale
    delay_s = max(0.0, first_frame_s - correction.start_s, audio_lead_s)
    with open_media(path) as container:
        reference = container.streams[reference_index]
        if isinstance(reference, AudioStream) and _can_prepend_silence(info, reference):
            packet_s = AAC_PACKET_SAMPLES / reference.codec_context.sample_rate
            delay_s = math.ceil((delay_s - _NEGLIGIBLE_S) / packet_s) * packet_s
        elif info.demuxer == "avi":
            # Round up so that frame 0 falls on a frame slot.
            slot_s = float(_select_time_base(info, container.streams[info.video_index], correction))
            delay_s += (_NEGLIGIBLE_S - correction.start_s - delay_s) % slot_s - _NEGLIGIBLE_S
    return correction.with_delay(delay_s) if delay_s >= _NEGLIGIBLE_S else correction


def write_corrected_video(
    path: Path, correction: TimingCorrection, external_audio: AudioSource | None, target: Path
) -> None:
    """Write and verify a copy of `path`. Any `external_audio` becomes its default audio track.

    The copy has only the video and audio streams. Subtitles, chapters, attachments, covers, data
    streams and tags can contain a client's name. A stream that does not decode gets a warning.
    """
    info = probe_video(path)
    with open_media(path) as container:
        try:
            with create_video(target, _get_output_format(info).muxer) as output:
                output.metadata["comment"] = CORRECTED_COMMENT
                _Remuxer(info, container, output, correction, external_audio).write_streams()
        except RecordingError, OutputError:
            raise
        except (ValueError, RuntimeError, av.FFmpegError) as error:
            raise _make_copy_error(path, getattr(error, "strerror", None) or str(error)) from error
        dropped_streams = _describe_dropped_streams(info, container)
    try:
        cause = find_copy_error(info, probe_video(target), correction, external_audio)
    except RecordingError:
        cause = "it would not be readable"
    if cause:
        raise _make_copy_error(path, cause)
    for description in dropped_streams:
        message = f"Not copied: {path}: its {description} cannot be decoded."
        warnings.warn(message, RecordingWarning, stacklevel=2)


def _make_copy_error(path: Path, cause: str) -> RecordingError:
    return RecordingError(f"{path}: no faithful copy can be made ({cause}). Export it as MP4.")


def _describe_dropped_streams(info: VideoInfo, container: InputContainer) -> list[str]:
    descriptions = []
    for stream_type, name in (("video", "picture track"), ("audio", "sound track")):
        streams = [each for each in list_signal_streams(container) if each.type == stream_type]
        for number, stream in enumerate(streams, 1):
            if stream.index not in info.timeline.start_times:
                descriptions.append(f"{name} {number}")
    return descriptions


def _get_output_format(info: VideoInfo) -> _OutputFormat:
    variant = _OUTPUT_FORMAT_VARIANTS.get((info.demuxer, info.timeline.path.suffix.lower()))
    return variant or _OUTPUT_FORMAT_BY_DEMUXER[info.demuxer]


def _get_reference_index(info: VideoInfo, has_external_audio: bool) -> int:
    """Return the index of the stream to which the container's audio streams stay aligned.

    It is the audio stream that the estimate used. If that audio is external, the timing of the
    container's audio is unknown, and it stays aligned to the first video frame.
    """
    if has_external_audio or info.audio_index is None:
        return info.video_index
    return info.audio_index


def _select_time_base(info: VideoInfo, stream: Stream, correction: TimingCorrection) -> Fraction:
    """Return the time base of the copy of a video stream. In AVI it is the frame period."""
    if info.demuxer == "avi":
        return Fraction(stream.time_base * correction.time_scale).limit_denominator(1_000_000)
    return stream.time_base / math.ceil(stream.time_base * _MIN_TICKS_PER_S)


def _can_prepend_silence(info: VideoInfo, stream: AudioStream) -> bool:
    """Return whether silent packets can precede `stream`, which avoids re-encoding it."""
    codec = stream.codec_context
    is_aac_lc = codec.name == "aac" and codec.profile == "LC"
    return is_aac_lc and codec.channels <= 2 and info.demuxer == "mov"


def _copy_codec_tag(stream: VideoStream, copy: VideoStream) -> None:
    """Copy the FourCC, which identifies the codec and the pixel format of raw video."""
    try:
        tag = stream.codec_context.codec_tag
    except UnicodeDecodeError:  # PyAV decodes only ASCII; verification checks the muxer's default
        return
    if tag.strip("\0"):
        copy.codec_context.codec_tag = tag


def _separate_timestamps(packets: Iterable[Packet]) -> Iterator[Packet]:
    """Delay a packet that is not after its predecessor by a tick, because muxers reject it."""
    previous_dts = None
    for packet in packets:
        if packet.dts is not None:
            if previous_dts is not None:
                packet.dts = max(packet.dts, previous_dts + 1)
            if packet.pts is not None:
                packet.pts = max(packet.pts, packet.dts)
            previous_dts = packet.dts
        yield packet


class _Remuxer:
    """Copies the streams of `container` that decode to `output`.

    Each ``_add_*`` method adds its stream at once and returns a lazy iterator of its packets,
    because all streams must exist before the first packet is written.
    """

    def __init__(
        self,
        info: VideoInfo,
        container: InputContainer,
        output: OutputContainer,
        correction: TimingCorrection,
        external_audio: AudioSource | None,
    ) -> None:
        self.info = info
        self.timeline = info.timeline
        self.container = container
        self.output = output
        self.output_format = _get_output_format(info)
        self.correction = correction
        self.external_audio = external_audio
        reference_index = _get_reference_index(info, bool(external_audio))
        self.reference_s = self.timeline.start_times[reference_index]
        #: The correction of the container's own audio.
        self.internal_correction = (
            NO_CORRECTION.with_delay(correction.start_s) if external_audio else correction
        )

    def write_streams(self) -> None:
        streams = [self.container.streams[index] for index in self.timeline.start_times]
        packets = [self._add_video(stream) for stream in streams if isinstance(stream, VideoStream)]
        if self.external_audio:
            # It precedes the other audio streams, for players that ignore the default flag.
            packets.append(self._add_external_audio(self.external_audio))
        packets += [self._add_audio(each) for each in streams if isinstance(each, AudioStream)]
        mux_packets(self.output, *packets)

    def _clone_stream[StreamT: Stream](self, stream: StreamT) -> StreamT:
        copy = self.output.add_stream_from_template(stream, opaque=True)
        copy.metadata.clear()
        self._copy_default_flag(stream, copy)
        return copy

    def _copy_default_flag(self, stream: Stream, copy: Stream) -> None:
        is_played_audio = stream.index == self.info.audio_index and not self.external_audio
        is_default = is_played_audio or stream.index == self.info.video_index
        copy.disposition = int(Disposition.default) if is_default else 0  # type: ignore[assignment]

    def _add_video(self, stream: VideoStream) -> Iterator[Packet]:
        copy = self._clone_stream(stream)
        copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio or Fraction(0)
        if self.output_format.muxer in _MUXERS_WITH_CODEC_TAGS:
            _copy_codec_tag(stream, copy)
        time_scale = self.correction.time_scale
        time_base = _select_time_base(self.info, stream, self.correction)
        copy.time_base = time_base
        stated_rate = stream.average_rate or stream.guessed_rate
        if stated_rate:
            frame_rate = Fraction(stated_rate / time_scale)
            copy.codec_context.framerate = frame_rate.limit_denominator(10_000)
        tick_s = float(stream.time_base)
        new_tick_s = float(time_base)
        first_frame_s = self.info.start_s
        decoder_delay_s = self.info.decoder_delay_s
        needed = self.info.get_needed_packets(stream.index)

        def map_timestamp(timestamp: int | None) -> int | None:
            if timestamp is None:
                return None
            time_s = timestamp * tick_s - first_frame_s
            if time_s < tick_s / 2:  # the first frame is displayed as early as possible
                return round((time_s + decoder_delay_s) * time_scale / new_tick_s)
            return round(float(self.correction.map_frame_times(time_s)) / new_tick_s)

        def retime_packets() -> Iterator[Packet]:
            packets = self.timeline.iter_stream_packets(stream.index)
            for packet in islice(packets, needed.start, needed.stop):
                packet.dts = map_timestamp(packet.dts)
                packet.pts = map_timestamp(packet.pts)
                if self.info.demuxer == "avi":  # it has only slots, which cannot be negative
                    packet.pts = packet.dts = max(0, packet.dts or 0)
                packet.duration = round((packet.duration or 0) * tick_s * time_scale / new_tick_s)
                packet.time_base = time_base
                packet.stream = copy
                yield packet

        return _separate_timestamps(retime_packets())

    def _map_audio_time(self, time_s: float) -> float:
        return float(self.internal_correction.map_audio_times(time_s - self.reference_s))

    def _shift_packets(self, stream: AudioStream, copy: AudioStream) -> Iterator[Packet]:
        """Return the packets of a stream that needs no silence after its start."""
        start_s = self.timeline.start_times[stream.index]
        shift = round((self._map_audio_time(start_s) - start_s) / float(stream.time_base))

        def retime_packets() -> Iterator[Packet]:
            for packet in self.timeline.iter_stream_packets(stream.index):
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None:
                    packet.pts = packet.dts = timestamp + shift
                packet.stream = copy
                yield packet

        return _separate_timestamps(retime_packets())

    def _add_audio(self, stream: AudioStream) -> Iterator[Packet]:
        """Copy the packets of `stream` if possible, and else re-encode it with the silences."""
        start_s = self.timeline.start_times[stream.index]
        relative_start_s = start_s - self.reference_s
        leading_silence_s = self._map_audio_time(start_s)
        inner_gaps = [
            Gap(gap.at_s - relative_start_s, gap.length_s)
            for gap in self.internal_correction.audio_gaps
            if gap.at_s > max(relative_start_s, 0)
        ]
        if leading_silence_s < _NEGLIGIBLE_S and not inner_gaps:
            return self._shift_packets(stream, self._clone_stream(stream))

        packet_count = leading_silence_s * stream.codec_context.sample_rate / AAC_PACKET_SAMPLES
        is_whole = abs(packet_count - round(packet_count)) < 0.01
        if is_whole and not inner_gaps and _can_prepend_silence(self.info, stream):
            return self._prepend_silence(stream, self._clone_stream(stream), leading_silence_s)

        samples, sample_rate = self.info.audio_readers[stream.index].read()
        gaps = [Gap(0, max(leading_silence_s, 0)), *inner_gaps]
        samples = insert_gaps(samples, sample_rate, gaps)
        codec = stream.codec_context.name
        if not codec.startswith(_LOSSLESS_CODEC_PREFIXES):
            codec = self.output_format.audio_codec
        copy, packets = add_audio_stream(self.output, codec, samples, sample_rate)
        self._copy_default_flag(stream, copy)
        return packets

    def _prepend_silence(
        self, stream: AudioStream, copy: AudioStream, silence_s: float
    ) -> Iterator[Packet]:
        codec = stream.codec_context
        silence = encode_silent_aac_packet(codec.sample_rate, codec.channels)
        packet_s = AAC_PACKET_SAMPLES / codec.sample_rate
        duration = round(packet_s / float(stream.time_base))
        # The decoder needs one packet before the first sample. Earlier ones hold trimmed audio.
        packets = dropwhile(
            lambda packet: convert_to_seconds(packet.pts, stream) < silence_s - 1.999 * packet_s,
            self._shift_packets(stream, copy),
        )
        first_packet = next(packets)
        first_timestamp = first_packet.pts or 0
        packet_count = math.ceil(first_timestamp / duration) + 1
        for index in range(-packet_count, 0):
            packet = Packet(silence)
            packet.stream = copy
            packet.time_base = stream.time_base
            packet.is_keyframe = True
            packet.pts = packet.dts = first_timestamp + index * duration
            packet.duration = duration
            yield packet
        yield first_packet
        yield from packets

    def _add_external_audio(self, audio: AudioSource) -> Iterator[Packet]:
        samples, sample_rate = audio.read()
        samples = self.correction.insert_silences(samples, sample_rate)
        codec = self.output_format.audio_codec
        stream, packets = add_audio_stream(self.output, codec, samples, round(sample_rate))
        stream.disposition = int(Disposition.default)  # type: ignore[assignment]
        return packets
