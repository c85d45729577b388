"""The DICOM cine loop as a recording format and an ultrasound source."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...exceptions import RecordingError, RecordingWarning
from ...limits import check_duration, check_range
from ...utterance import Utterance
from .._files import DirectoryListing
from .._format_base import Metadata, ReadOptions
from .._sidecars import MISSING_AUDIO_HINT, find_sidecar_audio
from ..screen import (
    AnonymizedScreenFormat,
    ScreenImage,
    ScreenSource,
    drop_damaged_images,
    select_even_indices,
)
from ._decoder import FrameDecoder, check_transfer_syntax
from ._header import (
    EXPORT_HINT,
    get_display_transform,
    get_frame_intervals_ms,
    get_mm_per_pixel,
    get_stated_frame_count,
    parse_acquisition_time,
    read_header,
    translate_parse_errors,
)
from ._pixel_data import PixelData, open_pixel_data

_SUFFIXES = (".dcm", ".dicom", ".dic", ".ima")
_PREAMBLE_BYTES = 128
_MAGIC = b"DICM"
_MAX_INTERVAL_DEVIATION = 0.25  # relative to the median; a larger one is a dropped frame


@dataclass(frozen=True)
class DicomLoop(ScreenSource):
    """The fan in a DICOM cine loop.

    Attributes
    ----------
    times_s : tuple of float
        The time of each stored image, from the first. A damaged image keeps its time and its
        number, and is interpolated like a dropped frame.
    recorded_at : float or None
        The scanner's clock as POSIX time, which serves only to order clips.
    """

    masks_text = True
    times_s: tuple[float, ...] = field(default=(), repr=False, compare=False)
    recorded_at: float | None = field(default=None, repr=False)

    @property
    def frame_times(self) -> np.ndarray:
        return np.array(self.times_s)

    def get_stated_duration(self) -> float:
        return self.times_s[-1]

    def iter_images(self) -> Iterator[ScreenImage]:
        return drop_damaged_images(self.path, self._decode_images(range(len(self.times_s))))

    def sample_images(self, count: int) -> Iterator[ScreenImage]:
        images = self._decode_images(select_even_indices(len(self.times_s), count))
        return drop_damaged_images(self.path, images, warn=False)

    def _decode_images(self, indices: Iterable[int]) -> Iterator[ScreenImage | None]:
        with open_pixel_data(self.path) as pixel_data:
            decoder = FrameDecoder(pixel_data)
            transform = get_display_transform(pixel_data.header)
            for index in indices:
                grey = decoder.decode_grey(index)
                if grey is None:
                    yield None
                else:
                    yield ScreenImage.from_grey(self.times_s[index], grey, transform)


class DicomFormat(AnonymizedScreenFormat):
    """A DICOM cine loop with a sidecar audio file."""

    source_type = DicomLoop

    def matches_path(self, path: Path, directory: DirectoryListing) -> bool:
        if not _is_dicom(path):
            return False
        # Still images and DICOMDIR are skipped, unless the user evidently expects a row for one.
        is_named_by_user = path.name not in directory.names
        with suppress(RecordingError):  # a damaged file is an unreadable recording
            has_audio = find_sidecar_audio(directory, _get_recording_name(path)) is not None
            return is_named_by_user or has_audio or _is_loop(path)
        return True

    def read(
        self, path: Path, directory: DirectoryListing, options: ReadOptions, metadata: Metadata
    ) -> Utterance:
        loop = _open_loop(path, options)
        name = _get_recording_name(path)
        audio = options.recorder or find_sidecar_audio(directory, name)
        if audio is None:
            raise RecordingError(f"{path}: no audio; {name}.wav is needed. {MISSING_AUDIO_HINT}")
        metadata = metadata | {"name": name}
        return Utterance(loop, audio, None, **metadata)


def _get_recording_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in _SUFFIXES else path.name


def _is_dicom(path: Path) -> bool:
    """Check the name, which has a DICOM suffix, no suffix, or the dotted numbers of a UID."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    if path.suffix[1:2].isalpha() or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(_PREAMBLE_BYTES + len(_MAGIC))[_PREAMBLE_BYTES:] == _MAGIC
    return False


def _is_loop(path: Path) -> bool:
    """Return whether a file states or stores several frames, or is a loop's truncated header."""
    with translate_parse_errors(path), path.open("rb") as file:
        header = read_header(file)
        if get_stated_frame_count(header) > 1:
            return True
        if "Rows" not in header:
            sop_class = getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", "")
            return not sop_class or "Multi-frame" in sop_class
    # A file that states one frame and cannot be indexed is taken for a still, such as an icon.
    with suppress(RecordingError), open_pixel_data(path) as pixel_data:
        return len(pixel_data.frames) > 1
    return False


def _open_loop(path: Path, options: ReadOptions) -> DicomLoop:
    with open_pixel_data(path) as pixel_data:
        header = pixel_data.header
        frame_count = len(pixel_data.frames)
        _check_frames(path, pixel_data)
        intervals_s = get_frame_intervals_ms(path, header, frame_count, options.fps) / 1000
        # The intervals are rounded, so the rate derives from the mean of the typical ones.
        median_s = np.quantile(intervals_s, 0.5, method="higher")
        is_typical = np.abs(intervals_s / median_s - 1) < _MAX_INTERVAL_DEVIATION
        fps = 1 / float(intervals_s[is_typical].mean())
        check_range(path, "frames a second", fps)
        check_duration(path, float(intervals_s.sum()))
        recorded_at = parse_acquisition_time(header)
        mm_per_pixel = get_mm_per_pixel(header)
    times_s = (0.0, *np.cumsum(intervals_s).tolist())
    return DicomLoop(path, fps, options.fan, times_s, recorded_at, mm_per_pixel=mm_per_pixel)


def _check_frames(path: Path, pixel_data: PixelData) -> None:
    """Check that the frames are a decodable loop within the limits, and warn if some are lost."""
    header = pixel_data.header
    frame_count = len(pixel_data.frames)
    stated_count = get_stated_frame_count(header)
    if frame_count == stated_count == 1:
        raise RecordingError(f"{path}: it holds a still picture, and a cine loop is needed.")
    if frame_count:
        check_transfer_syntax(path, header)
    if frame_count < 2:
        raise RecordingError(f"{path}: it holds no pictures, or is cut off. {EXPORT_HINT}")
    check_range(path, "frames in a loop or a folder", frame_count)
    if frame_count < stated_count:
        message = f"{path}: it states {stated_count} frames and holds only {frame_count}."
        warnings.warn(message, RecordingWarning, stacklevel=2)
