"""Compare a corrected video with its original, decoding only what their packets leave open."""

import zlib
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from ...sources import AudioSource
from .._ffmpeg import open_media
from .._timing import TimingCorrection
from ._container import VideoInfo

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

_MAX_TIMING_ERROR_S = 0.03
_MAX_TIMING_ERROR_FRAMES = 0.6
_MAX_CODEC_PADDING_S = 0.2  # that an audio codec adds or drops
#: These reveal what a container adds to equal packets, such as a palette or the order of rows.
_HEAD_FRAME_COUNT = 3


class _StreamSummary(NamedTuple):
    """What determines the images of a video stream, and the times of its packets or frames."""

    content: object
    times_s: np.ndarray  # from the first frame; NaN if unknown or hidden


def find_copy_error(
    original: VideoInfo,
    copy: VideoInfo,
    correction: TimingCorrection,
    external_audio: AudioSource | None,
) -> str:
    """Return a phrase that describes how the copy is wrong, or an empty string."""
    original_indices = _list_video_indices(original)
    copy_indices = _list_video_indices(copy)
    audio_count = len(original.audio_readers) + bool(external_audio)
    if (len(copy_indices), len(copy.audio_readers)) != (len(original_indices), audio_count):
        return "a stream would be lost"
    if copy.transform != original.transform:
        return "its pictures would differ"
    for original_index, copy_index in zip(original_indices, copy_indices, strict=True):
        times_s = _match_frames(original, original_index, copy, copy_index)
        if times_s is None:
            return "its pictures would differ"
        if original_index == original.video_index and not _is_on_time(*times_s, copy, correction):
            return "its container cannot hold the new times"
    source_s = external_audio.duration if external_audio else _get_audio_duration(original)
    missing_s = float(correction.map_audio_times(source_s)) - _get_audio_duration(copy)
    shift_s = (copy.offset_ms or 0) / 1000 - copy.decoder_delay_s
    if missing_s > _MAX_CODEC_PADDING_S or abs(shift_s) > _MAX_CODEC_PADDING_S:
        return "its sound would be cut or moved"
    return ""


def _list_video_indices(info: VideoInfo) -> list[int]:
    return [index for index in info.timeline.start_times if index not in info.audio_readers]


def _get_audio_duration(info: VideoInfo) -> float:
    return 0.0 if info.audio_index is None else info.audio_readers[info.audio_index].extent.seconds


def _match_frames(
    original: VideoInfo, original_index: int, copy: VideoInfo, copy_index: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return corresponding times in two video streams, or None if their images differ."""
    # Some muxers rewrite packets or codec parameters. Only then is every frame decoded.
    for summarize in (_summarize_packets, _summarize_frames):
        expected = summarize(original, original_index)
        actual = summarize(copy, copy_index)
        if actual.content == expected.content:
            return expected.times_s, actual.times_s
    return None


def _summarize_packets(info: VideoInfo, stream_index: int) -> _StreamSummary:
    timeline = info.timeline
    needed = info.get_needed_packets(stream_index)
    with open_media(timeline.path) as container:
        stream = cast("VideoStream", container.streams[stream_index])
        codec = stream.codec_context
        parameters = (codec.name, codec.extradata, codec.pix_fmt, codec.width, codec.height)
        packets = islice(timeline.iter_packets(container, [stream]), needed.start, needed.stop)
        checksums = [
            (zlib.crc32(packet), bytes(packet.get_sidedata("new_extradata")))
            if packet.has_sidedata("new_extradata")
            else zlib.crc32(packet)
            for packet in packets
        ]
    head = _summarize_frames(info, stream_index, _HEAD_FRAME_COUNT)
    table = timeline.get_packet_table(stream_index)
    times_s = np.where(table.is_hidden, np.nan, table.presentation_s)[needed]
    content = (parameters, checksums, head.content)
    return _StreamSummary(content, times_s - timeline.start_times[stream_index])


def _summarize_frames(
    info: VideoInfo, stream_index: int, frame_count: int | None = None
) -> _StreamSummary:
    from av.video.reformatter import VideoReformatter

    reformatter = VideoReformatter()
    checksums = []
    times_s = []
    for time_s, frame in islice(info.timeline.iter_frames(stream_index), frame_count):
        image = reformatter.reformat(cast("VideoFrame", frame), format="rgb24").to_ndarray()
        checksums.append(zlib.crc32(image.tobytes()))
        times_s.append(time_s)
    return _StreamSummary(checksums, np.array(times_s, float))


def _is_on_time(
    original_times_s: np.ndarray,
    copy_times_s: np.ndarray,
    copy: VideoInfo,
    correction: TimingCorrection,
) -> bool:
    expected_s = correction.map_frame_times(original_times_s) - copy.decoder_delay_s
    errors_s = np.abs(copy_times_s - expected_s)
    # The first frame is displayed early, and an MPEG program stream interpolates some times.
    errors_s = errors_s[(original_times_s > 1e-6) & np.isfinite(errors_s)]
    tolerance_s = max(_MAX_TIMING_ERROR_S, _MAX_TIMING_ERROR_FRAMES / copy.fps)
    return not len(errors_s) or np.quantile(errors_s, 0.9) <= tolerance_s
