"""A screen image in its decoder's memory layout. Only the sampled pixels are converted."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

#: The lookup table from limited-range luma (16 to 235) to full range (0 to 255).
_FULL_RANGE_TABLE = (
    np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8).tobytes()
)


class DisplayTransform(NamedTuple):
    """How players display a stream: scaled to square pixels, then transposed and mirrored.

    `width` and `height` are the scaled size. A step of -1 mirrors that axis of the display.
    """

    width: int
    height: int
    transposed: bool = False
    column_step: int = 1
    row_step: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        """The number of displayed rows and columns."""
        return (self.width, self.height) if self.transposed else (self.height, self.width)


class PixelLayout(NamedTuple):
    """The arrangement of an image's luma in a buffer."""

    transform: DisplayTransform
    width: int
    height: int
    row_bytes: int
    limited_range: bool = False


class ScreenImage(NamedTuple):
    """One image as a flat uint8 buffer, with its time in seconds from the first image."""

    time_s: float
    data: np.ndarray
    layout: PixelLayout

    @classmethod
    def from_grey(
        cls, time_s: float, grey: np.ndarray, transform: DisplayTransform | None = None
    ) -> ScreenImage:
        """Wrap uint8 grey levels of shape (height, width), by default displayed as stored."""
        height, width = grey.shape
        layout = PixelLayout(transform or DisplayTransform(width, height), width, height, width)
        return cls(time_s, grey.ravel(), layout)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of displayed rows and columns."""
        return self.layout.transform.shape


class _PixelIndices(NamedTuple):
    offsets: np.ndarray  # of each point's pixel in the buffer
    outside: np.ndarray  # the flat indices of the points that are outside the image


class PixelSampler:
    """Nearest-neighbour sampling of the same displayed points in many images.

    Parameters
    ----------
    rows, columns : ndarray
        The coordinates of the points, which broadcast to the shape of the result.
    exclude : ndarray of bool of shape (height, width), optional
        Displayed pixels that are read as 0, like the points outside the image.
    """

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, exclude: np.ndarray | None = None
    ) -> None:
        if exclude is not None:
            excluded = ndimage.map_coordinates(exclude, [rows, columns], order=0, mode="nearest")
            rows = np.where(excluded, -len(exclude), rows)  # a row outside the image
        self._rows = rows
        self._columns = columns
        self._indices: dict[PixelLayout, _PixelIndices] = {}

    def __call__(self, image: ScreenImage) -> np.ndarray:
        """Return the uint8 grey level of `image` at each point, in full range."""
        indices = self._indices.get(image.layout)
        if indices is None:
            indices = self._indices[image.layout] = self._compute_indices(image.layout)
        values = image.data.take(indices.offsets, mode="wrap")  # "wrap" skips the bounds check
        if len(indices.outside):
            values.reshape(-1)[indices.outside] = 0
        if image.layout.limited_range:
            full_range = values.tobytes().translate(_FULL_RANGE_TABLE)
            return np.frombuffer(full_range, np.uint8).reshape(values.shape)
        return values

    def _compute_indices(self, layout: PixelLayout) -> _PixelIndices:
        transform = layout.transform
        row_count, column_count = transform.shape
        rows = self._rows if transform.row_step > 0 else row_count - 1 - self._rows
        columns = self._columns if transform.column_step > 0 else column_count - 1 - self._columns
        if transform.transposed:
            rows, columns = columns, rows
        y = np.floor((rows + 0.5) * (layout.height / transform.height)).astype(np.intp)
        x = np.floor((columns + 0.5) * (layout.width / transform.width)).astype(np.intp)
        inside = (y >= 0) & (y < layout.height) & (x >= 0) & (x < layout.width)
        offsets = np.where(inside, y * layout.row_bytes + x, 0)
        return _PixelIndices(offsets, np.flatnonzero(~inside))
