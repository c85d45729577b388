"""A linear model on pixels, for the fine differences within one speaker and probe placement."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._layers import standardise
from ._network import Network
from ._tongue import TONGUE_SHAPE, compress_grey_levels

_PIXEL_COUNT = TONGUE_SHAPE[1] * TONGUE_SHAPE[2]
_BLUR_PIXELS = 3
#: A mean frame that correlates less with the training mean frame belongs to another speaker.
_MIN_SPEAKER_CORRELATION = 0.82
#: The exponent of this model in the product with the other probabilities.
_ENSEMBLE_WEIGHT = 0.7


class PixelNetwork(Network):
    """A linear classifier on the speaker-specific detail that speaker-independent networks ignore.

    Parameters
    ----------
    n_classes : int
        The number of outputs.
    """

    #: The standardised mean frame of the training speaker.
    usual: Tensor

    def __init__(self, n_classes: int) -> None:
        super().__init__(n_classes=n_classes)
        self.output = nn.Linear(_PIXEL_COUNT, n_classes)
        self.register_buffer("usual", torch.zeros(_PIXEL_COUNT))

    @staticmethod
    def prepare(frames: Tensor) -> tuple[Tensor, Tensor]:
        """Standardise and flatten each frame and its mean frame.

        Parameters
        ----------
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.

        Returns
        -------
        pixels, mean_pixels : Tensor of shape (batch, 32 * 48)
        """
        images = compress_grey_levels(frames[:, :2])
        blurred = functional.avg_pool2d(
            images[:, :1], _BLUR_PIXELS, 1, _BLUR_PIXELS // 2, count_include_pad=False
        )
        pixels = standardise(blurred, centre=True).flatten(1)
        mean_pixels = standardise(images[:, 1:], centre=True).flatten(1)
        return pixels, mean_pixels

    def forward(self, frames: Tensor, others: Tensor) -> Tensor:
        """Combine this model with other probabilities, for samples of the training speaker.

        Parameters
        ----------
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.
        others : Tensor of shape (batch, n_classes)
            The probabilities of the other models.

        Returns
        -------
        Tensor of shape (batch, n_classes)
            Probabilities. They equal `others` for other speakers.
        """
        pixels, mean_pixels = self.prepare(frames)
        correlation = functional.cosine_similarity(mean_pixels, self.usual[None])
        is_same_speaker = correlation >= _MIN_SPEAKER_CORRELATION
        logits = self.output(pixels).double()
        combined = _ENSEMBLE_WEIGHT * logits + (1 - _ENSEMBLE_WEIGHT) * others.log()
        return torch.where(is_same_speaker[:, None], combined.softmax(dim=1), others)
