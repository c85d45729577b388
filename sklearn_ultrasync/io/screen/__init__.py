"""Images of a scanner's screen: fan detection, and conversion of the fan to scanlines."""

from ._fan import Fan, make_scan_conversion_matrix, make_scanline_sampling_matrix
from ._fan_detection import find_fan
from ._format import AnonymizedScreenFormat
from ._image import DisplayTransform, PixelLayout, PixelSampler, ScreenImage
from ._source import ScreenSource, drop_damaged_images, select_even_indices

__all__ = [
    "AnonymizedScreenFormat",
    "DisplayTransform",
    "Fan",
    "PixelLayout",
    "PixelSampler",
    "ScreenImage",
    "ScreenSource",
    "drop_damaged_images",
    "find_fan",
    "make_scan_conversion_matrix",
    "make_scanline_sampling_matrix",
    "select_even_indices",
]
