"""The two-stream network of Eshky et al. (2019), Table 1."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._network import Network

_ULTRASOUND_BATCH_SIZE = 8
_AUDIO_BATCH_SIZE = 64


class _Stream(nn.Module):
    """Three convolutions and two dense layers, each with batch normalisation and ReLU."""

    def __init__(
        self,
        shape: tuple[int, ...],
        filters: tuple[int, ...],
        kernel: int,
        padding: int,
        pools: tuple[bool, ...],
        dense_sizes: tuple[int, ...],
        by_width: bool,
    ) -> None:
        super().__init__()
        self.pools = pools
        self.by_width = by_width
        self.layers = nn.ModuleList()
        self.norms = nn.ModuleList()
        channels, height, width = shape
        for n_filters, pool in zip(filters, pools, strict=True):
            self.layers.append(nn.Conv2d(channels, n_filters, kernel, padding=padding))
            height, width = (side + 2 * padding - kernel + 1 for side in (height, width))
            self.norms.append(nn.BatchNorm2d(max(width, 1) if by_width else n_filters, eps=1e-3))
            channels = n_filters
            if pool:
                height //= 2
                width //= 2
        if min(height, width) < 1:
            raise ValueError(f"Input of shape {shape[1:]} is too small for the paper's network.")
        for n_inputs, n_outputs in pairwise((channels * height * width, *dense_sizes)):
            self.layers.append(nn.Linear(n_inputs, n_outputs))
            norm = nn.BatchNorm1d(n_outputs, eps=1e-3)
            self.norms.append(norm)
        # This scale of the last layer initialises distances near the margin of 1. With the default
        # they start near 7, and training on a small corpus spends all its steps reducing them.
        nn.init.constant_(norm.weight, 0.12 * (64 / dense_sizes[-1]) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        for index, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            if index >= len(self.pools):
                x = norm(layer(x.flatten(1))).relu_()
                continue
            x = layer(x)
            x = self._normalise_width(norm, x) if self.by_width else norm(x)
            # Max pooling and ReLU commute, and pooling first reduces ReLU's input to a quarter.
            if self.pools[index]:
                x = functional.max_pool2d(x, 2)
            x = x.relu()
        return x

    def _normalise_width(self, norm: nn.Module, x: Tensor) -> Tensor:
        """Apply batch normalisation with the width axis in the role of the channels."""
        assert isinstance(norm, nn.BatchNorm2d)
        if torch.is_grad_enabled() or norm.running_mean is None or norm.running_var is None:
            return norm(x.transpose(1, 3)).transpose(1, 3)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = norm.bias - scale * norm.running_mean
        # Expanded to (width, channels), the factors match the channels-last layout and vectorise.
        rows = x.permute(0, 2, 3, 1)
        scale = scale[:, None].expand(rows.shape[2:]).contiguous()
        shift = shift[:, None].expand(rows.shape[2:]).contiguous()
        return torch.addcmul(shift, rows, scale, out=rows).permute(0, 3, 1, 2)


class PaperNetwork(Network):
    """Map a window of frames and a window of MFCCs to two vectors.

    Parameters
    ----------
    frame_shape : (int, int, int)
        Frames in a window, scanlines and samples.
    audio_shape : (int, int)
        Steps in a window, and coefficients.
    released : bool, default=False
        Follow the authors' released weights where they differ from Table 1: 32 filters in the
        first layers instead of 23, and batch normalisation along the width.
    filters : (int, int, int), optional
        The filters of each stream's three convolutions. The paper has (23, 64, 128).
    ultrasound_kernel, audio_kernel : int, default=5 and 3
        The side of their kernels.
    hidden_size, embedding_size : int, default=64
        The outputs of the two dense layers.

    See Also
    --------
    ContrastiveLoss : Its criterion.
    TwoStreamModule : The protocol that it implements.

    References
    ----------
    Eshky, Ribeiro, Richmond and Renals (2019). Synchronising audio and ultrasound by learning
    cross-modal embeddings. Interspeech. Table 1.
    """

    features = "mfcc"
    negatives = "shuffle"
    audio_hop = 1

    def __init__(
        self,
        frame_shape: tuple[int, ...],
        audio_shape: tuple[int, ...],
        released: bool = False,
        filters: tuple[int, int, int] | None = None,
        ultrasound_kernel: int = 5,
        audio_kernel: int = 3,
        hidden_size: int = 64,
        embedding_size: int = 64,
    ) -> None:
        super().__init__(
            frame_shape=frame_shape,
            audio_shape=audio_shape,
            released=released,
            filters=filters,
            ultrasound_kernel=ultrasound_kernel,
            audio_kernel=audio_kernel,
            hidden_size=hidden_size,
            embedding_size=embedding_size,
        )
        if filters is None:
            filters = (32 if released else 23, 64, 128)
        dense_sizes = (hidden_size, embedding_size)
        if len(filters) != 3 or min(*filters, ultrasound_kernel, audio_kernel, *dense_sizes) < 1:
            raise ValueError(
                f"filters must have 3 items, and every size must be positive; got {self.config}."
            )
        self.ultrasound = _Stream(
            frame_shape,
            filters,
            kernel=ultrasound_kernel,
            padding=0,
            pools=(True, True, True),
            dense_sizes=dense_sizes,
            by_width=released,
        )
        self.audio = _Stream(
            (1, *audio_shape),
            filters,
            kernel=audio_kernel,
            padding=audio_kernel // 2,
            pools=(False, True, True),
            dense_sizes=dense_sizes,
            by_width=released,
        )

    def forward(self, ultrasound: Tensor, audio: Tensor) -> Tensor:
        """Compute the Euclidean distance between the embeddings of each pair of windows.

        Parameters
        ----------
        ultrasound : Tensor of shape (batch, frames, scanlines, samples)
        audio : Tensor of shape (batch, steps, coefficients)

        Returns
        -------
        Tensor of shape (batch,)
        """
        ultrasound_embeddings = self._encode(self.ultrasound, ultrasound)
        audio_embeddings = self._encode(self.audio, audio[:, None])
        return torch.linalg.vector_norm(ultrasound_embeddings - audio_embeddings, dim=1)

    @staticmethod
    def _encode(stream: _Stream, windows: Tensor) -> Tensor:
        return stream(windows.to(torch.float32, memory_format=torch.channels_last))

    @torch.inference_mode()
    def _encode_in_batches(self, stream: _Stream, windows: Tensor, batch_size: int) -> Tensor:
        return torch.cat([self._encode(stream, batch) for batch in windows.split(batch_size)])

    def embed_ultrasound(self, frames: Tensor, hop: int = 1) -> Tensor:
        """Embed sliding windows of a recording's ultrasound.

        Parameters
        ----------
        frames : Tensor of shape (frames, scanlines, samples)
        hop : int, default=1
            Frames from one embedding to the next.

        Returns
        -------
        Tensor of shape (windows, embedding_size)
        """
        windows = frames.unfold(0, self.config["frame_shape"][0], hop).permute(0, 3, 1, 2)
        return self._encode_in_batches(self.ultrasound, windows, _ULTRASOUND_BATCH_SIZE)

    def embed_audio(self, features: Tensor) -> Tensor:
        """Embed a sliding window at every step of a recording's audio.

        Parameters
        ----------
        features : Tensor of shape (steps, coefficients)

        Returns
        -------
        Tensor of shape (windows, embedding_size)
        """
        windows = features.unfold(0, self.config["audio_shape"][0], 1).transpose(1, 2)
        return self._encode_in_batches(self.audio, windows[:, None], _AUDIO_BATCH_SIZE)
