"""The training-free method: correlate the principal components of frames and spectra."""

from typing import Self

import numpy as np
import torch
from scipy import ndimage
from sklearn.callback import with_callbacks
from sklearn.utils import Tags

from .embedder import BaseEmbedder, check_declared_input
from .nn import normalise_mels
from .preprocessing import Pairs, Stream
from .validation import check_number

#: The standard deviation of the Gaussian low-pass filter.
_SMOOTHING_S = 0.012


class CorrelationEmbedder(BaseEmbedder):
    """Embed each stream by its own whitened principal components. Nothing is learned.

    It is weaker than a trained network, but assumes nothing about the scanner or the language.
    It takes ``MFCCWindower(features="mel")``, or any output of a ``StreamTransformer``.

    Parameters
    ----------
    n_image_components, n_audio_components : int, default=6 and 5
        Components kept of each stream.
    trend_ms : float, default=100.0
        The standard deviation of the Gaussian running mean that is removed first.

    See Also
    --------
    UltraSyncEmbedder : The trained embedder.
    """

    lag_rule = "canonical"
    features = "mel"

    def __init__(
        self, *, n_image_components: int = 6, n_audio_components: int = 5, trend_ms: float = 100.0
    ) -> None:
        self.n_image_components = n_image_components
        self.n_audio_components = n_audio_components
        self.trend_ms = trend_ms

    @with_callbacks
    def fit(self, X: object, y: object = None) -> Self:
        """Check the parameters and the type of the audio features.

        Parameters
        ----------
        X : preprocessing.Pairs
            The output of :class:`PairSampler`. No signal is read.
        y : ignored
            Present for the scikit-learn API.

        Returns
        -------
        self
        """
        with self._report_fit(X, y):
            check_number(self, "n_image_components", "n_audio_components", integer=True)
            check_number(self, "trend_ms")
            if isinstance(X, Pairs):
                check_declared_input(self, X)
        return self

    def embed_frames(self, frames: Stream) -> Stream:
        """Project the frames onto their principal components.

        Parameters
        ----------
        frames : Stream
            Values of shape (frames, scanlines, samples).

        Returns
        -------
        Stream
            Values of shape (frames, n_image_components).
        """
        pixels = frames.values.reshape(len(frames.values), -1)
        values = pixels.astype(np.float32)
        compressed = values if values.min() < 0 else np.sqrt(values, out=values)
        return self._compute_whitened_components(compressed, frames.rate, self.n_image_components)

    def embed_sound(self, audio: Stream) -> Stream:
        """Project the normalised mel spectra onto their principal components.

        Parameters
        ----------
        audio : Stream
            Mel power of shape (steps, n_mels).

        Returns
        -------
        Stream
            Values of shape (steps, n_audio_components).
        """
        is_signed = bool(audio.values.min() < 0)
        spectra = normalise_mels(torch.tensor(audio.values)[None], signed=is_signed)[0].numpy()
        return self._compute_whitened_components(spectra, audio.rate, self.n_audio_components)

    def _compute_whitened_components(
        self, values: np.ndarray, rate: float, component_count: int
    ) -> Stream:
        """Band-pass filter (steps, features) `values`, which are overwritten, and apply PCA."""
        values -= ndimage.gaussian_filter1d(values, self.trend_ms / 1000 * rate, axis=0)
        filtered = torch.from_numpy(ndimage.gaussian_filter1d(values, _SMOOTHING_S * rate, axis=0))
        eigenvalues, eigenvectors = torch.linalg.eigh(filtered.T @ filtered)  # ascending order
        min_eigenvalue = 1e-6 * float(eigenvalues[-1]) + 1e-12
        scale = eigenvalues[-component_count:].clamp(min=min_eigenvalue).rsqrt()
        components = filtered @ eigenvectors[:, -component_count:] * scale
        return Stream(components.numpy(), rate)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
