"""Networks that classify tongue gestures. Both take (batch, channels, scanlines, samples)."""

from math import ceil

import torch
from torch import Tensor, nn

from ._layers import make_convolution_block, standardise, standardise_with_differences
from ._network import Network

#: The number of filters in each convolution of each block of XuNetwork.
_XU_BLOCKS = ((8, 8), (16, 16), (32, 32), (64, 64), (64, 64, 64))


class GestureNetwork(Network):
    """A small CNN on a frame, and on its and its context's differences from the mean frame.

    It ends with max pooling along each scanline, for invariance to the depth of the tongue.

    Parameters
    ----------
    frame_shape : (int, int, int)
        Channels, scanlines and samples. From 2 channels on, channel 1 is the mean frame.
    n_classes : int
        The number of outputs.
    """

    def __init__(self, frame_shape: tuple[int, ...], n_classes: int) -> None:
        super().__init__(frame_shape=frame_shape, n_classes=n_classes)
        channels, scanlines, _ = frame_shape
        self.layers = nn.Sequential(
            *make_convolution_block(nn.Conv2d(channels, 24, 5, stride=2, padding=2, bias=False)),
            *make_convolution_block(nn.Conv2d(24, 48, 3, stride=2, padding=1, bias=False)),
            *make_convolution_block(nn.Conv2d(48, 48, 3, stride=2, padding=1, bias=False)),
        )
        self.output = nn.Sequential(nn.Dropout(0.2), nn.Linear(48 * ceil(scanlines / 8), n_classes))

    @staticmethod
    def prepare(frames: Tensor) -> Tensor:
        """Normalise the gain, and subtract the mean frame from all channels but the first.

        Parameters
        ----------
        frames : Tensor of shape (batch, channels, scanlines, samples)
            Grey levels.

        Returns
        -------
        Tensor of the same shape
        """
        compressed = (frames.clamp(min=0) + 0.5).sqrt_()
        if compressed.shape[1] == 1:
            return standardise(compressed, centre=True)
        return standardise_with_differences(compressed)

    def forward(self, frames: Tensor) -> Tensor:
        """Compute the logits.

        Parameters
        ----------
        frames : Tensor of shape (batch, channels, scanlines, samples)
            The output of :meth:`prepare`.

        Returns
        -------
        Tensor of shape (batch, n_classes)
        """
        feature_maps = self.layers(frames.contiguous(memory_format=torch.channels_last))
        return self.output(feature_maps.amax(dim=3).flatten(1))


class XuNetwork(Network):
    """The network of Xu et al. (2017): 11 convolutions, some pooled, and 2 dense layers.

    The paper gives no further details. Here the convolutions are 3 x 3 with batch normalisation,
    in blocks of 2, 2, 2, 2 and 3 with 8 to 64 filters, each block followed by 2 x 2 max pooling.
    The hidden dense layer has 128 units and dropout.

    Parameters
    ----------
    frame_shape : (int, int, int)
        Channels (1), scanlines and samples.
    n_classes : int
        The number of outputs.
    """

    def __init__(self, frame_shape: tuple[int, ...], n_classes: int) -> None:
        super().__init__(frame_shape=frame_shape, n_classes=n_classes)
        channels, height, width = frame_shape
        layers: list[nn.Module] = []
        for block in _XU_BLOCKS:
            for filters in block:
                convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
                layers += make_convolution_block(convolution)
                channels = filters
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        stride = 2 ** len(_XU_BLOCKS)
        hidden = nn.Linear(channels * ceil(height / stride) * ceil(width / stride), 128)
        dense = [hidden, nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, n_classes)]
        self.layers = nn.Sequential(*layers, nn.Flatten(), *dense)

    @staticmethod
    def prepare(frames: Tensor) -> Tensor:
        """Standardise each frame to zero mean and unit variance.

        Parameters
        ----------
        frames : Tensor of shape (batch, channels, scanlines, samples)

        Returns
        -------
        Tensor of the same shape
        """
        return standardise(frames, centre=True)

    def forward(self, frames: Tensor) -> Tensor:
        """Compute the logits.

        Parameters
        ----------
        frames : Tensor of shape (batch, channels, scanlines, samples)
            The output of :meth:`prepare`.

        Returns
        -------
        Tensor of shape (batch, n_classes)
        """
        return self.layers(frames.contiguous(memory_format=torch.channels_last))
