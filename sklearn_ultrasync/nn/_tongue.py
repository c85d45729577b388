"""The network of the bundled gesture classifier. It takes samples as from ``load_gestures``."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ._layers import make_convolution_block, standardise_with_differences
from ._network import Network, rebuild_network

#: Channels (the frame, the mean frame and four neighbours in time), scanlines and samples.
TONGUE_SHAPE = (6, 32, 48)
_CHANNELS, _SCANLINES, _SAMPLES = TONGUE_SHAPE
_BLACK_LEVEL = 0.02  # relative to the mean grey level; limits the amplification of noise in shadows
_RIDGE_WIDTH_FRACTION = 0.08  # of a scanline; broader structures are tissue, not the surface
_TISSUE_WEIGHT = 0.3  # of the unfiltered image, which is added to its ridges
# The weight of a sample rises from 0 to 1 between these fractions of a scanline, to mask the skin.
_RAMP_START_FRACTION = 0.2
_RAMP_END_FRACTION = 0.4
_ENERGY_FLOOR = 0.3  # relative to the mean energy; reduces the weight of dark scanlines
_MAX_SHIFT_SAMPLES = 8
_FFT_SIZE = _SAMPLES + 2 * _MAX_SHIFT_SAMPLES
_SLOPE_SCANLINES = 2
_CORRELATION_COUNT = 11
_TOWER_COUNT = 2
_MIN_MIXTURE_WEIGHT = 1e-9
_POSITION_COUNT = _SCANLINES // 4  # along the tongue, at the input of a head
_HEAD_WIDTH = 64
_FEATURE_COUNT = 96
_DROPOUT = 0.2


def compress_grey_levels(frames: Tensor) -> Tensor:
    """Divide each item of (batch, channels, height, width) by its mean, and take square roots."""
    frames = frames.clamp(min=0)
    gain = frames.mean(dim=(1, 2, 3), keepdim=True) + 1e-12
    return frames.div_(gain).add_(_BLACK_LEVEL).sqrt_()


def _extract_ridges(images: Tensor) -> Tensor:
    """High-pass filter each scanline, and keep the positive part."""
    depth = torch.arange(_SAMPLES, device=images.device) / _SAMPLES
    kernel = torch.exp(-0.5 * ((depth[:, None] - depth) / _RIDGE_WIDTH_FRACTION) ** 2)
    blurred = images @ (kernel / kernel.sum(dim=0))
    return (images - blurred).relu_()


def _correlate_scanlines(ridges: Tensor) -> Tensor:
    """Return (batch, correlations * shifts, scanlines / 2) cross-correlations along the scanlines.

    They measure the displacement of the surface, and are invariant to the speaker's tissue texture
    and to the depth of the tongue.
    """
    depth = torch.linspace(0, 1, _SAMPLES, device=ridges.device)
    ramp = (depth - _RAMP_START_FRACTION) / (_RAMP_END_FRACTION - _RAMP_START_FRACTION)
    scanlines = ridges * ramp.clamp(0, 1)
    energy = scanlines.square().sum(dim=3, keepdim=True)
    floor = _ENERGY_FLOOR * energy.mean(dim=2, keepdim=True)
    scanlines = scanlines * (energy + floor + 1e-6).rsqrt()

    spectra = torch.fft.rfft(scanlines, _FFT_SIZE)
    conjugates = spectra.conj().resolve_conj()
    cross_spectra = (
        # The frame with the mean frame and with each context frame.
        spectra[:, :1] * conjugates[:, 1:],
        # Each context frame with the mean frame.
        spectra[:, 2:] * conjugates[:, 1:2],
        # The frame and the mean frame with their own neighbouring scanlines: the slope.
        spectra[:, :2] * conjugates[:, :2].roll(_SLOPE_SCANLINES, dims=2),
    )
    pooled = torch.cat([part[:, :, ::2] + part[:, :, 1::2] for part in cross_spectra], dim=1)
    correlations = torch.fft.irfft(pooled, _FFT_SIZE)
    negative_shifts = correlations[..., -_MAX_SHIFT_SAMPLES:]
    other_shifts = correlations[..., : _MAX_SHIFT_SAMPLES + 1]
    return torch.cat([negative_shifts, other_shifts], dim=3).transpose(2, 3).flatten(1, 2)


def _make_head(channels: int) -> nn.Sequential:
    """Return layers from (batch, channels, positions along the tongue) to (batch, features)."""
    return nn.Sequential(
        *make_convolution_block(nn.Conv1d(channels, _HEAD_WIDTH, 3, padding=1, bias=False)),
        nn.Flatten(),
        nn.Dropout(_DROPOUT),
        nn.Linear(_HEAD_WIDTH * _POSITION_COUNT, _FEATURE_COUNT, bias=False),
        nn.BatchNorm1d(_FEATURE_COUNT),
        nn.ReLU(),
        nn.Dropout(_DROPOUT),
    )


class TongueNetwork(Network):
    """An ensemble of two towers: one takes the images, the other the surface's displacement.

    Their errors differ, and each has its own loss term so that they do not co-adapt. Each tower
    scores every phone. A class is a mixture of phones plus a linear residual.

    Parameters
    ----------
    n_phones, n_classes : int
        The numbers of phones and of outputs.
    """

    mixture: Tensor

    def __init__(self, n_phones: int, n_classes: int) -> None:
        super().__init__(n_phones=n_phones, n_classes=n_classes)
        self.pictures = nn.Sequential(
            *make_convolution_block(nn.Conv2d(_CHANNELS, 24, 5, stride=2, padding=2, bias=False)),
            *make_convolution_block(nn.Conv2d(24, 48, 3, stride=2, padding=1, bias=False)),
            *make_convolution_block(nn.Conv2d(48, 48, 3, stride=(1, 2), padding=1, bias=False)),
        )
        self.picture_summary = _make_head(2 * 48)
        correlation_channels = _CORRELATION_COUNT * (2 * _MAX_SHIFT_SAMPLES + 1)
        self.displacements = nn.Sequential(
            *make_convolution_block(
                nn.Conv1d(correlation_channels, _HEAD_WIDTH, 4, stride=2, padding=1, bias=False)
            ),
            _make_head(_HEAD_WIDTH),
        )
        self.phones = nn.ModuleList(
            nn.Linear(_FEATURE_COUNT, n_phones) for _ in range(_TOWER_COUNT)
        )
        self.register_buffer("mixture", torch.zeros(n_classes, n_phones))
        self.extras = nn.ModuleList(
            nn.Linear(_FEATURE_COUNT, n_classes, bias=False) for _ in range(_TOWER_COUNT)
        )

    @staticmethod
    def prepare(frames: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the input of each tower.

        Parameters
        ----------
        frames : Tensor of shape (batch, 6, 32, 48)
            Grey levels.

        Returns
        -------
        images : Tensor of shape (batch, 6, 32, 48)
        correlations : Tensor of shape (batch, 187, 16)
        """
        images = compress_grey_levels(frames)
        ridges = _extract_ridges(images)
        sharpened = ridges.add(images, alpha=_TISSUE_WEIGHT)
        return standardise_with_differences(sharpened), _correlate_scanlines(ridges)

    def features(self, images: Tensor, correlations: Tensor) -> list[Tensor]:
        """Compute the features of each tower.

        Parameters
        ----------
        images, correlations : Tensor
            The outputs of :meth:`prepare`.

        Returns
        -------
        list of Tensor of shape (batch, features)
        """
        feature_maps = self.pictures(images.contiguous(memory_format=torch.channels_last))
        depth = torch.linspace(-1, 1, feature_maps.shape[3], device=feature_maps.device)
        maxima = functional.max_pool2d(feature_maps, (1, feature_maps.shape[3]))[..., 0]
        depth_moments = (feature_maps * depth).mean(dim=3)
        image_features = self.picture_summary(torch.cat([maxima, depth_moments], dim=1))
        return [image_features, self.displacements(correlations)]

    def compute_phone_logits(self, features: list[Tensor]) -> Tensor:
        """Compute the log likelihood of each phone, up to a constant.

        Parameters
        ----------
        features : list of Tensor
            The output of :meth:`features`.

        Returns
        -------
        Tensor of shape (towers, batch, n_phones)
        """
        return _apply_per_tower(self.phones, features)

    def forward(self, images: Tensor, correlations: Tensor) -> Tensor:
        """Compute the logits of the classes.

        Parameters
        ----------
        images, correlations : Tensor
            The outputs of :meth:`prepare`.

        Returns
        -------
        Tensor of shape (batch, n_classes)
            In training mode the towers are not averaged: (towers, batch, n_classes).
        """
        features = self.features(images, correlations)
        mixed = (self.compute_phone_logits(features)[:, :, None] + self.mixture).logsumexp(dim=3)
        logits = mixed + _apply_per_tower(self.extras, features)
        return logits if self.training else logits.mean(dim=0)

    def with_classes(self, mixture: Tensor) -> TongueNetwork:
        """Return a copy with other classes, and a zero linear residual.

        Parameters
        ----------
        mixture : Tensor of shape (classes, n_phones)
            The weight of each phone in each class.

        Returns
        -------
        TongueNetwork
        """
        weights = self.get_weights()
        weights["mixture"] = (mixture + _MIN_MIXTURE_WEIGHT).log().numpy(force=True)
        for tower in range(_TOWER_COUNT):
            weights[f"extras.{tower}.weight"] = np.zeros((len(mixture), _FEATURE_COUNT), np.float32)
        return rebuild_network(TongueNetwork, self.config | {"n_classes": len(mixture)}, weights)


def _apply_per_tower(layers: nn.ModuleList, features: list[Tensor]) -> Tensor:
    return torch.stack([layer(x) for layer, x in zip(layers, features, strict=True)])
