"""The geometry of the ultrasound fan, and conversion between scanlines and image pixels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...sources import Sector

_MARGIN_PIXELS = 4


class Fan(NamedTuple):
    """The position of the fan in an image, in pixels from its top left corner.

    Attributes
    ----------
    x, y : float
        The apex, where the fan's straight edges would meet. It can be outside the image.
    near, far : float
        The radii of the inner and the outer arc.
    half_angle : float
        Radians from the middle of the fan to either edge.
    direction : float
        Radians clockwise from straight up to the middle of the fan: pi if the probe is on top.
    """

    x: float
    y: float
    near: float
    far: float
    half_angle: float
    direction: float = 0.0

    @property
    def sector(self) -> Sector:
        """The shape of the fan, without its position and size."""
        return Sector(self.half_angle, self.near / self.far)


def compute_area(fan: Fan) -> float:
    """Return the area of `fan` in pixels."""
    return fan.half_angle * (fan.far**2 - fan.near**2)


def _convert_to_polar(
    fan: Fan, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the angle from the middle of `fan` and the radius of image points."""
    angle = np.arctan2(columns - fan.x, fan.y - rows) - fan.direction
    wrapped_angle = (angle + np.pi) % (2 * np.pi) - np.pi
    return wrapped_angle, np.hypot(columns - fan.x, fan.y - rows)


def compute_mask(fan: Fan, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return whether each image point is inside `fan`."""
    angle, radius = _convert_to_polar(fan, rows, columns)
    return (np.abs(angle) < fan.half_angle) & (radius > fan.near) & (radius < fan.far)


def compute_scanline_points(fan: Fan, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the image row and column of each point of a frame of (scanlines, samples)."""
    scanline_count, sample_count = shape
    angle = fan.direction + np.linspace(-fan.half_angle, fan.half_angle, scanline_count)[:, None]
    radius = np.linspace(fan.near, fan.far, sample_count)
    return fan.y - radius * np.cos(angle), fan.x + radius * np.sin(angle)


def _make_bilinear_matrix(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return the matrix that interpolates a flattened image at points, with 0 outside it."""
    height, width = shape
    rows = rows.reshape(-1, 1)
    columns = columns.reshape(-1, 1)
    corner_rows = np.floor(rows) + np.array([0, 0, 1, 1])
    corner_columns = np.floor(columns) + np.array([0, 1, 0, 1])
    weights = (1 - np.abs(corner_rows - rows)) * (1 - np.abs(corner_columns - columns))
    inside = (corner_rows >= 0) & (corner_rows < height)
    inside &= (corner_columns >= 0) & (corner_columns < width)
    point_indices = np.nonzero(inside)[0]
    pixel_indices = (corner_rows * width + corner_columns)[inside].astype(np.int64)
    return sparse.csr_array(
        (weights[inside].astype(np.float32), (point_indices, pixel_indices)),
        shape=(rows.size, height * width),
    )


def make_scanline_sampling_matrix(
    fan: Fan, image_shape: tuple[int, int], shape: tuple[int, int]
) -> sparse.csr_array:
    """Make the linear map from a flattened image to flattened scanlines.

    Parameters
    ----------
    fan : Fan
        The position of the fan in the image.
    image_shape : tuple of int
        The height and width of the image.
    shape : tuple of int
        The number of scanlines, and of samples on each.

    Returns
    -------
    sparse array of shape (scanlines * samples, height * width)
        Bilinear interpolation weights.
    """
    return _make_bilinear_matrix(*compute_scanline_points(fan, shape), image_shape)


def make_scan_conversion_matrix(
    sector: Sector, shape: tuple[int, int], height: int
) -> tuple[sparse.csr_array, tuple[int, int]]:
    """Make the linear map from flattened scanlines to a flattened image of an upright fan.

    Parameters
    ----------
    sector : Sector
        The geometry of the scanlines.
    shape : tuple of int
        The number of scanlines, and of samples on each.
    height : int
        The height of the image in pixels.

    Returns
    -------
    matrix : sparse array of shape (height * width, scanlines * samples)
        Bilinear interpolation weights.
    image_shape : tuple of int
        The height and the width. The width is even, as video encoders require.
    """
    scanline_count, sample_count = shape
    far = (height - 2 * _MARGIN_PIXELS) / (1 - sector.near * np.cos(sector.half_angle))
    width = 2 * round(far * np.sin(sector.half_angle) + _MARGIN_PIXELS)
    fan = Fan(width / 2, far + _MARGIN_PIXELS, sector.near * far, far, sector.half_angle)
    angle, radius = _convert_to_polar(fan, *np.indices((height, width)))
    scanline = (angle / fan.half_angle + 1) / 2 * (scanline_count - 1)
    sample = (radius - fan.near) / (fan.far - fan.near) * (sample_count - 1)
    return _make_bilinear_matrix(scanline, sample, shape), (height, width)
