"""The compact two-stream network: one unit vector for each frame of each stream."""

from math import ceil

from torch import Tensor, nn
from torch.nn import functional

from ._layers import BrightestDepth, TimeBlock, apply_per_frame, make_convolution_block
from ._sequence import (
    DROPOUT,
    SequenceNetwork,
    TemporalEncoder,
    compute_frame_differences,
    normalise_frames,
    normalise_mels,
)


class _Context(TemporalEncoder):
    """A temporal encoder with unit-length output."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(super().forward(x), dim=2)


class CompactNetwork(SequenceNetwork):
    """Embed the motion in downsampled frames, and mel power, as unit vectors.

    Parameters
    ----------
    frame_shape : (int, int)
        Scanlines and samples. A leading frame axis is ignored.
    n_mels : int
        The number of mel bands.
    ratio : int
        Audio steps per frame.
    width : int, default=64
        Channels of the temporal layers. The image layers scale with it.
    depth : int, default=3
        Temporal layers. Each doubles the receptive field, which is 17 frames at depth 3.
    signed_frames, signed_audio : bool, default=False
        That stream has negative values, so its square root or logarithm is not taken.

    See Also
    --------
    GatedNetwork : More accurate in poor conditions, at the same speed.
    ShiftLoss : Its criterion.
    TwoStreamModule : The protocol that it implements.
    """

    def __init__(
        self,
        frame_shape: tuple[int, ...],
        n_mels: int,
        ratio: int,
        width: int = 64,
        depth: int = 3,
        signed_frames: bool = False,
        signed_audio: bool = False,
    ) -> None:
        super().__init__(frame_shape, n_mels, ratio, width, depth, signed_frames, signed_audio)
        scanline_count = frame_shape[-2] // 4  # after the first layer
        self.image = nn.Sequential(
            *make_convolution_block(nn.Conv2d(3, width // 2, 6, stride=4, padding=1, bias=False)),
            *make_convolution_block(nn.Conv2d(width // 2, width, 3, (2, 1), padding=1, bias=False)),
            BrightestDepth(),
            nn.Flatten(),
            nn.Dropout(DROPOUT),
            nn.Linear(width * ceil(scanline_count / 2), width),
        )
        convolution = nn.Conv1d(n_mels, width, 2 * ratio + 1, ratio, padding=ratio, bias=False)
        self.spectrum = TimeBlock(*make_convolution_block(convolution))
        self.ultrasound = _Context(width, depth, width // 2)
        self.audio = _Context(width, depth, width // 2)

    def _encode_frames(self, frames: Tensor) -> Tensor:
        motion, _ = normalise_frames(frames.float(), signed=self.signed_frames)
        differences = compute_frame_differences(motion)
        forward_difference = differences[:, 1:]
        backward_difference = differences[:, :-1]
        features = apply_per_frame(self.image, [motion, forward_difference, backward_difference])
        return self.ultrasound(features.mT)

    def _encode_audio(self, power: Tensor) -> Tensor:
        return self.audio(self.spectrum(normalise_mels(power, signed=self.signed_audio).mT))
