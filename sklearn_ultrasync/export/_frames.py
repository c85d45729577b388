"""Read stored frames, and draw them as a fan. Images and videos have the same geometry."""

from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import chain

import numpy as np

from ..io import ScreenSource, make_scan_conversion_matrix
from ..sources import Sector, UltrasoundSource

FAN_HEIGHT_PIXELS = 480

_get_scan_conversion_matrix = lru_cache(maxsize=2)(make_scan_conversion_matrix)


def iter_stored_frames(
    source: UltrasoundSource, indices: Container[int] | None = None
) -> Iterator[np.ndarray]:
    """Yield (scanlines, samples) for each stored frame, or for those at `indices`."""
    if isinstance(source, ScreenSource):  # its blocks are resampled to a constant rate
        return source.iter_stored_frames(indices)
    frames = chain.from_iterable(source.iter_blocks())
    return (frame for index, frame in enumerate(frames) if indices is None or index in indices)


def draw_fan(frame: np.ndarray, sector: Sector, height: int | None = None) -> np.ndarray:
    """Scan-convert (scanlines, samples) to an upright uint8 image of `height` rows."""
    height = height or FAN_HEIGHT_PIXELS
    matrix, image_shape = _get_scan_conversion_matrix(sector, frame.shape, height)
    pixels = matrix @ frame.astype(np.float32).ravel()
    pixels += 0.5
    return pixels.astype(np.uint8).reshape(image_shape)
