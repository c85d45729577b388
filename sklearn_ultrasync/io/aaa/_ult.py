"""``.ult`` files: uint8 frames of shape (scanlines, samples), without a header."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...exceptions import RecordingError, RecordingWarning
from ...limits import check_ultrasound
from ...sources import Sector, UltrasoundSource
from .._files import FileSource, translate_read_errors

_BLOCK_BYTES = 32_000_000
_AUTOCORRELATION_FRAMES = 4
_MAX_AUTOCORRELATION_VALUES = 500_000
_MIN_AUTOCORRELATION_PEAK = 0.2


@dataclass(frozen=True)
class UltFile(FileSource, UltrasoundSource):
    """The frames of an ``.ult`` file, memory-mapped in blocks of bounded size.

    Attributes
    ----------
    shape : tuple of int
        The number of scanlines, and of samples on each.
    fps : float
        The frame rate.
    sector : Sector
        The geometry of the scanlines.
    parameter_path : pathlib.Path
        The parameter file that states these values.
    """

    shape: tuple[int, int]
    fps: float
    sector: Sector = field(repr=False)
    parameter_path: Path = field(repr=False)

    @property
    def _frame_bytes(self) -> int:
        return math.prod(self.shape)

    def _get_file_size(self) -> int:
        with translate_read_errors(self.path):
            return self.path.stat().st_size

    @property
    def duration(self) -> float:
        return self._get_file_size() / self._frame_bytes / self.fps

    @property
    def frame_times(self) -> np.ndarray:
        return np.arange(self._get_file_size() // self._frame_bytes) / self.fps

    def iter_blocks(self) -> Iterator[np.ndarray]:
        with translate_read_errors(self.path), self.path.open("rb") as file:
            file_size = self._get_file_size()
            frame_count, remainder = divmod(file_size, self._frame_bytes)
            if remainder:
                self._check_frame_shape(file, frame_count)
            check_ultrasound(self.path, frame_count, *self.shape, fps=self.fps)
            if remainder:
                message = f"{self.path}: the last frame is incomplete and was left out."
                warnings.warn(message, RecordingWarning, stacklevel=2)
            block_frames = max(1, _BLOCK_BYTES // self._frame_bytes)
            for start in range(0, frame_count, block_frames):
                shape = (min(block_frames, frame_count - start), *self.shape)
                yield np.asarray(np.memmap(file, np.uint8, "r", start * self._frame_bytes, shape))

    def _check_frame_shape(self, file: BinaryIO, frame_count: int) -> None:
        """Distinguish a wrong `shape` from a truncated file, given a partial last frame."""
        is_consistent = frame_count >= 1
        if frame_count >= _AUTOCORRELATION_FRAMES:
            file.seek((frame_count - _AUTOCORRELATION_FRAMES) // 2 * self._frame_bytes)
            content = file.read(_AUTOCORRELATION_FRAMES * self._frame_bytes)
            is_consistent = _has_period(np.frombuffer(content, np.uint8), self._frame_bytes)
        if not is_consistent:
            raise RecordingError(
                f"{self.path}: its size does not fit frames of {self.shape[0]} x {self.shape[1]}. "
                f"Check NumVectors and PixPerVector in {self.parameter_path.name}."
            )


def _has_period(data: np.ndarray, frame_bytes: int) -> bool:
    """Return whether the autocorrelation of `data` peaks at a multiple of `frame_bytes`.

    Consecutive frames are similar, so the peak is at the true frame size.
    """
    pool_size = math.ceil(len(data) / _MAX_AUTOCORRELATION_VALUES)
    values = data[: len(data) // pool_size * pool_size].reshape(-1, pool_size).mean(axis=1)
    period = frame_bytes / pool_size
    power = np.abs(np.fft.rfft(values - values.mean(), 2 * len(values))) ** 2
    lags = np.arange(int(period / 3), int(3 * period))
    autocorrelation = np.fft.irfft(power)[lags]
    if autocorrelation.max() <= _MIN_AUTOCORRELATION_PEAK * values.var() * len(values):
        return True  # featureless frames have no peak, and the estimate reports them later
    peak_lag = lags[np.argmax(autocorrelation)]
    return bool(abs(peak_lag - period * round(peak_lag / period)) < 1)


def write_ult(target: Path, frames: Iterable[np.ndarray]) -> None:
    """Write uint8 `frames` of shape (scanlines, samples) to an ``.ult`` file."""
    with target.open("wb") as file:
        file.writelines(frame.tobytes() for frame in frames)
