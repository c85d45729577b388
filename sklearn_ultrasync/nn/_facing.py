"""Detection of the probe's orientation, which is cheaper than learning invariance to it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ._layers import make_convolution_block, standardise
from ._network import Network, rebuild_network
from ._tongue import compress_grey_levels

_BATCH_SIZE = 256
#: The prior log odds that the orientation is the majority orientation of a user's training frames.
_MAJORITY_LOG_ODDS = 6.0
#: An orientation with a lower probability than this is not evaluated.
_MIN_PROBABILITY = 0.01


class FacingNetwork(Network):
    """Classify the probe's orientation from a frame and the mean frame.

    Parameters
    ----------
    bias : float, default=0.0
        The prior log odds that scanline 0 is the tongue's root.
    """

    def __init__(self, bias: float = 0.0) -> None:
        super().__init__(bias=bias)
        self.layers = nn.Sequential(
            nn.AvgPool2d(2),
            *make_convolution_block(nn.Conv2d(2, 16, 5, stride=2, padding=2, bias=False)),
            *make_convolution_block(nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False)),
            *make_convolution_block(nn.Conv2d(32, 32, 3, padding=1, bias=False)),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(32, 1, bias=False),
        )

    def forward(self, frames: Tensor) -> Tensor:
        """Compute the log odds that scanline 0 is the tongue's root.

        Parameters
        ----------
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.

        Returns
        -------
        Tensor of shape (batch,)
        """
        images = standardise(compress_grey_levels(frames[:, :2]), centre=True)
        scores = self.layers(torch.cat([images, images.flip(2)]))[:, 0]
        original_score, mirrored_score = scores.chunk(2)
        return original_score - mirrored_score + self.config["bias"]

    def fit_prior(self, frames: Tensor) -> FacingNetwork:
        """Return a copy whose prior favours the majority orientation of `frames`.

        The prior keeps the orientation stable on a scanner unlike those in pretraining.

        Parameters
        ----------
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.

        Returns
        -------
        FacingNetwork
        """
        is_majority_root_first = self._predict_root_first(frames).float().mean() >= 0.5
        bias = _MAJORITY_LOG_ODDS if is_majority_root_first else -_MAJORITY_LOG_ODDS
        return rebuild_network(FacingNetwork, {"bias": bias}, self.get_weights())

    def normalise_orientation(self, frames: Tensor) -> Tensor:
        """Mirror the samples whose scanline 0 is predicted to be the tongue's tip.

        Parameters
        ----------
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.

        Returns
        -------
        Tensor of the same shape
        """
        is_root_first = self._predict_root_first(frames)
        return torch.where(is_root_first[:, None, None, None], frames, frames.flip(2))

    def marginalise_orientation(
        self, predict_proba: Callable[[Tensor], Tensor], frames: Tensor
    ) -> Tensor:
        """Marginalise class probabilities over both orientations.

        Parameters
        ----------
        predict_proba : callable
            Maps samples to probabilities of shape (batch, classes).
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.

        Returns
        -------
        Tensor of shape (batch, classes)
        """
        log_odds = self(frames).double()
        weights = torch.cat([log_odds, -log_odds]).sigmoid()
        is_evaluated = weights > _MIN_PROBABILITY
        probabilities = predict_proba(torch.cat([frames, frames.flip(2)])[is_evaluated])
        joint = probabilities.new_zeros(len(weights), probabilities.shape[1])
        joint[is_evaluated] = probabilities * weights[is_evaluated, None]
        marginal = joint.unflatten(0, (2, -1)).sum(dim=0)
        return marginal / marginal.sum(dim=1, keepdim=True)

    @torch.no_grad()
    def compute_log_odds(self, frames: Tensor) -> Tensor:
        """Apply :meth:`forward` in batches, which bounds memory.

        Parameters
        ----------
        frames : Tensor of shape (batch, channels, 32, 48)
            Grey levels. Only the first two channels, the frame and the mean frame, are used.

        Returns
        -------
        Tensor of shape (batch,)
        """
        return torch.cat([self(batch) for batch in frames.split(_BATCH_SIZE)])

    def _predict_root_first(self, frames: Tensor) -> Tensor:
        return self.compute_log_odds(frames) >= 0
