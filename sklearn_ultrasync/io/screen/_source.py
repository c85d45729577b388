"""The ultrasound source for screen images: detect the fan, sample it, and resample in time."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import batched, chain, islice
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from ...exceptions import RecordingError, RecordingWarning
from ...limits import check_duration
from ...sources import Sector, UltrasoundSource
from .._files import FileSource
from ._fan import Fan, compute_scanline_points, make_scanline_sampling_matrix
from ._fan_detection import compute_stride, find_fans, name_fans
from ._image import PixelSampler, ScreenImage
from ._text_mask import compute_text_mask

_FRAME_SHAPE = (64, 192)  # scanlines, samples
_EXPORT_SCANLINES = 128
_MAX_EXPORT_SAMPLES = 1024
_BLOCK_FRAMES = 256
_DETECTION_IMAGES = 16
#: A clip up to this length is decoded once: its first images are buffered during fan detection.
_MAX_SINGLE_PASS_IMAGES = 3000
_MAX_CACHED_FRAMES = 2 * _MAX_SINGLE_PASS_IMAGES  # a header can understate the length
_MAX_BUFFER_BYTES = 128_000_000
_SHORT_PREFIX_S = 1.0  # sufficient if it shows an unambiguous fan
_LONG_PREFIX_S = 6.0  # sufficient if it shows any fan
_MAX_INTERPOLATED_PERIODS = 3.5  # over a longer gap the last frame is repeated, as in a player
_INTERPOLATION_STEPS = 16  # weights are quantised, so timestamp jitter causes no interpolation
_MAX_FROZEN_CHANGE_LEVELS = 0.05  # the mean range of a pixel's grey level on a frozen screen
#: The fan of a frozen screen. It is outside the image, so that no text is sampled.
_OFFSCREEN_FAN = Fan(-1000, -1000, 15, 100, 0.9)


class _TimedFrame(NamedTuple):
    time_s: float
    frame: np.ndarray


class _Detection(NamedTuple):
    """The fans by descending score (none if frozen), and the first fan's frames if cached."""

    fans: list[Fan]
    frames: list[_TimedFrame] | None = None


@dataclass(frozen=True)
class ScreenSource(FileSource, UltrasoundSource):
    """The fan in timestamped screen images, as scanlines at a constant frame rate.

    Attributes
    ----------
    fps : float
        The frame rate to which the images are resampled.
    fan : Fan or None
        The position of the fan. By default it is detected.
    mm_per_pixel : float or None
        The side of a displayed pixel, the unit of `fan`, in millimetres. None if it is unknown.
    """

    fps: float
    fan: Fan | None = None
    mm_per_pixel: float | None = field(default=None, repr=False, kw_only=True)
    #: Whether the screen can show patient data, so that text inside the fan is always masked.
    masks_text: ClassVar[bool] = False

    @abstractmethod
    def iter_images(self) -> Iterator[ScreenImage]:
        """Yield every stored image."""

    @abstractmethod
    def sample_images(self, count: int) -> Iterator[ScreenImage]:
        """Yield about `count` images that are distributed over the whole recording."""

    @abstractmethod
    def get_stated_duration(self) -> float:
        """Return the duration that is known without decoding, or 0."""

    @property
    def duration(self) -> float:
        return self.get_stated_duration() or super().duration

    @property
    def sector(self) -> Sector:
        return self.locate_fan().sector

    def locate_fan(self) -> Fan:
        """Return the fan that the user specified, or else the detected fan with the best score."""
        return next(iter(self._get_detection().fans), _OFFSCREEN_FAN)

    def get_fan_sources(self) -> dict[str, UltrasoundSource]:
        fans = self._get_detection().fans
        if len(fans) < 2:
            return {}
        return {name: replace(self, fan=fan) for name, fan in name_fans(fans).items()}

    def iter_blocks(self) -> Iterator[np.ndarray]:
        cached_frames = self._get_detection().frames
        frames = cached_frames or self._sample_scanlines(
            self.locate_fan(), self._iter_checked_images()
        )
        return _stack_blocks(_resample_frames(frames, self.fps))

    def get_export_shape(self) -> tuple[int, int]:
        """Return the numbers of scanlines and samples that preserve the images' resolution."""
        fan = self.locate_fan()
        sample_count = np.clip(round(fan.far - fan.near), _FRAME_SHAPE[1], _MAX_EXPORT_SAMPLES)
        return _EXPORT_SCANLINES, int(sample_count)

    def iter_export_blocks(self) -> Iterator[np.ndarray]:
        """Return :meth:`iter_blocks` in the export shape, with bilinear interpolation."""
        convert = self._make_export_converter()
        frames = (_TimedFrame(each.time_s, convert(each)) for each in self._iter_checked_images())
        return _stack_blocks(_resample_frames(frames, self.fps))

    def iter_stored_frames(self, indices: Container[int] | None = None) -> Iterator[np.ndarray]:
        """Yield the stored images in the export shape, without resampling in time.

        Parameters
        ----------
        indices : container of int, optional
            Indices of :attr:`frame_times`. By default all.

        Yields
        ------
        ndarray of shape (scanlines, samples)
            The fan with its text masked. A damaged image is replaced by an adjacent one.
        """
        convert = self._make_export_converter()
        images = self._iter_checked_images()
        image = next(images)
        next_image: ScreenImage | None = image
        for index, time_s in enumerate(self.frame_times):
            if next_image is not None and next_image.time_s < time_s + 0.5 / self.fps:
                image = next_image
                next_image = next(images, None)
            if indices is None or index in indices:
                yield convert(image)

    def _make_export_converter(self) -> Callable[[ScreenImage], np.ndarray]:
        """Return the function from an image to scanlines. It masks text in every format."""
        shape = self.get_export_shape()
        text_mask = _detect_text(self, self.get_version())
        height, width = text_mask.shape
        rows, columns = np.mgrid[:height, :width]
        sample_all = PixelSampler(rows, columns, exclude=text_mask)
        matrix = make_scanline_sampling_matrix(self.locate_fan(), text_mask.shape, shape)

        def convert_image(image: ScreenImage) -> np.ndarray:
            values = matrix @ sample_all(image).ravel()
            return np.asarray(values + 0.5).astype(np.uint8).reshape(shape)

        return convert_image

    def _convert_range(self, images: Iterable[ScreenImage], start: int, stop: int) -> np.ndarray:
        """Return :meth:`read_range`, given `images` that begin at or before frame `start`."""
        timed_frames = self._sample_scanlines(self.locate_fan(), images)
        frames = islice(_resample_frames(timed_frames, self.fps, start), max(0, stop - start))
        return np.array(list(frames), np.uint8).reshape(-1, *_FRAME_SHAPE)

    def _get_detection(self) -> _Detection:
        return _Detection([self.fan]) if self.fan else _detect_fans(self, self.get_version())

    def _sample_scanlines(self, fan: Fan, images: Iterable[ScreenImage]) -> Iterator[_TimedFrame]:
        text_mask = _detect_text(self, self.get_version()) if self.masks_text else None
        sample = PixelSampler(*compute_scanline_points(fan, _FRAME_SHAPE), exclude=text_mask)
        return (_TimedFrame(image.time_s, sample(image)) for image in images)

    def _iter_checked_images(self) -> Iterator[ScreenImage]:
        image = None
        for image in self.iter_images():
            check_duration(self.path, max(image.time_s, 1))  # only the upper limit applies
            yield image
        if image is None:
            raise RecordingError(f"{self.path}: it holds no pictures.")


def select_even_indices(length: int, count: int) -> list[int]:
    """Return up to `count` evenly spaced indices from 0 to ``length - 1``."""
    return np.unique(np.linspace(0, length - 1, count).round().astype(int)).tolist()


def drop_damaged_images(
    path: Path, images: Iterable[ScreenImage | None], *, warn: bool = True
) -> Iterator[ScreenImage]:
    """Yield the images that are not None. Raise RecordingError if there is no such image."""
    image_count = 0
    damaged_count = 0
    for image in images:
        image_count += 1
        if image is None:
            damaged_count += 1
        else:
            yield image
    if damaged_count == image_count:
        raise RecordingError(f"{path}: its pictures are damaged. Export it again.")
    if damaged_count and warn:
        warnings.warn(
            f"{path}: damaged pictures ({damaged_count} of {image_count}) count as dropped frames.",
            RecordingWarning,
            stacklevel=2,
        )


@lru_cache(maxsize=6)
def _detect_text(source: ScreenSource, version: object) -> np.ndarray:
    """Return the text mask. `version` is only part of the cache key."""
    return compute_text_mask(source.sample_images)


@lru_cache(maxsize=6)
def _detect_fans(source: ScreenSource, version: object) -> _Detection:
    """Detect the fans, in the first seconds if possible. `version` is only part of the key."""
    if not 0 < source.get_stated_duration() * source.fps <= _MAX_SINGLE_PASS_IMAGES:
        return _Detection(_search_whole_recording(source))
    images = source._iter_checked_images()
    prefix: list[ScreenImage] = []
    _extend_buffer(prefix, images, _SHORT_PREFIX_S)
    fans = _search_buffer(prefix, _DETECTION_IMAGES, strict=True)
    if not fans and _extend_buffer(prefix, images, _LONG_PREFIX_S):
        fans = _search_buffer(prefix, 2 * _DETECTION_IMAGES, strict=False)
    if not fans:
        fans = _search_whole_recording(source)
    if not fans:
        return _Detection(fans)
    all_frames = source._sample_scanlines(fans[0], chain(prefix, images))
    frames = list(islice(all_frames, _MAX_CACHED_FRAMES + 1))
    return _Detection(fans, frames if len(frames) <= _MAX_CACHED_FRAMES else None)


def _extend_buffer(buffer: list[ScreenImage], images: Iterator[ScreenImage], end_s: float) -> bool:
    """Append `images` up to `end_s`. Return False if the memory limit was reached first."""
    for image in images:
        buffer.append(image)
        if len(buffer) * len(image.data) > _MAX_BUFFER_BYTES:
            return False
        if image.time_s >= end_s and len(buffer) >= _DETECTION_IMAGES:
            break
    return True


def _search_buffer(buffer: list[ScreenImage], count: int, *, strict: bool) -> list[Fan]:
    selected = (buffer[index] for index in select_even_indices(len(buffer), count))
    return find_fans(*_downsample_images(selected), strict=strict)


def _search_whole_recording(source: ScreenSource) -> list[Fan]:
    images, stride = _downsample_images(source.sample_images(2 * _DETECTION_IMAGES))
    if not len(images):
        raise RecordingError(f"{source.path}: it holds no pictures.")
    fans = find_fans(images, stride)
    if fans or np.ptp(images, axis=0).mean() < _MAX_FROZEN_CHANGE_LEVELS:
        return fans
    raise RecordingError(
        f"{source.path}: no ultrasound fan was found in the picture. Give its place with "
        "--fan X Y NEAR FAR HALF_ANGLE, or with load_utterances(fan=...)."
    )


def _downsample_images(images: Iterable[ScreenImage]) -> tuple[np.ndarray, int]:
    """Return an array of shape (images, rows, columns) for fan detection, and its stride."""
    downsampled = []
    sample = None
    stride = 1
    for image in images:
        if sample is None:
            height, width = image.shape
            stride = compute_stride(height * width)
            sample = PixelSampler(*np.ogrid[:height:stride, :width:stride])
        downsampled.append(sample(image))
    return np.array(downsampled), stride


def _stack_blocks(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return map(np.array, batched(frames, _BLOCK_FRAMES, strict=False))


def _resample_frames(
    frames: Iterable[_TimedFrame], fps: float, start: int = 0
) -> Iterator[np.ndarray]:
    """Yield the frame at ``index / fps`` for each index from `start`, by linear interpolation."""
    period_s = 1 / fps
    index = start
    previous = None
    for time_s, frame in frames:
        previous_s, previous_frame = previous or (time_s - period_s, frame)
        if time_s - previous_s > _MAX_INTERPOLATED_PERIODS * period_s:
            previous_s = time_s - period_s
        while index * period_s <= time_s + 0.1 * period_s:
            elapsed_s = max(0.0, index * period_s - previous_s)
            fraction = min(1.0, elapsed_s / max(time_s - previous_s, 1e-6))
            yield _interpolate_frames(previous_frame, frame, fraction)
            index += 1
        previous = _TimedFrame(time_s, frame)


def _interpolate_frames(first: np.ndarray, second: np.ndarray, fraction: float) -> np.ndarray:
    weight = round(fraction * _INTERPOLATION_STEPS)
    if weight == 0:
        return first
    if weight == _INTERPOLATION_STEPS:
        return second
    total = np.multiply(first, _INTERPOLATION_STEPS - weight, dtype=np.uint16)
    total += np.multiply(second, weight, dtype=np.uint16)
    return ((total + _INTERPOLATION_STEPS // 2) // _INTERPOLATION_STEPS).astype(np.uint8)
