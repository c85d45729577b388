"""The DICOM tags that describe images, their times and their scale. No other tag is read."""

import calendar
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ...exceptions import RecordingError
from .._files import translate_read_errors
from ..screen import DisplayTransform

if TYPE_CHECKING:
    from pydicom import Dataset, FileDataset

EXPORT_HINT = "Export the loop again, uncompressed or as JPEG."
_IMAGE_TAGS = ("NumberOfFrames", "Rows", "Columns", "PhotometricInterpretation")
_SAMPLE_TAGS = ("SamplesPerPixel", "PlanarConfiguration")
_BIT_TAGS = ("BitsAllocated", "BitsStored", "PixelRepresentation")
_SCALE_TAGS = ("PixelAspectRatio", "SequenceOfUltrasoundRegions")
_INTERVAL_TAGS = ("FrameIncrementPointer", "FrameTime", "FrameTimeVector")
_RATE_TAGS = ("CineRate", "RecommendedDisplayFrameRate")
_DATE_TAGS = ("AcquisitionDateTime", "ContentDate", "ContentTime")
_PALETTE_TAGS = tuple(
    template.format(f"{colour}PaletteColorLookupTable")
    for colour in ("Red", "Green", "Blue")
    for template in ("{}Descriptor", "{}Data", "Segmented{}Data")
)
_PIXEL_TAGS = _IMAGE_TAGS + _SAMPLE_TAGS + _BIT_TAGS + _SCALE_TAGS + _PALETTE_TAGS
_TIME_TAGS = _INTERVAL_TAGS + _RATE_TAGS + _DATE_TAGS
_FRAME_TIME_TAG = 0x0018_1063
_CENTIMETRES = 3  # a code of PhysicalUnitsXDirection and PhysicalUnitsYDirection
_MAX_SCALE_RATIO = 1.02


@contextmanager
def translate_parse_errors(
    path: Path, cause: str = "its DICOM header is damaged"
) -> Iterator[None]:
    """Replace pydicom's messages by `cause`, because they can quote patient data."""
    with translate_read_errors(path):
        try:
            yield
        except RecordingError, MemoryError, PermissionError, FileNotFoundError, Warning:
            raise
        except Exception:  # pydicom raises arbitrary types for damaged data
            raise RecordingError(f"{path}: {cause}. {EXPORT_HINT}") from None


def read_header(file: BinaryIO) -> FileDataset:
    """Read the tags that this package uses, and stop before the pixel data."""
    import pydicom

    return pydicom.dcmread(file, stop_before_pixels=True, specific_tags=[*_PIXEL_TAGS, *_TIME_TAGS])


def get_stated_frame_count(header: Dataset) -> int:
    """Return NumberOfFrames, or 1 if it is missing or invalid."""
    with suppress(ValueError, TypeError):
        return max(1, int(header.get("NumberOfFrames")))
    return 1


def get_frame_intervals_ms(
    path: Path, header: Dataset, frame_count: int, fps: float | None
) -> np.ndarray:
    """Return the time from each frame to the next. `fps` is the user's option."""
    interval_count = frame_count - 1
    frame_time_ms = float(header.get("FrameTime") or 0)
    pointers = np.atleast_1d(header.get("FrameIncrementPointer") or [])
    if not (frame_time_ms > 0 and _FRAME_TIME_TAG in pointers):
        vector_ms = np.atleast_1d(np.array(header.get("FrameTimeVector") or [], float))
        if len(vector_ms) >= frame_count:
            vector_ms = vector_ms[1:frame_count]  # the first frame has an increment too, of 0
        if len(vector_ms) == interval_count and vector_ms.min() >= 0 and np.median(vector_ms) > 0:
            return vector_ms
    if frame_time_ms > 0:
        return np.full(interval_count, frame_time_ms)
    rate = header.get("CineRate") or fps or header.get("RecommendedDisplayFrameRate")
    if rate:
        return np.full(interval_count, 1000 / float(rate))
    raise RecordingError(
        f"{path}: it states no FrameTime, CineRate or FrameTimeVector for its {frame_count} "
        "frames. Give its rate with --fps."
    )


def parse_acquisition_time(header: Dataset) -> float | None:
    """Return the scanner's clock as POSIX time, or None unless it has a date and a time."""
    from pydicom.valuerep import DT

    content_time = f"{header.get('ContentDate') or ''}{header.get('ContentTime') or ''}"
    text = str(header.get("AcquisitionDateTime") or content_time)
    if len(text.partition(".")[0]) <= len("YYYYMMDD"):
        return None
    with suppress(ValueError):
        return float(calendar.timegm(DT(text).timetuple()))
    return None


def get_display_transform(header: Dataset) -> DisplayTransform:
    """Return the scaling to square pixels."""
    pixel_height, pixel_width = header.get("PixelAspectRatio") or (1, 1)
    aspect_ratio = pixel_width / pixel_height if pixel_height and pixel_width else 1
    return DisplayTransform(round(header.Columns * aspect_ratio), header.Rows)


def get_mm_per_pixel(header: Dataset) -> float | None:
    """Return the scale of the displayed image, if all of its spatial regions agree on one."""
    width_ratio = header.Columns / get_display_transform(header).width
    scales_mm = []
    for region in header.get("SequenceOfUltrasoundRegions") or []:
        units = {region.get("PhysicalUnitsXDirection"), region.get("PhysicalUnitsYDirection")}
        if units != {_CENTIMETRES}:  # such as an ECG trace or M-mode
            continue
        right = region.get("RegionLocationMaxX1") or 0
        bottom = region.get("RegionLocationMaxY1") or 0
        if right > header.Columns or bottom > header.Rows:  # resized after its calibration
            return None
        scales_mm.append(10 * abs(region.get("PhysicalDeltaY") or 0))
        scales_mm.append(10 * abs(region.get("PhysicalDeltaX") or 0) * width_ratio)
    if scales_mm and 0 < max(scales_mm) < _MAX_SCALE_RATIO * min(scales_mm):
        return float(scales_mm[0])
    return None
