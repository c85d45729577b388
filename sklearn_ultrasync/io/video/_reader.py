"""The ultrasound and audio sources of a video."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from ...exceptions import RecordingError
from ...sources import AudioSource, make_channel_names
from .._audio_stream import AudioStreamReader, collect_samples
from .._files import FileSource
from ..screen import DisplayTransform, PixelLayout, ScreenImage, ScreenSource
from ._container import VideoInfo, probe_video

if TYPE_CHECKING:
    from av import VideoFrame

#: Pixel formats whose first plane is 8-bit luma.
_PLANAR_LUMA_FORMAT = re.compile(r"yuv[aj]?4\d\dp|nv12|nv21|gray")
_SAMPLED_SEGMENTS = 8
_MIN_SEEKING_DURATION_S = 20  # a shorter video is sampled by decoding all of it
_MAX_SAMPLING_FPS = 30  # frames at a higher rate are too similar to reveal motion


class _ImageConverter:
    """Converts the frames of one stream to screen images, without a copy if possible."""

    def __init__(self, transform: DisplayTransform) -> None:
        from av.video.reformatter import ColorRange, VideoReformatter

        self._transform = transform
        self._reformatter = VideoReformatter()
        self._full_range = ColorRange.JPEG

    def convert_frame(self, time_s: float, frame: VideoFrame) -> ScreenImage:
        pixel_format = frame.format.name
        plane = frame.planes[0]
        is_bottom_up = plane.line_size < 0
        if is_bottom_up or not _PLANAR_LUMA_FORMAT.fullmatch(pixel_format):
            grey = self._reformatter.reformat(frame, format="gray").to_ndarray()
            return ScreenImage.from_grey(time_s, grey, self._transform)
        is_full_range = (
            pixel_format.startswith(("yuvj", "gray")) or frame.color_range == self._full_range
        )
        layout = PixelLayout(
            self._transform, plane.width, plane.height, plane.line_size, not is_full_range
        )
        return ScreenImage(time_s, np.frombuffer(plane, np.uint8), layout)


def _decode_video(
    info: VideoInfo, start_s: float = 0.0, options: Mapping[str, str] | None = None
) -> Iterator[tuple[float, VideoFrame]]:
    """Yield each frame with its time. One without a timestamp follows the previous by a period."""
    time_s = -1 / info.fps
    for stored_s, frame in info.timeline.iter_frames(info.video_index, start_s, options):
        time_s = time_s + 1 / info.fps if stored_s is None else stored_s
        yield time_s, cast("VideoFrame", frame)


@lru_cache(maxsize=256)
def _read_frame_times(path: Path, version: object) -> np.ndarray:
    """Return the time of each frame that decodes. `version` is only part of the cache key."""
    info = probe_video(path)
    times_s = info.predict_frame_times()
    if times_s is not None:
        return times_s
    frames = _decode_video(info, options={"skip_loop_filter": "all"})
    return np.array([time_s for time_s, _ in frames])


@dataclass(frozen=True)
class VideoFile(ScreenSource):
    """The fan in a video. Time 0 is the first frame that decodes."""

    @property
    def frame_times(self) -> np.ndarray:
        return _read_frame_times(self.path, self.get_version()).copy()

    def get_stated_duration(self) -> float:
        return probe_video(self.path).duration_s

    def read_range(self, start: int, stop: int) -> np.ndarray:
        return self._convert_range(self.iter_images(start / self.fps), start, stop)

    def iter_images(self, start_s: float = 0.0) -> Iterator[ScreenImage]:
        """Yield every stored image, from one at or before `start_s` on."""
        info = probe_video(self.path)
        converter = _ImageConverter(info.transform)
        # Pooling removes block artefacts, and no other frame is predicted from these.
        for time_s, frame in _decode_video(info, start_s, {"skip_loop_filter": "noref"}):
            yield converter.convert_frame(time_s, frame)

    def sample_images(self, count: int) -> Iterator[ScreenImage]:
        info = probe_video(self.path)
        converter = _ImageConverter(info.transform)
        duration_s = info.duration_s
        segment_count = _SAMPLED_SEGMENTS if duration_s > _MIN_SEEKING_DURATION_S else 1
        is_sequential = segment_count == 1 and duration_s
        sampling_fps = count / duration_s if is_sequential else _MAX_SAMPLING_FPS
        step = max(1, int(self.fps / sampling_fps))
        for segment_index in range(segment_count):
            frames = _decode_video(info, segment_index * duration_s / segment_count)
            for time_s, frame in islice(frames, 0, step * count // segment_count, step):
                yield converter.convert_frame(time_s, frame)


@dataclass(frozen=True)
class VideoAudio(FileSource, AudioSource):
    """The audio track of a video that players select.

    Attributes
    ----------
    track : int
        The number of the track, counted from 1.
    """

    track: int = field(default=1, repr=False)

    def _get_reader(self) -> AudioStreamReader:
        info = probe_video(self.path)
        if info.audio_index is None:
            raise RecordingError(f"{self.path}: it holds no sound that can be read.")
        return info.audio_readers[info.audio_index]

    @property
    def channel_names(self) -> list[str]:
        channel_count = self._get_reader().extent.channel_count
        return make_channel_names(channel_count, f"sound track {self.track}")

    @property
    def duration(self) -> float:
        return self._get_reader().extent.seconds

    def read(self) -> tuple[np.ndarray, float]:
        return self._get_reader().read()

    def read_range(self, start_s: float, end_s: float) -> tuple[np.ndarray, float]:
        reader = self._get_reader()
        _, channel_count, sample_rate = reader.extent
        blocks = reader.iter_blocks(round(start_s * sample_rate))
        sample_count = round((end_s - start_s) * sample_rate)
        return collect_samples(blocks, sample_count, channel_count), sample_rate
