"""Downsampling of ultrasound frames of any geometry to one shape."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

#: A chunk of this many pixels fits in the CPU cache.
_CHUNK_PIXELS = 800_000
_OUTPUTS_PER_BAND = 8


class _Band(NamedTuple):
    """A dense block of the banded matrix of area weights."""

    inputs: slice
    outputs: slice
    weights: np.ndarray


class _SparseWeights(NamedTuple):
    """A matrix in compressed sparse row format, as ``embedding_bag`` takes it."""

    indices: torch.Tensor
    offsets: torch.Tensor
    weights: torch.Tensor


def mean_pool(
    frames: np.ndarray, shape: tuple[int, int], indices: np.ndarray | None = None
) -> np.ndarray:
    """Resize frames by area averaging.

    Scanlines are averaged first, by a sparse product. Each dense product after that covers one band
    of one frame, which is too small for BLAS to start threads that would compete with torch's.

    Parameters
    ----------
    frames : ndarray of shape (frames, scanlines, samples)
    shape : (int, int)
        The output's scanlines and samples.
    indices : ndarray of int, optional
        The frames to resize; by default, all.

    Returns
    -------
    ndarray of float32, of shape (len(indices), *shape)
    """
    frame_count, scanline_count, sample_count = frames.shape
    if indices is None:
        indices = np.arange(frame_count)
    chunk_size = max(1, _CHUNK_PIXELS // (scanline_count * sample_count))
    buffer = torch.empty(chunk_size, scanline_count, sample_count)
    pooled = np.empty((len(indices), *shape), np.float32)
    for start in range(0, len(indices), chunk_size):
        chunk = torch.from_numpy(frames[indices[start : start + chunk_size]])
        rows = buffer[: len(chunk)].copy_(chunk).flatten(0, 1)
        sparse = _make_sparse_weights(scanline_count, shape[0], len(chunk))
        row_means = functional.embedding_bag(
            sparse.indices, rows, sparse.offsets, mode="sum", per_sample_weights=sparse.weights
        )
        scanlines = row_means.numpy().reshape(len(chunk), shape[0], sample_count)
        output = pooled[start : start + chunk_size]
        for band in _make_bands(sample_count, shape[1]):
            np.matmul(scanlines[..., band.inputs], band.weights, out=output[..., band.outputs])
    return pooled


def max_pool(frames: np.ndarray, shape: tuple[int, int], indices: np.ndarray) -> np.ndarray:
    """Max-pool along the scanlines by an integer factor, then area-average to `shape`.

    Parameters
    ----------
    frames : ndarray of uint8, of shape (frames, scanlines, samples)
    shape : (int, int)
        The output's scanlines and samples.
    indices : ndarray of int
        The frames to resize.

    Returns
    -------
    ndarray of uint8, of shape (len(indices), *shape)
    """
    frames = frames[indices]
    factor = max(1, round(frames.shape[2] / shape[1]))
    pooled = frames[:, :, ::factor].copy()
    for phase in range(1, factor):
        samples = frames[:, :, phase::factor]
        maxima = pooled[:, :, : samples.shape[2]]
        np.maximum(maxima, samples, out=maxima)
    if pooled.shape[1:] == shape:
        return pooled
    return np.rint(mean_pool(pooled, shape)).astype(np.uint8)


@lru_cache(maxsize=32)
def _make_area_weights(input_size: int, output_size: int) -> np.ndarray:
    """Return the (input_size, output_size) matrix that averages the inputs under each output."""
    edges = np.linspace(0, input_size, output_size + 1)
    inputs = np.arange(input_size)[:, None]
    overlap = np.minimum(edges[1:], inputs + 1) - np.maximum(edges[:-1], inputs)
    overlap = overlap.clip(min=0)
    return (overlap / overlap.sum(axis=0)).astype(np.float32)


@lru_cache(maxsize=32)
def _make_bands(input_size: int, output_size: int) -> list[_Band]:
    """Split the area weights into the blocks that hold their non-zero entries."""
    weights = _make_area_weights(input_size, output_size)
    bands = []
    for start in range(0, output_size, _OUTPUTS_PER_BAND):
        outputs = slice(start, start + _OUTPUTS_PER_BAND)
        nonzero_rows = np.flatnonzero(weights[:, outputs].any(axis=1))
        inputs = slice(nonzero_rows[0], nonzero_rows[-1] + 1)
        bands.append(_Band(inputs, outputs, weights[inputs, outputs].copy()))
    return bands


@lru_cache(maxsize=256)
def _make_sparse_weights(input_size: int, output_size: int, frame_count: int) -> _SparseWeights:
    """Return the block-diagonal area weights for the rows of `frame_count` stacked frames."""
    weights = _make_area_weights(input_size, output_size).T
    outputs, inputs = np.nonzero(weights)
    indices = (input_size * np.arange(frame_count)[:, None] + inputs).ravel()
    counts = np.tile(np.bincount(outputs), frame_count)
    return _SparseWeights(
        indices=torch.from_numpy(indices),
        offsets=torch.from_numpy(np.cumsum(counts) - counts),
        weights=torch.from_numpy(np.tile(weights[outputs, inputs], frame_count)),
    )
