"""The ultrasound stream: frames at a lower rate and resolution."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from ..exceptions import RecordingError
from ..nn import max_pool, mean_pool
from ..sources import UltrasoundSource
from ..utterance import Utterance
from ..validation import check_number, check_option, check_pair
from ._base import StatelessTransformer
from ._cache import CacheSetting, create_cache_directory
from ._features import Features, Stream, convert_to_features, interpolate_steps

#: A decimation factor within this relative distance of an integer is rounded to it.
_INTEGER_FACTOR_TOLERANCE = 0.02
#: From this rate the nearest frame is within 5 ms, so interpolation is unnecessary.
_MIN_NEAREST_FRAME_FPS = 100
#: The intensity statistics come from about this many frames.
_INTENSITY_SAMPLE_FRAMES = 64
#: Pooling fewer frames takes less time than passing them to another thread.
_MIN_PARALLEL_FRAMES = 64


class UltrasoundDecimator(StatelessTransformer):
    """Reduce the frame rate and the size of the ultrasound.

    The defaults are the paper's: of 63 x 412 frames at about 121.5 fps, keep one in five and
    take the maximum over (1, 3). Other rates and geometries come out in the same shape, so a
    corpus can mix them.

    Parameters
    ----------
    frame_rate : float, default=24.3
        Frames per second in the output.
    shape : (int, int), default=(63, 138)
        Scanlines and samples in the output.
    pooling : {"max", "mean"}, default="max"
        ``"max"`` selects the nearest frames and max-pools their samples. ``"mean"``
        averages areas, and interpolates between frames that are more than 10 ms apart.
    intensity : (float, float), optional
        Scale each recording's pixels to this mean and standard deviation.
    cache : bool or path-like, default=True
        Where features are stored for later epochs, folds, grid points and worker processes.
        True is a private directory that only training writes to, and that is deleted at exit.
        A path is a persistent directory. False recomputes them, which makes training slow.

    See Also
    --------
    MFCCWindower : The next step.

    Examples
    --------
    >>> from sklearn_ultrasync.datasets import make_utterances
    >>> X = make_utterances(1, 1, shape=(63, 412), random_state=0)
    >>> frames, rate = UltrasoundDecimator().transform(X)[0].ultrasound()
    >>> frames.shape[1:], rate
    ((63, 138), 24.3)
    """

    def __init__(
        self,
        *,
        frame_rate: float = 24.3,
        shape: tuple[int, int] = (63, 138),
        pooling: str = "max",
        intensity: tuple[float, float] | None = None,
        cache: CacheSetting = True,
    ) -> None:
        self.frame_rate = frame_rate
        self.shape = shape
        self.pooling = pooling
        self.intensity = intensity
        self.cache = cache

    @with_callbacks
    def fit(self, X: Iterable[Utterance | Features], y: object = None) -> Self:
        """Check the parameters and the input.

        Parameters
        ----------
        X : list of Utterance
            The recordings.
        y : ignored
            Present for the scikit-learn API.

        Returns
        -------
        self
        """
        with self._report_fit(X, y):
            create_cache_directory(self.cache)
            self.transform(X)
        return self

    def transform(self, X: Iterable[Utterance | Features]) -> list[Features]:
        """Define the ultrasound stream of each utterance. No file is read.

        Parameters
        ----------
        X : list of Utterance
            The recordings.

        Returns
        -------
        list of preprocessing.Features
            One for each utterance.
        """
        extractor = self._make_extractor()
        return [
            replace(features, frame_extractor=extractor, frame_cache=self.cache)
            for features in convert_to_features(X)
        ]

    def transform_frames(self, frames: ArrayLike, fps: float) -> Stream:
        """Decimate one array of frames.

        Parameters
        ----------
        frames : array-like of shape (frames, scanlines, samples)
            As for :meth:`Utterance.from_arrays`.
        fps : float
            Their rate in Hz.

        Returns
        -------
        preprocessing.Stream
            Values of shape (decimated frames, scanlines, samples), and their rate.
        """
        return Features(Utterance.from_arrays(frames, fps), self._make_extractor()).ultrasound()

    def _make_extractor(self) -> FrameExtractor:
        """Validate the parameters and normalise their types, so equal values share a cache key."""
        check_number(self, "frame_rate", low=5, high=200)
        check_pair(self, "shape", low=4, high=1024)
        check_option(self, "pooling", ("max", "mean"))
        intensity = None
        if self.intensity is not None:
            check_pair(self, "intensity", low=0, high=255)
            intensity = (float(self.intensity[0]), float(self.intensity[1]))
        shape = (int(self.shape[0]), int(self.shape[1]))
        return FrameExtractor(float(self.frame_rate), shape, self.pooling, intensity)


@dataclass(frozen=True)
class FrameExtractor:
    """Computes the ultrasound stream from the validated parameters of an UltrasoundDecimator."""

    frame_rate: float
    shape: tuple[int, int]
    pooling: str
    intensity: tuple[float, float] | None

    def get_output_rate(self, source: UltrasoundSource) -> float:
        """Return the frames per second of :meth:`extract`.

        It can differ slightly from `frame_rate`: the paper keeps exactly one frame in five,
        whatever a file's own rate.
        """
        if self.pooling != "max":
            return self.frame_rate
        try:
            factor = source.fps / self.frame_rate
        except RecordingError:
            return self.frame_rate  # the audio stream needs this rate, and may still be readable
        if abs(factor - round(factor)) < _INTEGER_FACTOR_TOLERANCE * factor:
            return source.fps / round(factor)
        return self.frame_rate

    def count_frames(self, source: UltrasoundSource) -> int:
        """Return the length of :meth:`extract`, from the duration of `source`."""
        input_count = round(source.duration * source.fps)
        factor = source.fps / self.get_output_rate(source)
        if not self._selects_nearest_frames(source):
            return int((input_count - 1) / factor) + 1
        return int((np.rint(np.arange(input_count / factor + 1) * factor) < input_count).sum())

    def _selects_nearest_frames(self, source: UltrasoundSource) -> bool:
        return self.pooling == "max" or source.fps >= _MIN_NEAREST_FRAME_FPS

    def extract(self, source: UltrasoundSource, executor: Executor | None = None) -> np.ndarray:
        """Decimate and pool the frames of a source.

        Parameters
        ----------
        source : UltrasoundSource
            It is read block by block.
        executor : Executor, optional
            Pools half of each block in parallel.

        Returns
        -------
        ndarray of shape (frames, scanlines, samples)
            uint8 after max pooling without `intensity`, and otherwise float16.
        """
        factor = source.fps / self.get_output_rate(source)
        if self._selects_nearest_frames(source):
            blocks = self._pool_nearest_frames(source, factor, executor)
        else:
            blocks = _resample_blocks(self._pool_nearest_frames(source, 1, executor), factor)
        if self.intensity is None:
            return np.concatenate([_convert_to_storage_dtype(block) for block in blocks])
        return _normalise_intensity(np.concatenate(list(blocks)), *self.intensity)

    def _pool_nearest_frames(
        self, source: UltrasoundSource, factor: float, executor: Executor | None
    ) -> Iterator[np.ndarray]:
        """Yield blocks of the pooled frames whose indices are nearest to multiples of `factor`."""
        pool = max_pool if self.pooling == "max" else mean_pool
        block_start = 0
        for block in source.iter_blocks():
            block_stop = block_start + len(block)
            output_indices = np.arange(max(block_start - 1, 0) // factor, block_stop // factor + 1)
            indices = np.rint(output_indices * factor).astype(int) - block_start
            indices = indices[(indices >= 0) & (indices < len(block))]
            if executor is not None and len(indices) >= _MIN_PARALLEL_FRAMES:
                first_half, second_half = np.array_split(indices, 2)
                future = executor.submit(pool, block, self.shape, second_half)
                yield pool(block, self.shape, first_half)
                yield future.result()
            else:
                yield pool(block, self.shape, indices)
            block_start = block_stop


def _resample_blocks(blocks: Iterable[np.ndarray], factor: float) -> Iterator[np.ndarray]:
    """Yield blocks of frames interpolated at each multiple of `factor`."""
    input_count = 0
    output_start = 0
    previous_frame = None
    for block in blocks:
        # An output frame can lie between the previous block and this one.
        frames = block if previous_frame is None else np.concatenate([previous_frame, block])
        input_count += len(block)
        first_index = input_count - len(frames)
        output_stop = int((input_count - 1) / factor) + 1
        positions = np.arange(output_start, output_stop) * factor - first_index
        yield interpolate_steps(frames, positions).numpy()
        previous_frame = frames[-1:]
        output_start = output_stop


def _convert_to_storage_dtype(frames: np.ndarray) -> np.ndarray:
    if frames.dtype == np.uint8:
        return frames
    return torch.from_numpy(frames).half().numpy()


def _normalise_intensity(frames: np.ndarray, target_mean: float, target_std: float) -> np.ndarray:
    sample = frames[:: max(1, len(frames) // _INTENSITY_SAMPLE_FRAMES)]
    gain = target_std / max(float(sample.std()), 1e-3)
    bias = target_mean - gain * float(sample.mean())
    return (frames * np.float32(gain) + np.float32(bias)).astype(np.float16)
