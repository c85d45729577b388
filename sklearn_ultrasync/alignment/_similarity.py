"""Lag correlation of two embedding sequences: a score curve, or a similarity matrix.

A *frame* is an ultrasound embedding and a *step* is an audio embedding. At lag ``k``, frame ``i``
is compared with step ``ratio * i + k``.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..time_map import TimeMap

SCORING_RULES = ("covariance", "distance", "canonical")

_CURVE_CHUNK_FRAMES = 256
_MATRIX_CHUNK_FRAMES = 200
#: What is constant for this long, such as a tongue at rest, carries no timing information.
_TREND_WINDOW_S = 2.0
_BLOCK_S = 0.1
#: A larger matrix gets longer blocks, which bounds the memory of the path search.
_MAX_MATRIX_CELLS = 16_000_000
#: Noise is measured on sums this long: longer than a syllable, shorter than any segment.
_NOISE_WINDOW_S = 2.0
#: The projection between unrelated spaces is fitted on the best of these windows.
_PROJECTION_WINDOW_COUNT = 6
_PROJECTION_WINDOW_S = 6.0


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The two embedding sequences of one utterance. Each starts at the start of its own signal.

    Attributes
    ----------
    ultrasound : ndarray of shape (n_views, n_frames, n_features)
        A view is a variant of the frames, such as mirrored. The first is as recorded.
    audio : ndarray of shape (n_steps, n_features)
        The audio embeddings.
    audible : ndarray of shape (n_steps,)
        False where the audio is digital zero or a beep.
    audio_rate : float
        Audio embeddings per second, which sets the grid of lags.
    ratio : int
        Audio embeddings per ultrasound embedding.
    """

    ultrasound: np.ndarray
    audio: np.ndarray
    audible: np.ndarray
    audio_rate: float
    ratio: int = 1

    def __repr__(self) -> str:
        return (
            f"Embeddings(ultrasound={self.ultrasound.shape} at {self.rate:g} Hz, "
            f"audio={self.audio.shape} at {self.audio_rate:g} Hz)"
        )

    @property
    def rate(self) -> float:
        """Ultrasound embeddings per second."""
        return self.audio_rate / self.ratio

    @property
    def seconds(self) -> float:
        """The duration of the ultrasound."""
        return self.ultrasound.shape[1] / self.rate

    def cut(self, frames: slice, steps: slice = slice(None)) -> Embeddings:
        """Slice both sequences.

        Parameters
        ----------
        frames : slice
            The ultrasound embeddings to keep.
        steps : slice, optional
            The audio embeddings to keep. By default all.

        Returns
        -------
        Embeddings
            Views of the same arrays.
        """
        return replace(
            self,
            ultrasound=self.ultrasound[:, frames],
            audio=self.audio[steps],
            audible=self.audible[steps],
        )


class StreamPair(NamedTuple):
    """One fan, in one orientation, paired with one audio channel.

    Attributes
    ----------
    embeddings : Embeddings
        With one view.
    channel, fan : str
        The names of the two streams.
    mirrored : bool or None
        Whether the frames were mirrored; None if the embedder does not depend on orientation.
    live_mask : ndarray of shape (n_frames,) or None
        False for frozen frames.
    speech_mask : ndarray of shape (n_steps,) or None
        False for audio steps in pauses.
    """

    embeddings: Embeddings
    channel: str = ""
    fan: str = ""
    mirrored: bool | None = None
    live_mask: np.ndarray | None = None
    speech_mask: np.ndarray | None = None

    def slice_audio(self, steps: slice) -> StreamPair:
        """Return the pair with only the audio `steps`."""
        speech_mask = None if self.speech_mask is None else self.speech_mask[steps]
        embeddings = self.embeddings.cut(slice(None), steps)
        return self._replace(embeddings=embeddings, speech_mask=speech_mask)

    def get_speech_mask(self) -> np.ndarray:
        """Return `speech_mask`, or the audible steps if there is none."""
        return self.embeddings.audible if self.speech_mask is None else self.speech_mask


class ScoreCurve(NamedTuple):
    """The score of each constant offset; higher is better.

    Attributes
    ----------
    offsets_ms : ndarray of shape (n_lags,)
        A uniform grid.
    scores : ndarray of shape (n_views, n_lags)
        Minus infinity where the streams do not overlap.
    overlap_s : ndarray of shape (n_lags,)
        The duration of audible audio that overlaps the ultrasound.
    """

    offsets_ms: np.ndarray
    scores: np.ndarray
    overlap_s: np.ndarray


class SimilarityMatrix(NamedTuple):
    """Similarity by time block and lag. A time map is a path with one column for each block.

    Attributes
    ----------
    similarity : ndarray of shape (n_blocks, n_lags)
        Summed dot products, in seconds of perfect agreement.
    weight : ndarray of shape (n_blocks, n_lags)
        Summed products of the norms: the upper bound of `similarity`, and the seconds in which
        both streams vary.
    lags_ms : ndarray of shape (n_lags,)
        A uniform grid.
    block_s : float
        The duration of a block.
    """

    similarity: np.ndarray
    weight: np.ndarray
    lags_ms: np.ndarray
    block_s: float

    @property
    def step_ms(self) -> float:
        """The spacing of the lags."""
        return float(self.lags_ms[1] - self.lags_ms[0])

    @property
    def times_s(self) -> np.ndarray:
        """The ultrasound time of the centre of each block."""
        return (np.arange(len(self.similarity)) + 0.5) * self.block_s

    def compute_shear(self, drift: float | np.ndarray) -> np.ndarray:
        """Return the number of columns that `drift` has added at each block."""
        return np.rint(drift * 1000 * self.times_s / self.step_ms).astype(int)

    def get_columns(self, time_map: TimeMap) -> np.ndarray:
        """Return the path of a time map that has no negative break."""
        lags_ms = 1000 * (time_map.audio_times(self.times_s) - self.times_s)
        return np.rint((lags_ms - self.lags_ms[0]) / self.step_ms).astype(int)

    def get_path_values(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return similarity and weight on paths of shape (..., n_blocks); 0 outside the matrix."""
        in_bounds = (columns >= 0) & (columns < len(self.lags_ms))
        cells = (np.arange(len(self.similarity)), columns * in_bounds)
        return self.similarity[cells] * in_bounds, self.weight[cells] * in_bounds

    def get_audio_values(self, step_values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the element of `step_values` at each block's centre, on paths (..., n_blocks)."""
        first_column_steps = np.rint((1000 * self.times_s + self.lags_ms[0]) / self.step_ms)
        return step_values.take(first_column_steps.astype(int) + columns, mode="clip")

    def sum_windows(self, window_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return similarity and weight summed over consecutive windows of blocks."""
        window_size = max(1, round(window_s / self.block_s))
        starts = np.arange(0, len(self.similarity), window_size)
        return np.add.reduceat(self.similarity, starts), np.add.reduceat(self.weight, starts)

    def estimate_noise(self) -> float:
        """Return the standard deviation of one second's similarity at a wrong lag."""
        return estimate_noise(*self.sum_windows(_NOISE_WINDOW_S))


def estimate_noise(similarity: np.ndarray, weight: np.ndarray) -> float:
    """Return the standard deviation of one second's similarity at a wrong lag.

    Only negative values are used, because the positive half contains the peaks.
    """
    sum_of_squares = 2 * np.square(np.minimum(similarity, 0)).sum()
    return float(np.sqrt(sum_of_squares / max(weight.sum(), 1e-9)))


class _LagGrid(NamedTuple):
    """Consecutive lags, in audio steps, and the one implementation of correlation over them."""

    first_lag: int
    lags_ms: np.ndarray
    ratio: int

    @classmethod
    def from_range(cls, embeddings: Embeddings, low_ms: float, high_ms: float) -> _LagGrid:
        """Return the smallest grid that covers the range."""
        first_lag = math.floor(low_ms / 1000 * embeddings.audio_rate)
        last_lag = math.ceil(high_ms / 1000 * embeddings.audio_rate)
        lags_ms = np.arange(first_lag, last_lag + 1) * 1000 / embeddings.audio_rate
        return cls(first_lag, lags_ms, embeddings.ratio)

    def iter_chunks(
        self, ultrasound: Tensor, audio: Tensor, chunk_size: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield `chunk_size` frames at a time, with the audio steps that any lag pairs with them.

        Row 0 of the steps pairs with the chunk's first frame at the first lag. The audio is
        padded with zeros.
        """
        frame_count = ultrasound.shape[-2]
        lag_count = len(self.lags_ms)
        padded = torch.zeros(self.ratio * (frame_count - 1) + lag_count, audio.shape[1])
        begin, end = np.clip([self.first_lag, self.first_lag + len(padded)], 0, len(audio))
        padded[begin - self.first_lag : end - self.first_lag] = audio[begin:end]
        for start in range(0, frame_count, chunk_size):
            frames = ultrasound[..., start : start + chunk_size, :]
            last_frame = start + frames.shape[-2] - 1
            yield frames, padded[self.ratio * start : self.ratio * last_frame + lag_count]

    def extract_band(self, pairwise_values: Tensor) -> Tensor:
        """Reindex a chunk's (n_views, n_frames, n_steps) as (n_views, n_frames, n_lags)."""
        view_count, frame_count, step_count = pairwise_values.shape
        shape = (view_count, frame_count, len(self.lags_ms))
        strides = (frame_count * step_count, step_count + self.ratio, 1)
        return pairwise_values.contiguous().as_strided(shape, strides)

    def correlate_chunk(self, frames: Tensor, steps: Tensor) -> Tensor:
        """Return the dot product of each frame at each lag, as (n_views, n_frames, n_lags)."""
        return self.extract_band(frames @ steps.T)


def score_lags(embeddings: Embeddings, low_ms: float, high_ms: float, rule: str) -> ScoreCurve:
    """Score every offset from `low_ms` to `high_ms`, in time linear in the recording's length.

    Parameters
    ----------
    embeddings : Embeddings
        The two sequences.
    low_ms, high_ms : float
        The range, which is widened to the grid.
    rule : {"covariance", "distance", "canonical"}
        ``"distance"`` is the paper's: minus the mean Euclidean distance. It favours lags whose
        overlap happens to contain easy windows. ``"covariance"`` sums the dot products of the
        centred sequences and divides by a constant, which does not. ``"canonical"`` is for
        sequences in unrelated spaces: the norm of their cross-covariance matrix.

    Returns
    -------
    ScoreCurve
        ``offsets_ms`` and ``overlap_s`` of shape (n_lags,), and ``scores`` of shape
        (n_views, n_lags).
    """
    grid = _LagGrid.from_range(embeddings, low_ms, high_ms)
    lag_count = len(grid.lags_ms)
    frame_count = embeddings.ultrasound.shape[1]
    ultrasound = torch.as_tensor(embeddings.ultrasound, dtype=torch.float32)
    audio = torch.as_tensor(embeddings.audio, dtype=torch.float32)
    audible = torch.as_tensor(embeddings.audible, dtype=torch.float32)[:, None]
    if rule != "distance":
        ultrasound = _standardise_sequence(ultrasound, torch.ones(frame_count, 1))
        audio = _standardise_sequence(audio, audible)

    total = torch.zeros(())
    pair_counts = torch.zeros(lag_count)
    audio_with_mask = torch.cat([audio, audible], dim=1)
    for frames, steps in grid.iter_chunks(ultrasound, audio_with_mask, _CURVE_CHUNK_FRAMES):
        mask = steps[:, -1].unfold(0, lag_count, grid.ratio)
        pair_counts += mask.sum(dim=0)
        total = total + _sum_chunk(grid, frames, steps[:, :-1], mask, rule)

    max_pair_count = max(1, min(frame_count, len(audio) // grid.ratio))
    if rule == "distance":
        scores = -total / pair_counts
    elif rule == "covariance":
        scores = total / max_pair_count
    else:
        scores = torch.linalg.vector_norm(total, dim=(1, 2)) / max_pair_count
    scores = scores.masked_fill(pair_counts == 0, -np.inf).double()
    return ScoreCurve(grid.lags_ms, scores.numpy(), pair_counts.numpy() / embeddings.rate)


def _standardise_sequence(vectors: Tensor, mask: Tensor) -> Tensor:
    """Scale (..., n, d) to mean 0 and mean squared norm 1 where `mask` is 1; the rest becomes 0."""
    count = mask.sum().clamp(min=1)
    mean = (vectors * mask).sum(dim=-2, keepdim=True) / count
    centred = (vectors - mean) * mask
    mean_square = centred.square().sum(dim=(-2, -1), keepdim=True) / count
    return centred / mean_square.sqrt().clamp(min=1e-6)


def _sum_chunk(grid: _LagGrid, frames: Tensor, steps: Tensor, mask: Tensor, rule: str) -> Tensor:
    """Sum the statistic of `rule` over the frames of one chunk, for each lag."""
    if rule == "covariance":
        return grid.correlate_chunk(frames, steps).sum(dim=1)
    if rule == "canonical":
        lagged_steps = steps.unfold(0, len(grid.lags_ms), grid.ratio)
        return torch.einsum("vni,njl->vijl", frames, lagged_steps)
    distances = grid.extract_band(torch.cdist(frames, steps[None]))
    return (distances * mask).sum(dim=1)


def compute_similarity(
    embeddings: Embeddings, low_ms: float, high_ms: float, block_s: float = _BLOCK_S
) -> SimilarityMatrix:
    """Return the similarity matrix of detrended embeddings, on the lags of :func:`score_lags`."""
    grid = _LagGrid.from_range(embeddings, low_ms, high_ms)
    frame_count = embeddings.ultrasound.shape[1]
    block_size = max(1, round(block_s * embeddings.rate))
    block_size *= math.ceil(frame_count / block_size * len(grid.lags_ms) / _MAX_MATRIX_CELLS)
    chunk_size = block_size * max(1, _MATRIX_CHUNK_FRAMES // block_size)

    def correlate_blocks(ultrasound: Tensor, audio: Tensor) -> np.ndarray:
        rows = []
        for frames, steps in grid.iter_chunks(ultrasound, audio, chunk_size):
            products = grid.correlate_chunk(frames, steps)[0]
            rows.append(products.unflatten(0, (-1, block_size)).sum(dim=1))
        return torch.cat(rows).div_(embeddings.rate).numpy()

    padded = np.pad(embeddings.ultrasound[0], ((0, -frame_count % block_size), (0, 0)))
    ultrasound = torch.from_numpy(padded)[None]
    audio = torch.from_numpy(embeddings.audio)
    ultrasound_norms = torch.linalg.vector_norm(ultrasound, dim=-1, keepdim=True)
    audio_norms = torch.linalg.vector_norm(audio, dim=-1, keepdim=True)
    return SimilarityMatrix(
        similarity=correlate_blocks(ultrasound, audio),
        weight=correlate_blocks(ultrasound_norms, audio_norms),
        lags_ms=grid.lags_ms,
        block_s=block_size / embeddings.rate,
    )


def prepare_embeddings(pair: StreamPair, rule: str, range_ms: tuple[float, float]) -> Embeddings:
    """Return the pair's embeddings detrended, and in one space, so that dot products compare them.

    Under the ``"canonical"`` rule, the common space is fitted at the best lag in `range_ms`.
    """
    detrended = _detrend_embeddings(pair.embeddings, pair.live_mask)
    if rule != "canonical":
        return detrended
    return _detrend_embeddings(_project_to_common_space(detrended, *range_ms), pair.live_mask)


def _detrend_embeddings(embeddings: Embeddings, live_mask: np.ndarray | None) -> Embeddings:
    (ultrasound,) = embeddings.ultrasound
    ultrasound = detrend_sequence(ultrasound, embeddings.rate, live_mask)
    audio = detrend_sequence(embeddings.audio, embeddings.audio_rate, embeddings.audible)
    return replace(embeddings, ultrasound=ultrasound[None], audio=audio)


def detrend_sequence(
    vectors: np.ndarray, rate: float, valid_mask: np.ndarray | None = None
) -> np.ndarray:
    """Subtract the moving average of (n, d), and scale to a norm of about 1 where it varies.

    Rows that are False in `valid_mask` become 0.
    """
    if valid_mask is None:
        valid_mask = np.ones(len(vectors), bool)
    mask = valid_mask[:, None].astype(np.float32)
    window_size = round(_TREND_WINDOW_S * rate)
    vectors = vectors.astype(np.float32) * mask
    masked_mean = ndimage.uniform_filter1d(vectors, window_size, axis=0)
    valid_fraction = ndimage.uniform_filter1d(mask, window_size, axis=0)
    vectors = (vectors - masked_mean / np.maximum(valid_fraction, 1e-3)) * mask
    power = np.einsum("ij,ij->i", vectors, vectors)
    # Weighting the power by itself keeps a long rest from lowering its mean.
    mean_power = np.square(power).sum() / max(power.sum(), 1e-12)
    return vectors / np.float32(max(np.sqrt(mean_power), 1e-6))


def get_audio_at_lag(embeddings: Embeddings, frames: np.ndarray, lag_ms: float) -> np.ndarray:
    """Return the audio embedding for each index in `frames` at one lag; 0 outside the audio."""
    steps = embeddings.ratio * frames + round(lag_ms / 1000 * embeddings.audio_rate)
    return get_audio_at_times(embeddings, steps / embeddings.audio_rate)


def get_audio_at_times(embeddings: Embeddings, times_s: np.ndarray) -> np.ndarray:
    """Return the audio embedding nearest to each time; 0 outside the audio and for NaN."""
    steps = np.rint(np.nan_to_num(times_s * embeddings.audio_rate, nan=-1)).astype(int)
    in_bounds = (steps >= 0) & (steps < len(embeddings.audio))
    return embeddings.audio[steps * in_bounds] * in_bounds[:, None]


def _project_to_common_space(embeddings: Embeddings, low_ms: float, high_ms: float) -> Embeddings:
    """Project both sequences by the SVD of the cross-covariance of the best window and lag."""
    window_size = round(_PROJECTION_WINDOW_S * embeddings.rate)
    frame_count = embeddings.ultrasound.shape[1]
    start_limit = min(
        max(1, frame_count - window_size // 2), _PROJECTION_WINDOW_COUNT * window_size
    )
    covariances = []
    for start in range(0, start_limit, window_size):
        stop = min(start + window_size, frame_count)
        start_ms = 1000 * start / embeddings.rate
        window = embeddings.cut(slice(start, stop))
        curve = score_lags(window, low_ms + start_ms, high_ms + start_ms, "canonical")
        best_lag_ms = curve.offsets_ms[curve.scores.argmax()]
        audio = get_audio_at_lag(window, np.arange(stop - start), best_lag_ms)
        covariances.append(np.einsum("ni,nj->ij", window.ultrasound[0], audio))
    covariance = max(covariances, key=np.linalg.norm)
    left, singular_values, right = np.linalg.svd(covariance, full_matrices=False)
    scale = np.sqrt(singular_values)
    return replace(
        embeddings,
        ultrasound=np.einsum("vni,ik->vnk", embeddings.ultrasound, left * scale),
        audio=np.einsum("mj,jk->mk", embeddings.audio, right.T * scale),
    )
