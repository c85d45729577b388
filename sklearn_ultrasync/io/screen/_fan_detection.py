"""Detect ultrasound fans in images of a scanner's screen.

Each connected region that moves is a candidate. A fan is fitted to it and scored by the
intersection over union (IoU) of the two.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ._fan import Fan, compute_area, compute_mask
from ._fan_fitting import fit_fan

_DOWNSAMPLED_PIXELS = 70_000
_MOTION_THRESHOLD = 0.04  # as a fraction of the 99th percentile of the motion
_MAX_CANDIDATES = 4
_MIN_CANDIDATE_AREA_FRACTION = 0.01
_MIN_IOU = 0.6
_MIN_IOU_GAIN_OVER_BOX = 0.03
_COMPLETE_FAN_IOU = 0.9
_UNAMBIGUOUS_IOU = 0.95  # moving lips can reach 0.9
_MIN_SECONDARY_IOU = 0.85
_MIN_SECONDARY_SCORE_RATIO = 0.55  # to the best score; lips and thumbnails are below it
_MAX_SECONDARY_OVERLAP = 0.2
_BACKGROUND_TOLERANCE_LEVELS = 3
_MIN_BACKGROUND_AREA_FRACTION = 0.05
_BRIGHT_BACKGROUND_LEVEL = 215


class _Candidate(NamedTuple):
    fan: Fan
    iou: float
    score: float


def find_fan(pictures: np.ndarray) -> Fan | None:
    """Find the ultrasound fan in images of a scanner's screen.

    Every region that moves is a candidate. A lip camera or a waveform fills a rectangle, so the
    result is the candidate that a fan fits better than its bounding box does.

    Parameters
    ----------
    pictures : ndarray of shape (images, height, width)
        Grey levels from 0 to 255.

    Returns
    -------
    Fan or None
        None if there is no fan.
    """
    stride = compute_stride(pictures[0].size)
    images = np.clip(pictures[:, ::stride, ::stride], 0, 255).astype(np.uint8)
    return next(iter(find_fans(images, stride)), None)


def compute_stride(pixel_count: int) -> int:
    """Return the downsampling stride for detection in an image of `pixel_count` pixels."""
    return max(1, round(np.sqrt(pixel_count / _DOWNSAMPLED_PIXELS)))


def find_fans(images: np.ndarray, stride: int, *, strict: bool = False) -> list[Fan]:
    """Return all fans by descending score, given uint8 `images` downsampled by `stride`.

    With `strict`, the result is empty unless the best fan is unambiguous.
    """
    motion_mask = _compute_motion_mask(images)
    mean_image = images.sum(axis=0, dtype=np.uint32) / np.float32(len(images))
    label_maps = _label_foreground(mean_image, motion_mask)
    fits = (_fit_region(region, label_maps) for region in _find_moving_regions(motion_mask))
    candidates = sorted(filter(None, fits), key=lambda candidate: -candidate.score)
    if not candidates:
        return []
    best, *others = candidates
    if strict and best.iou < _UNAMBIGUOUS_IOU:
        return []
    fans = [best.fan]
    for fan, iou, score in others:
        if iou > _MIN_SECONDARY_IOU and score > _MIN_SECONDARY_SCORE_RATIO * best.score:
            grid = np.indices(motion_mask.shape, np.float32)
            occupied = np.any([compute_mask(accepted, *grid) for accepted in fans], axis=0)
            if occupied[compute_mask(fan, *grid)].mean() < _MAX_SECONDARY_OVERLAP:
                fans.append(fan)
    return [_scale_fan(fan, stride) for fan in fans]


def _scale_fan(fan: Fan, scale: int) -> Fan:
    return fan._replace(
        x=fan.x * scale, y=fan.y * scale, near=fan.near * scale, far=fan.far * scale
    )


def name_fans(fans: list[Fan]) -> dict[str, Fan]:
    """Name two or more fans by their positions in the image, preserving their order."""
    centres_x = [fan.x for fan in fans]
    centres_y = [fan.y - np.cos(fan.direction) * (fan.near + fan.far) / 2 for fan in fans]
    is_horizontal = np.ptp(centres_x) >= np.ptp(centres_y)
    sides = ("left", "right") if is_horizontal else ("top", "bottom")
    ranks = np.argsort(np.argsort(centres_x if is_horizontal else centres_y))
    if len(fans) == 2:
        names = [f"the {sides[rank]} fan" for rank in ranks]
    else:
        names = [f"fan {rank + 1} from the {sides[0]}" for rank in ranks]
    return dict(zip(names, fans, strict=True))


def _compute_motion_mask(images: np.ndarray) -> np.ndarray:
    """Threshold the deviation from a median. Unlike the variance, it ignores a passing cursor."""
    first, middle, last = images[[0, len(images) // 2, -1]]
    median = np.clip(middle, np.minimum(first, last), np.maximum(first, last))
    deviations = np.maximum(images, median) - np.minimum(images, median)
    motion = deviations.sum(axis=0, dtype=np.uint32)
    return motion > _MOTION_THRESHOLD * np.quantile(motion[::2, ::2], 0.99)


def _apply_opening(mask: np.ndarray, iterations: int) -> np.ndarray:
    """Compute ``ndimage.binary_opening(mask, iterations=iterations)``, ten times as fast."""
    padded = np.pad(mask, 1)  # the border stays False
    flat = padded.reshape(-1)
    width = padded.shape[1]
    erosions = [np.bitwise_and] * iterations
    dilations = [np.bitwise_or] * iterations
    for combine in erosions + dilations:
        vertical = combine(flat[: -2 * width], flat[2 * width :])
        horizontal = combine(flat[width - 1 : -width - 1], flat[width + 1 : -width + 1])
        combine(flat[width:-width], combine(vertical, horizontal), out=flat[width:-width])
    return padded[1:-1, 1:-1]


def _fill_holes(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[1:-1, 1:-1] != labels[0, 0]


def _find_bounding_box(mask: np.ndarray) -> tuple[slice, slice]:
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def _find_moving_regions(motion_mask: np.ndarray) -> list[np.ndarray]:
    """Return a mask for each of the largest connected components."""
    labels, _ = ndimage.label(_apply_opening(motion_mask, 2))
    areas = np.bincount(labels.ravel())[1:]
    min_area = _MIN_CANDIDATE_AREA_FRACTION * motion_mask.size
    largest = np.argsort(-areas)[:_MAX_CANDIDATES]
    return [_fill_holes(labels == index + 1) for index in largest if areas[index] > min_area]


def _label_foreground(mean_image: np.ndarray, motion_mask: np.ndarray) -> list[np.ndarray]:
    """Label the connected components of the foreground, for each plausible background level.

    The shadowed edges of a fan do not move, but they differ from the background.
    """
    tolerance = _BACKGROUND_TOLERANCE_LEVELS
    histogram = np.bincount(np.rint(mean_image[~motion_mask]).astype(int), minlength=256)
    mode = int(histogram.argmax())
    background_levels = [mode]
    # The fan's edges or a panel can be larger than the background, so the second mode counts too.
    histogram[max(0, mode - tolerance) : mode + tolerance + 1] = 0
    if histogram.max() > _MIN_BACKGROUND_AREA_FRACTION * mean_image.size:
        background_levels.append(int(histogram.argmax()))
    masks = [np.abs(mean_image - level) > tolerance for level in background_levels]
    masks.append(mean_image < _BRIGHT_BACKGROUND_LEVEL)
    return [ndimage.label(_apply_opening(mask | motion_mask, 3))[0] for mask in masks]


def _fit_region(region: np.ndarray, label_maps: list[np.ndarray]) -> _Candidate | None:
    """Fit a fan to a moving region and to each foreground component around it; keep the best."""
    region_area = int(np.count_nonzero(region))
    masks_by_area = {region_area: region}
    for labels in label_maps:
        component = _fill_holes(labels == np.bincount(labels[region]).argmax())
        area = int(np.count_nonzero(component))
        is_distinct = all(abs(area / other_area - 1) > 0.02 for other_area in masks_by_area)
        if is_distinct and region_area < area < 0.9 * component.size:
            masks_by_area[area] = component

    candidates = []
    for area, mask in masks_by_area.items():
        box = _find_bounding_box(mask)
        box_iou = area / mask[box].size
        min_iou = max(_MIN_IOU, box_iou + _MIN_IOU_GAIN_OVER_BOX)
        if min_iou < 1:
            fan, iou = fit_fan(mask, box)
            if iou > min_iou:
                score = (iou - box_iou) * iou**4 * area**0.25
                candidates.append(_Candidate(fan, iou, score))

    # The moving part of a fan can itself be a narrower fan, so the largest good fit has priority.
    complete = [candidate for candidate in candidates if candidate.iou > _COMPLETE_FAN_IOU]
    if complete:
        return max(complete, key=lambda candidate: compute_area(candidate.fan))
    return max(candidates, key=lambda candidate: candidate.score, default=None)
