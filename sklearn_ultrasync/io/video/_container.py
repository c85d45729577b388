"""What a video holds: the streams that players select, their timing and their geometry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ...exceptions import RecordingError
from ...limits import MAX_MINUTES, check_duration, check_range
from .._audio_stream import AudioStreamReader
from .._ffmpeg import list_signal_streams, open_media
from .._files import get_file_version
from .._timeline import Timeline, build_timeline
from ..screen import DisplayTransform

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer
    from av.stream import Stream

#: The metadata comment that identifies a corrected copy.
CORRECTED_COMMENT = "Corrected by sklearn-ultrasync"
_FPS_TOLERANCE = 0.07  # the relative error of a frame interval in whole milliseconds
_MAX_BURST_RATIO = 4  # a measured rate this far above the average means timestamps in bursts
#: With progressive frames, the decoders of these codecs return one frame for each packet.
_REGULAR_CODECS = ("h264", "hevc", "vp9", "av1")
_TIME_TOLERANCE_S = 1e-6


@dataclass(frozen=True)
class VideoInfo:
    """The streams of a video.

    Attributes
    ----------
    timeline : Timeline
        Its clock.
    demuxer : str
        FFmpeg's first name for the container, because a suffix can be wrong.
    video_index : int
        The index of the video stream that players select.
    fps : float
        The typical frame rate of that stream.
    transform : DisplayTransform
        How players display its first frame.
    has_regular_codec : bool
        Whether each of its intact packets holds exactly one frame.
    audio_readers : dict
        A reader of each audio stream that decodes, by stream index.
    audio_index : int or None
        The index of the one that players select.
    track_number : int
        Its number among the audio streams, counted from 1; 0 if there is none.
    has_unknown_audio : bool
        Whether FFmpeg has no decoder for one of the audio streams.
    corrected : bool
        Whether the file is a corrected copy.
    """

    timeline: Timeline
    demuxer: str
    video_index: int
    fps: float
    transform: DisplayTransform
    has_regular_codec: bool
    audio_readers: Mapping[int, AudioStreamReader]
    audio_index: int | None
    track_number: int
    has_unknown_audio: bool
    corrected: bool

    @property
    def start_s(self) -> float:
        """The time of the first frame on the timeline."""
        return self.timeline.start_times[self.video_index]

    @property
    def offset_ms(self) -> float | None:
        """The offset at which the file plays its own audio; None if it has none."""
        if self.audio_index is None:
            return None
        return round(1000 * (self.start_s - self.timeline.start_times[self.audio_index]), 3)

    @property
    def decoder_delay_s(self) -> float:
        """The duration of the packets that an AVI file's decoder reads ahead; else 0."""
        if self.demuxer != "avi":
            return 0.0
        table = self.timeline.get_packet_table(self.video_index)
        times_s = table.decoding_s[self.get_needed_packets(self.video_index)]
        return int(np.count_nonzero(times_s < self.start_s - _TIME_TOLERANCE_S)) / self.fps

    @property
    def duration_s(self) -> float:
        """The time from the first frame to the end of the last, or 0 without timestamps."""
        table = self.timeline.get_packet_table(self.video_index)
        last_s = np.fmax.reduce(table.presentation_s[~table.is_hidden], initial=-np.inf)
        return max(0.0, float(last_s) + self.decoder_delay_s - self.start_s + 1 / self.fps)

    def get_needed_packets(self, stream_index: int) -> slice:
        """Return the range of a video stream's packets from which its frames are decoded."""
        table = self.timeline.get_packet_table(stream_index)
        start_s = self.timeline.start_times[stream_index]
        start = int(table.is_keyframe.argmax())
        if not table.presentation_s[start] <= start_s + _TIME_TOLERANCE_S:
            start = 0  # some decoders conceal a missing key frame
        return slice(start, len(table.is_hidden) - int(table.is_hidden[::-1].argmin()))

    def predict_frame_times(self) -> np.ndarray | None:
        """Return the time of each frame from the packets, or None if only decoding can tell."""
        if not self.has_regular_codec or self.timeline.clock_shifts:
            return None
        table = self.timeline.get_packet_table(self.video_index)
        needed = self.get_needed_packets(self.video_index)
        times_s = np.sort(table.presentation_s[needed][~table.is_hidden[needed]]) - self.start_s
        starts_with_first_frame = len(times_s) and abs(times_s[0]) < _TIME_TOLERANCE_S
        if starts_with_first_frame and (np.diff(times_s) > 0).all():
            return None if table.is_corrupt[needed].any() else times_s - times_s[0]
        return None


def probe_video(path: Path) -> VideoInfo:
    """Decode the first frames of a video, and check it against the limits.

    Parameters
    ----------
    path : pathlib.Path
        The file.

    Returns
    -------
    VideoInfo
        The timeline, the frame rate, the stored offset and the audio track.
    """
    return _probe_video(path, get_file_version(path))


@lru_cache(maxsize=64)
def _probe_video(path: Path, version: object) -> VideoInfo:
    """Return :func:`probe_video`. `version` is only part of the cache key."""
    with open_media(path) as container:
        streams = list_signal_streams(container)
        video_streams = [stream for stream in streams if stream.type == "video"]
        audio_streams = [stream for stream in streams if stream.type == "audio"]
        _check_video_codecs(path, video_streams)
        timeline, first_frames = build_timeline(path, container)
        video = cast("VideoStream | None", _select_default_stream(video_streams, timeline))
        audio = _select_default_stream(audio_streams, timeline)
        if video is None:
            raise RecordingError(f"{path}: it holds no pictures.")
        first_frame = cast("VideoFrame", first_frames[video.index])
        transform = get_display_transform(video, first_frame)
        for side in (first_frame.width, transform.width, transform.height):
            check_range(path, "pixels on a side of the picture", side)
        _check_stated_duration(container, timeline, video.index)
        times_s = np.unique(_read_decoding_times(video, timeline))
        if len(times_s) > 1:
            check_duration(path, times_s[-1] - times_s[0])
        fps = _estimate_frame_rate(video, np.diff(times_s))
        check_range(path, "frames a second", fps)
        return VideoInfo(
            timeline,
            demuxer=container.format.name.split(",")[0],
            video_index=video.index,
            fps=fps,
            transform=transform,
            has_regular_codec=_has_regular_codec(video, first_frame),
            audio_readers={
                stream.index: AudioStreamReader.from_stream(timeline, stream)
                for stream in audio_streams
                if stream.index in timeline.start_times
            },
            audio_index=audio.index if audio else None,
            track_number=audio_streams.index(audio) + 1 if audio else 0,
            has_unknown_audio=any(stream.codec_context is None for stream in audio_streams),
            corrected=audio is not None and CORRECTED_COMMENT in container.metadata.values(),
        )


def make_unknown_codec_error(path: Path, stream_type: str) -> RecordingError:
    """Return the error for a stream for which FFmpeg has no decoder."""
    return RecordingError(
        f"{path}: its {stream_type} is in an unknown codec. Export it again as H.264 and AAC."
    )


def _check_video_codecs(path: Path, streams: Sequence[Stream]) -> None:
    if streams and all(stream.codec_context is None for stream in streams):
        raise make_unknown_codec_error(path, "video")


def _select_default_stream(streams: Sequence[Stream], timeline: Timeline) -> Stream | None:
    """Of the streams that decode, return the default one, or else the first."""
    from av.stream import Disposition

    decodable = [stream for stream in streams if stream.index in timeline.start_times]
    defaults = [stream for stream in decodable if stream.disposition & Disposition.default]
    return next(iter(defaults + decodable), None)


def _check_stated_duration(container: InputContainer, timeline: Timeline, index: int) -> None:
    """Refuse a long video without reading all of it, if a frame confirms what its header states."""
    import av

    stated_s = (container.duration or 0) / av.time_base
    if stated_s > 60 * MAX_MINUTES:
        time_s, _ = next(timeline.iter_frames(index, stated_s), (None, None))
        check_duration(timeline.path, max(time_s or 0, 1))  # only the upper limit applies


def _has_regular_codec(stream: VideoStream, first_frame: VideoFrame) -> bool:
    codec = stream.codec_context.codec
    is_regular = codec.intra_only or codec.canonical_name in _REGULAR_CODECS
    return is_regular and not first_frame.interlaced_frame


def _read_decoding_times(stream: VideoStream, timeline: Timeline) -> np.ndarray:
    """Return the time of each packet: from a complete index, which saves reading a large file."""
    if 0 < stream.frames == len(stream.index_entries):
        timestamps = [entry.timestamp for entry in stream.index_entries]
        return np.array(timestamps) * float(stream.time_base)
    times_s = timeline.get_packet_table(stream.index).decoding_s
    return times_s[np.isfinite(times_s)]


def _estimate_frame_rate(stream: VideoStream, intervals_s: np.ndarray) -> float:
    """Return the stated rate that matches the median frame interval, which ignores pauses."""
    stated_rates = [float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate]
    if len(intervals_s) < 3:
        return next(iter(stated_rates), 0.0)
    measured_rate = 1 / float(np.median(intervals_s))
    for rate in stated_rates:
        if abs(rate / measured_rate - 1) < _FPS_TOLERANCE:
            return rate
    if stated_rates and measured_rate > _MAX_BURST_RATIO * stated_rates[0]:
        return stated_rates[0]
    return round(measured_rate, 6)


def get_display_transform(stream: VideoStream, first_frame: VideoFrame) -> DisplayTransform:
    """Return the scaling, rotation and mirroring that players apply to `stream`."""
    width = round(first_frame.width * (stream.sample_aspect_ratio or 1))
    height = first_frame.height
    side_data = first_frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return DisplayTransform(width, height)
    # A point (x, y) is displayed at (a x + c y, b x + d y).
    (a, b), (c, d) = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].tolist()
    transposed = abs(b) > abs(a)
    x_scale, y_scale = (c, b) if transposed else (a, d)
    column_step = -1 if x_scale < 0 else 1
    row_step = -1 if y_scale < 0 else 1
    return DisplayTransform(width, height, transposed, column_step, row_step)
