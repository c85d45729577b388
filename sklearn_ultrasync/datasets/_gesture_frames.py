"""The input of a gesture classifier: a frame, its recording's mean frame, and context frames."""

from typing import NamedTuple

import numpy as np

from ..utterance import Utterance

#: Channel 0 is the frame and channel 1 the mean frame. The others are at these times from it.
CONTEXT_MS = (-80.0, -40.0, 40.0, 80.0)
#: The default (scanlines, samples) of a frame.
FRAME_SHAPE = (64, 64)
MEAN_CHANNEL = 1


class ResizedFrames(NamedTuple):
    """All frames of one recording, resized to a common shape.

    Attributes
    ----------
    frames : ndarray of shape (n_frames, scanlines, samples)
        The uint8 frames.
    mean : ndarray of shape (scanlines, samples)
        Their uint8 mean.
    fps : float
        The frame rate.
    """

    frames: np.ndarray
    mean: np.ndarray
    fps: float

    @classmethod
    def read(cls, utterance: Utterance, shape: tuple[int, int]) -> ResizedFrames:
        """Read and resize the frames of a recording, one block at a time.

        Parameters
        ----------
        utterance : Utterance
            The recording.
        shape : (int, int)
            The scanlines and samples of the result.

        Returns
        -------
        ResizedFrames
        """
        blocks = [resize_frames(block, shape) for block in utterance.ultrasound.iter_blocks()]
        frames = np.concatenate(blocks)
        mean_frame = np.rint(frames.mean(axis=0)).astype(np.uint8)
        return cls(frames, mean_frame, utterance.fps)

    def get_indices_between(self, first: float, last: float) -> np.ndarray:
        """Return the frame indices in a closed range, and always the one nearest its midpoint.

        Parameters
        ----------
        first, last : float
            Fractional frame indices.

        Returns
        -------
        ndarray of shape (n_indices,)
            Ascending. Indices outside the recording are omitted.
        """
        in_range = np.arange(np.ceil(first), np.floor(last) + 1)
        midpoint = round((first + last) / 2)
        indices = np.union1d(in_range, midpoint).astype(int)
        return indices[(indices >= 0) & (indices < len(self.frames))]

    def samples(self, indices: np.ndarray, context_ms: tuple[float, ...] | None) -> np.ndarray:
        """Return the classifier's input for each frame index.

        Parameters
        ----------
        indices : ndarray of shape (n_indices,)
            Frame indices.
        context_ms : tuple of float or None
            The times of the context frames. They are clipped to the recording.

        Returns
        -------
        ndarray of shape (n_indices, n_channels, scanlines, samples)
            There is no channel axis if `context_ms` is None.
        """
        if context_ms is None:
            return self.frames[indices]
        index_offsets = np.rint(get_channel_times(context_ms) * self.fps).astype(int)
        channel_indices = np.clip(indices[:, None] + index_offsets, 0, len(self.frames) - 1)
        samples = self.frames[channel_indices]
        samples[:, MEAN_CHANNEL] = self.mean
        return samples


def get_channel_times(context_ms: tuple[float, ...]) -> np.ndarray:
    """Return each channel's time in seconds from the frame, with 0 for the mean frame."""
    return np.array([0, 0, *context_ms]) / 1000


def resize_frames(frames: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Area-pool (frames, scanlines, samples) to `shape`, and round to uint8."""
    from ..nn import mean_pool  # torch takes seconds to import, and listing files does not need it

    return np.rint(mean_pool(frames, shape)).astype(np.uint8)
