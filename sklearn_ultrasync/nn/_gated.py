"""The default two-stream network, in which a gate shortens uninformative embeddings."""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._layers import BrightestDepth, apply_per_frame, make_convolution_block
from ._sequence import (
    DROPOUT,
    SequenceNetwork,
    TemporalEncoder,
    compute_frame_differences,
    normalise_frames,
    normalise_mels,
)

_IMAGE_CHANNELS = 5  # for a pair of frames: their mean, three differences, and the anatomy
_AUDIO_CONTEXT_STEPS = 3  # on each side of a frame's audio step
_GATE_BIAS = 1.0  # initialises the gates mostly open


class _Context(TemporalEncoder):
    """A temporal encoder with one extra output, a sigmoid gate that sets the vector's length."""

    def __init__(self, width: int, depth: int, size: int) -> None:
        super().__init__(width, depth, 1 + size)

    def forward(self, x: Tensor) -> Tensor:
        output = super().forward(x)
        gate = output[..., :1]
        direction = output[..., 1:]
        return functional.normalize(direction, dim=2) * torch.sigmoid(gate + _GATE_BIAS)


class GatedNetwork(SequenceNetwork):
    """Embed downsampled frames and mel power as vectors whose length (0 to 1) is their reliability.

    The image layers take the motion and the static anatomy. They process frames in pairs, which
    halves their cost. The audio layers convolve along the frequency axis, so they generalise to
    higher voices.

    Parameters
    ----------
    frame_shape : (int, int)
        Scanlines and samples. A leading frame axis is ignored.
    n_mels : int
        The number of mel bands.
    ratio : int
        Audio steps per frame.
    width : int, default=128
        Channels of the temporal layers. The other layers scale with it, and the embeddings have
        ``width // 2`` dimensions.
    depth : int, default=3
        Temporal layers. Each doubles the receptive field, which is about 17 frames at depth 3.
    signed_frames, signed_audio : bool, default=False
        That stream has negative values, so its square root or logarithm is not taken.

    See Also
    --------
    GatedShiftLoss : Its criterion.
    TwoStreamModule : The protocol that it implements.
    """

    def __init__(
        self,
        frame_shape: tuple[int, ...],
        n_mels: int,
        ratio: int,
        width: int = 128,
        depth: int = 3,
        signed_frames: bool = False,
        signed_audio: bool = False,
    ) -> None:
        super().__init__(frame_shape, n_mels, ratio, width, depth, signed_frames, signed_audio)
        filters1 = ceil(width / 8)
        filters2 = ceil(width / 4)
        filters3 = ceil(width / 2)
        scanline_count = ceil(frame_shape[-2] // 2 / 4)  # after three layers of stride 2
        self.image = nn.Sequential(
            *make_convolution_block(
                nn.Conv2d(_IMAGE_CHANNELS, filters1, 4, 2, padding=1, bias=False)
            ),
            *make_convolution_block(nn.Conv2d(filters1, filters2, 3, 2, padding=1, bias=False)),
            *make_convolution_block(nn.Conv2d(filters2, filters3, 3, 2, padding=1, bias=False)),
            BrightestDepth(),
            nn.Flatten(),
            nn.Dropout(DROPOUT),
            nn.Linear(filters3 * scanline_count, 2 * width),
        )
        steps = 2 * _AUDIO_CONTEXT_STEPS + 1
        self.spectrum = nn.Sequential(
            *make_convolution_block(
                nn.Conv2d(steps, filters1, (1, 7), 2, padding=(0, 3), bias=False)
            ),
            *make_convolution_block(
                nn.Conv2d(filters1, filters2, (1, 3), 2, padding=(0, 1), bias=False)
            ),
            nn.Flatten(),
            nn.Linear(filters2 * ceil(n_mels / 4), width, bias=False),
            nn.BatchNorm1d(width),
            nn.ReLU(inplace=True),
        )
        self.ultrasound = _Context(width, depth, width // 2)
        self.audio = _Context(width, depth, width // 2)

    def _encode_frames(self, frames: Tensor) -> Tensor:
        frame_count = frames.shape[1]
        if frame_count % 2:
            frames = torch.cat([frames, frames[:, -1:]], dim=1)
        motion, anatomy = normalise_frames(frames.float(), signed=self.signed_frames)
        std, mean = torch.std_mean(anatomy, dim=(2, 3), keepdim=True)
        anatomy = (anatomy - mean) / (std + 1e-4)
        differences = compute_frame_differences(motion)
        pair_mean = motion[:, ::2].lerp(motion[:, 1::2], 0.5)
        channels = [
            pair_mean,
            differences[:, :-1:2],  # before the pair
            differences[:, 1::2],  # within it
            differences[:, 2::2],  # after it
            anatomy.expand_as(pair_mean),
        ]
        # Each pair yields 2 * width features, which are split between its two frames.
        features = apply_per_frame(self.image, channels).reshape(*motion.shape[:2], -1)
        return self.ultrasound(features[:, :frame_count].mT)

    def _encode_audio(self, power: Tensor) -> Tensor:
        spectra = normalise_mels(power, signed=self.signed_audio)
        padded = functional.pad(spectra, (0, 0, _AUDIO_CONTEXT_STEPS, _AUDIO_CONTEXT_STEPS))
        windows = padded.unfold(1, 2 * _AUDIO_CONTEXT_STEPS + 1, self.audio_hop)
        features = apply_per_frame(self.spectrum, windows[:, :, None].unbind(dim=-1))
        return self.audio(features.mT)
