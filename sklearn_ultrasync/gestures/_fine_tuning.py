"""Adapt a pretrained classifier's networks to new classes, and to a single speaker."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from ..nn import TONGUE_SHAPE, PixelNetwork, TongueNetwork, rebuild_network

_MIN_SIDE_PIXELS = 16
_BATCH_SIZE = 256
_EM_ITERATIONS = 10
_PIXEL_ALPHA = 50.0
_PIXEL_MAX_ITERATIONS = 1000


def supports_fine_tuning(frame_shape: tuple[int, ...]) -> bool:
    """Return whether samples have the default channels of ``load_gestures``, and enough pixels."""
    channel_count, *image_shape = frame_shape
    return channel_count == TONGUE_SHAPE[0] and min(image_shape) >= _MIN_SIDE_PIXELS


@torch.no_grad()
def replace_output_classes(
    network: TongueNetwork, inputs: Tensor, labels: np.ndarray
) -> TongueNetwork:
    """Return a copy in which each class is the maximum-likelihood mixture of phones."""
    batch_logits = []
    for batch in inputs.split(_BATCH_SIZE):
        features = network.features(*network.prepare(batch))
        batch_logits.append(network.compute_phone_logits(features).mean(dim=0))
    phone_logits = torch.cat(batch_logits)
    mixtures = [_fit_mixture_weights(phone_logits[labels == label]) for label in np.unique(labels)]
    return network.with_classes(torch.stack(mixtures))


def _fit_mixture_weights(phone_logits: Tensor) -> Tensor:
    """Return the weights (phones,) for logits (samples, phones), by expectation maximisation."""
    weights = torch.ones(phone_logits.shape[1])
    for _ in range(_EM_ITERATIONS):
        responsibilities = (phone_logits + weights.log()).softmax(dim=1)
        weights = responsibilities.mean(dim=0)
    return weights


def fit_pixel_network(inputs: Tensor, labels: np.ndarray) -> PixelNetwork:
    """Fit a logistic regression to one speaker's pixels, and return it as a network."""
    pixels, mean_frames = PixelNetwork.prepare(inputs)
    regression = LogisticRegression(
        alpha=_PIXEL_ALPHA, class_weight="balanced", max_iter=_PIXEL_MAX_ITERATIONS
    )
    regression.fit(pixels.double().numpy(), labels)
    weight = regression.coef_
    bias = regression.intercept_
    class_count = len(regression.classes_)
    if class_count == 2:  # a binary model has one row: the log odds of class 1 against class 0
        weight = np.concatenate([np.zeros_like(weight), weight])
        bias = np.concatenate([np.zeros_like(bias), bias])
    state = {"output.weight": weight, "output.bias": bias, "usual": mean_frames.mean(dim=0).numpy()}
    return rebuild_network(PixelNetwork, {"n_classes": class_count}, state)
