"""The base of the networks that embed each stream as a sequence, with a vector for each frame."""

from collections.abc import Callable
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._layers import TimeBlock, make_convolution_block
from ._network import Network

#: Frames that are normalised together. Chunking bounds memory and adapts to probe slip.
_CHUNK_FRAMES = 1000
_MAX_DEPTH = 12
_MIN_FRAME_SIDE = 4
DROPOUT = 0.1


def normalise_frames(frames: Tensor, *, signed: bool = False) -> tuple[Tensor, Tensor]:
    """Split grey levels into motion and the static anatomy.

    Parameters
    ----------
    frames : Tensor of shape (batch, frames, height, width)
    signed : bool, default=False
        The values are not grey levels, so they are not compressed by a square root.

    Returns
    -------
    motion : Tensor of shape (batch, frames, height, width)
        The difference from the mean frame, scaled to unit RMS.
    mean_frame : Tensor of shape (batch, 1, height, width)
    """
    compressed = frames.clone() if signed else (frames + 0.5).relu_().sqrt_()
    mean_frame = compressed.mean(dim=1, keepdim=True)
    motion = compressed.sub_(mean_frame)
    rms = torch.linalg.vector_norm(motion, dim=(1, 2, 3), keepdim=True) / motion[0].numel() ** 0.5
    return motion.div_(rms + 1e-4), mean_frame


def compute_frame_differences(frames: Tensor) -> Tensor:
    """Return (batch, frames + 1, height, width) scaled differences; the first and last are zero."""
    return functional.pad(frames.diff(dim=1).mul_(2), (0, 0, 0, 0, 1, 1))


def normalise_mels(power: Tensor, *, signed: bool = False) -> Tensor:
    """Compute log-mel features that are invariant to the level and the microphone's response.

    Parameters
    ----------
    power : Tensor of shape (batch, steps, mels)
    signed : bool, default=False
        The values are not power, so they are not compressed by a logarithm.

    Returns
    -------
    Tensor of the same shape
        Each band has zero mean over time, and each item has unit RMS.
    """
    log_power = power if signed else _compute_log_power(power.relu())
    centred = log_power - log_power.mean(dim=1, keepdim=True)
    rms = centred.square().mean(dim=(1, 2), keepdim=True).sqrt()
    return centred / (rms + 1e-4)


def _compute_log_power(power: Tensor) -> Tensor:
    # The floor is relative to the 90th percentile, so that a beep or a click does not raise it.
    level = power.mean(dim=2).quantile(0.9, dim=1)[:, None, None]
    level = torch.maximum(level, 0.01 * power.mean(dim=(1, 2), keepdim=True))
    return torch.log(power / (level + 1e-30) + 3e-5)


class TemporalEncoder(nn.Module):
    """Residual dilated convolutions over time, from (batch, width, t) to (batch, t, size)."""

    def __init__(self, width: int, depth: int, size: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        for layer_index in range(depth):
            dilation = 2**layer_index
            convolution = nn.Conv1d(
                width, width, 3, padding=dilation, dilation=dilation, bias=False
            )
            self.blocks.append(TimeBlock(*make_convolution_block(convolution), nn.Dropout(DROPOUT)))
        self.output = nn.Linear(width, size)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = x + block(x)
        return self.output(x.mT)


class SequenceNetwork(Network):
    """Embed downsampled frames and mel power, each normalised over its window or chunk."""

    features = "mel"
    negatives = "shifts"
    # For pickles of subclasses that lack the attributes.
    signed_frames = False
    signed_audio = False

    def __init__(
        self,
        frame_shape: tuple[int, ...],
        n_mels: int,
        ratio: int,
        width: int,
        depth: int,
        signed_frames: bool = False,
        signed_audio: bool = False,
    ) -> None:
        if not (width >= 4 and 0 <= depth <= _MAX_DEPTH):
            raise ValueError(
                f"width must be at least 4, and depth 0 to {_MAX_DEPTH}; got {width} and {depth}."
            )
        if min(frame_shape[-2:]) < _MIN_FRAME_SIDE:
            raise ValueError(
                f"{type(self).__name__} needs images of at least {_MIN_FRAME_SIDE} scanlines and "
                f"samples; got frames of shape {frame_shape[-2:]}."
            )
        super().__init__(
            frame_shape=frame_shape,
            n_mels=n_mels,
            ratio=ratio,
            width=width,
            depth=depth,
            signed_frames=signed_frames,
            signed_audio=signed_audio,
        )
        self.signed_frames = signed_frames
        self.signed_audio = signed_audio
        self.audio_hop = ratio

    def forward(self, ultrasound: Tensor, audio: Tensor) -> tuple[Tensor, Tensor]:
        """Embed a batch of training windows.

        Parameters
        ----------
        ultrasound : Tensor of shape (batch, frames, scanlines, samples)
        audio : Tensor of shape (batch, steps, mels)

        Returns
        -------
        ultrasound_embeddings : Tensor of shape (batch, frames, dimensions)
        audio_embeddings : Tensor of shape (batch, ceil(steps / ratio), dimensions)
        """
        return self._encode_frames(ultrasound), self._encode_audio(audio)

    def _encode_frames(self, frames: Tensor) -> Tensor:
        raise NotImplementedError

    def _encode_audio(self, power: Tensor) -> Tensor:
        raise NotImplementedError

    def embed_ultrasound(self, frames: Tensor, hop: int = 1) -> Tensor:
        """Embed the ultrasound of a whole recording.

        Parameters
        ----------
        frames : Tensor of shape (frames, scanlines, samples)
        hop : int, default=1
            Frames from one embedding to the next.

        Returns
        -------
        Tensor of shape (ceil(frames / hop), dimensions)
        """
        return self._encode_in_chunks(self._encode_frames, frames, 1)[::hop]

    def embed_audio(self, features: Tensor) -> Tensor:
        """Embed the audio of a whole recording.

        Parameters
        ----------
        features : Tensor of shape (steps, mels)
            Mel power.

        Returns
        -------
        Tensor of shape (ceil(steps / ratio), dimensions)
        """
        return self._encode_in_chunks(self._encode_audio, features, self.audio_hop)

    @torch.inference_mode()
    def _encode_in_chunks(
        self, encode: Callable[[Tensor], Tensor], x: Tensor, ratio: int
    ) -> Tensor:
        """Encode `x`, which has `ratio` rows per frame, in chunks of equal length.

        The chunks overlap by the receptive field of the temporal convolutions.
        """
        frame_count = ceil(len(x) / ratio)
        margin = 2 ** self.config["depth"]
        chunk_count = ceil(frame_count / _CHUNK_FRAMES)
        chunk_size = ceil(frame_count / chunk_count)
        outputs = []
        for start in range(0, frame_count, chunk_size):
            left_margin = min(start, margin)
            chunk = x[ratio * (start - left_margin) : ratio * (start + chunk_size + margin)]
            embeddings = encode(chunk[None])[0]
            outputs.append(embeddings[left_margin : left_margin + chunk_size])
        return torch.cat(outputs)
