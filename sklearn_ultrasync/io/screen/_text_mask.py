"""Detect burned-in text, which can name a patient, in images from the whole of a recording.

Echoes flicker and are blurred laterally. Text persists and has sharp vertical strokes. Text that
appears in only part of a recording is not detected.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import ndimage

from ._image import PixelSampler, ScreenImage

_IMAGE_COUNT = 16
_MIN_DISTINCT_IMAGES = 8
_DENSE_IMAGE_COUNT = 128
_MIN_BRIGHT_LEVEL = 100
_MAX_CONSTANT_RANGE_LEVELS = 2
#: Radii as fractions of the image height.
_BRIGHT_RADIUS_FRACTION = 0.012  # enough to merge adjacent letters
_STROKE_RADIUS_FRACTION = 0.006
_LETTER_RADIUS_FRACTION = 0.02
#: A stroke scores 1 at this contrast, or at this multiple of its own temporal spread if greater.
_MIN_CONTRAST_LEVELS = 14
_MIN_CONTRAST_TO_SPREAD = 1.5
#: The same for the temporal spread of its neighbours.
_MIN_NEIGHBOUR_SPREAD_LEVELS = 16
_MIN_NEIGHBOUR_SPREAD_RATIO = 3
_WEAK_STROKE_SCORE = 0.6
_MIN_STROKE_DENSITY = 0.03  # an isolated stroke is a static echo


def compute_text_mask(sample_images: Callable[[int], Iterable[ScreenImage]]) -> np.ndarray:
    """Mask the displayed pixels on and near text. `sample_images` takes the number of images."""
    # Repeats of a frozen image would make its echoes seem persistent.
    images = _select_distinct_pixels(sample_images(_IMAGE_COUNT))
    if len(images) < _MIN_DISTINCT_IMAGES:
        images = _select_distinct_pixels(sample_images(_DENSE_IMAGE_COUNT))
    sorted_levels = np.sort(images, axis=0)
    is_constant = sorted_levels[-1] - sorted_levels[0] <= _MAX_CONSTANT_RANGE_LEVELS
    bright_mask = _mask_bright_marks(is_constant & (sorted_levels[0] >= _MIN_BRIGHT_LEVEL))
    is_masked = bright_mask & is_constant  # a noisy stroke has a halo, and needs a wider margin
    score = _score_strokes(sorted_levels)
    strong_mask = _mask_letters(score >= 1, is_masked)
    weak_mask = _mask_letters(score >= _WEAK_STROKE_SCORE, is_masked)
    # Hysteresis along each row follows a line of text across echoes of its own grey level.
    line_mask = ndimage.binary_propagation(strong_mask, np.ones((1, 3)), weak_mask)
    return np.asarray(bright_mask | line_mask)


def _select_distinct_pixels(images: Iterable[ScreenImage]) -> list[np.ndarray]:
    """Return the displayed pixels of each image that differs from the previous one."""
    distinct: list[np.ndarray] = []
    for image in images:
        if not distinct:
            sample_all = PixelSampler(*np.indices(image.shape))
        pixels = sample_all(image)
        if not distinct or not np.array_equal(pixels, distinct[-1]):
            distinct.append(pixels)
    return distinct


def _mask_bright_marks(is_mark: np.ndarray) -> np.ndarray:
    """Mask the bright and constant pixels, which can form marks of any size, with a margin."""
    radius = max(2, round(_BRIGHT_RADIUS_FRACTION * len(is_mark)))
    return np.asarray(ndimage.maximum_filter(is_mark, 2 * radius + 1))


def _score_strokes(sorted_levels: np.ndarray) -> np.ndarray:
    """Score each pixel as part of a thin vertical stroke, of any grey level and despite JPEG noise.

    A stroke either differs persistently from its horizontal neighbours, or flickers less.
    """
    image_count = len(sorted_levels)
    trim_count = image_count // 8
    quantile_indices = [trim_count, image_count // 2, -1 - trim_count]
    low, median, high = sorted_levels[quantile_indices].astype(np.float32)
    spread = high - low
    window = (1, 2 * max(2, round(_STROKE_RADIUS_FRACTION * len(median))) + 1)

    contrast = np.maximum(
        ndimage.white_tophat(median, window), ndimage.black_tophat(median, window)
    )
    contrast_score = contrast / np.maximum(_MIN_CONTRAST_LEVELS, _MIN_CONTRAST_TO_SPREAD * spread)
    neighbour_spread = ndimage.grey_closing(spread, window)
    min_spread = np.maximum(_MIN_NEIGHBOUR_SPREAD_LEVELS, _MIN_NEIGHBOUR_SPREAD_RATIO * spread)
    score = np.maximum(contrast_score, neighbour_spread / min_spread)
    return np.asarray(ndimage.grey_opening(score, (2, 1)))  # a stroke is at least two pixels high


def _mask_letters(is_stroke: np.ndarray, is_masked: np.ndarray) -> np.ndarray:
    """Mask a box of about two letters around each clustered stroke outside `is_masked`."""
    radius = max(4, round(_LETTER_RADIUS_FRACTION * len(is_stroke)))
    box = (2 * radius + 1, 4 * radius + 1)
    is_clustered = ndimage.uniform_filter(is_stroke.astype(np.float32), box) > _MIN_STROKE_DENSITY
    return np.asarray(ndimage.maximum_filter(is_stroke & is_clustered & ~is_masked, box))
