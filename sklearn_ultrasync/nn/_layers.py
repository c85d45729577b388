"""Layers that the networks share, and their inference paths with batch normalisation folded in.

Torch compiles a convolution for each input size, and every recording has a different length. The
inference paths therefore use matrix products, or pad their input to one of a few sizes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

#: A chunk of this many values fits in the CPU cache.
_CHUNK_VALUES = 500_000
#: Chunks are padded to a multiple of this many frames.
_CHUNK_MULTIPLE_FRAMES = 16

type _Layer = Callable[[Tensor], Tensor]


def make_convolution_block(convolution: nn.Conv1d | nn.Conv2d) -> list[nn.Module]:
    """Follow a convolution with batch normalisation and ReLU.

    Parameters
    ----------
    convolution : torch.nn.Conv1d or torch.nn.Conv2d

    Returns
    -------
    list of torch.nn.Module
        The three layers.
    """
    norm_class = nn.BatchNorm1d if isinstance(convolution, nn.Conv1d) else nn.BatchNorm2d
    return [convolution, norm_class(convolution.out_channels), nn.ReLU(inplace=True)]


def standardise(images: Tensor, *, centre: bool) -> Tensor:
    """Scale each item of a 4-d batch to unit RMS. With `centre`, first subtract its mean."""
    if centre:
        images = images - images.mean(dim=(1, 2, 3), keepdim=True)
    rms = images.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()
    return images / (rms + 1e-4)


def standardise_with_differences(images: Tensor) -> Tensor:
    """Return the frame, and the differences of the frame and its context from the mean frame.

    Channel 0 of `images` is the frame, channel 1 the mean frame, and the rest are the context. The
    frame itself is included because the mean frame of a sustained gesture equals the gesture.
    """
    frame = images[:, :1]
    differences = torch.cat([frame, images[:, 2:]], dim=1) - images[:, 1:2]
    channels = [standardise(frame, centre=True), standardise(differences, centre=False)]
    return torch.cat(channels, dim=1)


class TimeBlock(nn.Sequential):
    """A 1-d convolution, batch normalisation and ReLU. Inference is a single matrix product."""

    def forward(self, x: Tensor) -> Tensor:
        if _is_training(self) or len(x) > 1:
            return super().forward(x)
        convolution = cast(nn.Conv1d, self[0])
        weight, bias = _fold_batch_norm(convolution, cast(nn.BatchNorm1d, self[1]))
        (kernel_size,) = convolution.kernel_size
        (padding,) = cast(tuple[int], convolution.padding)
        (stride,) = convolution.stride
        (dilation,) = convolution.dilation

        # im2col: each row holds all the inputs of one output step.
        steps = functional.pad(x[0].T, (0, 0, padding, padding))
        start_count = len(steps) - dilation * (kernel_size - 1)
        taps = [steps[tap * dilation :][:start_count:stride] for tap in range(kernel_size)]
        weight_matrix = torch.cat(weight.unbind(dim=2), dim=1)
        output = torch.addmm(bias, torch.cat(taps, dim=1), weight_matrix.T).relu_()
        return output.T[None]


class BrightestDepth(nn.Module):
    """Global max pooling along each scanline, for invariance to the depth of the tongue."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).amax(dim=2).mT


def apply_per_frame(layers: nn.Module, channels: Sequence[Tensor]) -> Tensor:
    """Apply 2-d layers to each frame of a batch of sequences.

    Parameters
    ----------
    layers : torch.nn.Module
        Maps (frames, channels, height, width) to (frames, features).
    channels : sequence of Tensor of shape (batch, frames, height, width)

    Returns
    -------
    Tensor of shape (batch, frames, features)
    """
    flat_channels = [channel.flatten(0, 1) for channel in channels]
    frame_count, height, width = flat_channels[0].shape
    if _is_training(layers):
        operations: list[_Layer] = [layers]
        chunk_size = frame_count
    else:
        operations = _fold_layers(layers)
        chunk_count = ceil(frame_count * height * width * len(channels) / _CHUNK_VALUES)
        chunk_size = _get_padded_size(frame_count / chunk_count)

    buffer = flat_channels[0].new_zeros(chunk_size, height, width, len(channels))
    outputs = []
    for start in range(0, frame_count, chunk_size):
        size = min(chunk_size, frame_count - start)
        for index, channel in enumerate(flat_channels):  # several times faster than torch.stack
            buffer[:size, ..., index] = channel[start : start + size]
        x = buffer[: _get_padded_size(size)].permute(0, 3, 1, 2)
        for operation in operations:
            x = operation(x)
        outputs.append(x[:size])
    return torch.cat(outputs).unflatten(0, channels[0].shape[:2])


def _is_training(module: nn.Module) -> bool:
    return module.training or torch.is_grad_enabled()


def _get_padded_size(frame_count: float) -> int:
    return _CHUNK_MULTIPLE_FRAMES * ceil(frame_count / _CHUNK_MULTIPLE_FRAMES)


def _fold_batch_norm(
    convolution: nn.Conv1d | nn.Conv2d, norm: nn.BatchNorm1d | nn.BatchNorm2d
) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of the one convolution that equals both layers at inference."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    weight, bias = fuse_conv_bn_weights(
        convolution.weight,
        convolution.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    return weight.data, bias.data


def _fold_layers(layers: nn.Module) -> list[_Layer]:
    """List the layers, with each BatchNorm2d folded into the Conv2d that precedes it."""
    if type(layers) is not nn.Sequential:
        return [layers]
    folded: list[_Layer] = []
    for layer in layers:
        previous = folded[-1] if folded else None
        # Exact types, because a subclass may override forward.
        if type(layer) is nn.BatchNorm2d and type(previous) is nn.Conv2d and previous.bias is None:
            weight, bias = _fold_batch_norm(previous, layer)
            folded[-1] = partial(
                functional.conv2d,
                weight=weight.to(memory_format=torch.channels_last),
                bias=bias,
                stride=previous.stride,
                padding=previous.padding,
                dilation=previous.dilation,
                groups=previous.groups,
            )
        else:
            folded.append(layer)
    return folded
