"""Train the bundled gesture classifier, and the same recipe in speaker folds.

The folds are trained first, because the bundled model is calibrated on their held-out predictions.
Networks that already exist in FOLDS are reused, so an interrupted run resumes.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from benchmarks.corpus import Corpus
from scripts import MODELS_DIRECTORY
from scripts.gesture_data import (
    GESTURE_INDICES,
    GESTURE_NAMES,
    PAUSE_INDEX,
    PHONES,
    BatchSampler,
    Clip,
    get_central_samples,
    load_real_clips,
    make_simulated_clips,
)
from sklearn_ultrasync import nn, save_model
from sklearn_ultrasync.datasets import FRAME_SHAPE
from sklearn_ultrasync.gestures import GestureClassifier

NETWORK_COUNT = 2
TONGUE_STEPS = 1200
FACING_STEPS = 500
LEARNING_RATE = 0.01
WARMUP_FRACTION = 0.1
WINDOWS_PER_BATCH = 16
SAMPLES_PER_WINDOW = 4
MAX_MIXUP_WEIGHT = 0.5
#: Added to the relative frequency of each phone, because a fold may lack one.
PHONE_FREQUENCY_FLOOR = 1e-3
PAUSE_PRIOR = 0.05
#: The prior log odds that a recording is not mirrored.
FACING_LOG_ODDS = 2.0
MIN_PROBABILITY = 0.5
#: One-hot (phones, gestures).
GESTURE_MEMBERSHIP = torch.eye(len(GESTURE_NAMES))[GESTURE_INDICES]


class Ensemble(NamedTuple):
    """The uncalibrated networks of one classifier."""

    networks: list[nn.TongueNetwork]
    facing: nn.FacingNetwork


class HeldOutLogits(NamedTuple):
    """The predictions of a fold for its test speakers."""

    logits: Tensor  # (networks, towers, samples, phones)
    gestures: Tensor  # (samples,), the true indices in GESTURE_NAMES


def minimise_loss(network: nn.Network, compute_loss: Callable[[], Tensor], step_count: int) -> None:
    """Train with linear warm-up and decay, and leave the network in evaluation mode."""
    optimizer = nn.Muon(network.parameters(), LEARNING_RATE)
    for step in range(step_count):
        progress = (step + 0.5) / step_count
        schedule = min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
    network.zero_grad()
    network.eval()


def train_tongue_network(sampler: BatchSampler) -> nn.TongueNetwork:
    """Train on phone labels, which are more informative than gesture labels."""
    network = nn.TongueNetwork(len(PHONES), len(GESTURE_NAMES))
    frame_targets = torch.eye(len(PHONES))[sampler.phones] * sampler.loss_weights[:, None]
    phone_frequencies = sampler.sampling_weights @ frame_targets
    phone_frequencies += PHONE_FREQUENCY_FLOOR * phone_frequencies.sum()

    def compute_loss() -> Tensor:
        samples, indices = sampler.draw_batch(WINDOWS_PER_BATCH, SAMPLES_PER_WINDOW)
        images, correlations = network.prepare(samples)
        target = frame_targets[indices]
        # Mixup helps the image tower, but not the displacement tower.
        mixup_weights = MAX_MIXUP_WEIGHT * torch.rand(len(samples), 1)
        images = images.lerp(images.roll(1, dims=0), mixup_weights[..., None, None])
        mixed_target = target.lerp(target.roll(1, dims=0), mixup_weights)
        targets = torch.stack([mixed_target, target])
        # Logit adjustment: with the log prior added, the network learns log likelihoods.
        logits = network.compute_phone_logits(network.features(images, correlations))
        logits = logits + phone_frequencies.log()
        return -(logits.log_softmax(dim=2) * targets).sum() / targets.sum()

    minimise_loss(network, compute_loss, TONGUE_STEPS)
    return network


def train_facing_network(sampler: BatchSampler) -> nn.FacingNetwork:
    network = nn.FacingNetwork()

    def compute_loss() -> Tensor:
        samples, _ = sampler.draw_batch(WINDOWS_PER_BATCH, 1)
        return -functional.logsigmoid(network(samples)).mean()

    minimise_loss(network, compute_loss, FACING_STEPS)
    return nn.rebuild_network(nn.FacingNetwork, {"bias": FACING_LOG_ODDS}, network.get_weights())


def load_or_train[N](
    path: Path, train: Callable[[BatchSampler], N], clips: list[Clip], seed: int
) -> N:
    if not path.exists():
        with nn.use_seed(seed):
            joblib.dump(train(BatchSampler(clips)), path)
        print(f"Trained {path.stem}", flush=True)
    return joblib.load(path)


def train_ensemble(directory: Path, name: str, clips: list[Clip], network_count: int) -> Ensemble:
    networks = [
        load_or_train(directory / f"{name}-{seed}.joblib", train_tongue_network, clips, seed)
        for seed in range(network_count)
    ]
    facing = load_or_train(directory / f"{name}-facing.joblib", train_facing_network, clips, 0)
    return Ensemble(networks, facing)


def estimate_phone_prior(clips: list[Clip]) -> Tensor:
    _, phones = get_central_samples(clips)
    counts = np.bincount(phones, minlength=len(PHONES))
    prior = torch.from_numpy(counts / counts.sum()).float() * (1 - PAUSE_PRIOR)
    prior[PAUSE_INDEX] = PAUSE_PRIOR
    return prior


@torch.no_grad()
def predict_held_out(networks: list[nn.TongueNetwork], clips: list[Clip]) -> HeldOutLogits:
    samples, phones = get_central_samples(clips)
    inputs = nn.TongueNetwork.prepare(samples)
    logits = [network.compute_phone_logits(network.features(*inputs)) for network in networks]
    return HeldOutLogits(torch.stack(logits), torch.from_numpy(GESTURE_INDICES[phones]))


def fit_logit_scale(held_out: list[HeldOutLogits], phone_prior: Tensor) -> float:
    """Return the inverse temperature that maximises the likelihood of the held-out gestures."""
    logits = torch.cat([fold.logits for fold in held_out], dim=2)
    gestures = torch.cat([fold.gestures for fold in held_out])

    def compute_loss(scale: float) -> float:
        phone_posterior = (scale * logits + phone_prior.log()).softmax(dim=3)
        tower_posterior = phone_posterior @ GESTURE_MEMBERSHIP
        network_posterior = tower_posterior.log().mean(dim=1).softmax(dim=2)
        return float(functional.nll_loss(network_posterior.mean(dim=0).log(), gestures))

    return float(minimize_scalar(compute_loss, bounds=(0.2, 3)).x)


@torch.no_grad()
def calibrate_network(
    network: nn.TongueNetwork, logit_scale: float, phone_prior: Tensor
) -> nn.TongueNetwork:
    """Return a copy whose classes are the gestures, with its phone logits scaled."""
    calibrated = network.with_classes(GESTURE_MEMBERSHIP.T * phone_prior)
    for parameter in calibrated.phones.parameters():
        parameter.mul_(logit_scale)
    return calibrated


def build_classifier(
    ensemble: Ensemble, logit_scale: float, phone_prior: Tensor
) -> GestureClassifier:
    channel_count = nn.TONGUE_SHAPE[0]
    gesture_prior = np.bincount(GESTURE_INDICES, phone_prior.double().numpy())
    model = GestureClassifier(min_probability=MIN_PROBABILITY)
    model.modules_ = [
        calibrate_network(network, logit_scale, phone_prior) for network in ensemble.networks
    ]
    model.classes_ = np.array(GESTURE_NAMES)
    model.class_prior_ = gesture_prior / gesture_prior.sum()
    model.facing_ = ensemble.facing
    model.grey_range_ = (0.0, 255.0)
    model.augment_ = "strong"
    model.pixels_ = None
    model.gestures_ = {name: name for name in GESTURE_NAMES}
    model.frame_shape_ = (channel_count, *FRAME_SHAPE)
    model.n_features_in_ = channel_count
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folds", type=Path, help="the output directory of the fold models")
    parser.add_argument("--networks", type=int, default=NETWORK_COUNT)
    arguments = parser.parse_args()
    corpus = Corpus.load(arguments.corpus)
    directory = arguments.folds
    directory.mkdir(parents=True, exist_ok=True)
    real_clips = load_real_clips(corpus)
    simulated_clips = make_simulated_clips()
    phone_prior = estimate_phone_prior(real_clips)

    ensembles = {}
    held_out = {}
    for index, fold in enumerate(corpus.make_folds()):
        name = f"gestures{index}"
        training_clips = [clip for clip in real_clips if clip.speaker not in fold.test_speakers]
        test_clips = [clip for clip in real_clips if clip.speaker in fold.test_speakers]
        ensemble = train_ensemble(
            directory, name, training_clips + simulated_clips, arguments.networks
        )
        ensembles[name] = ensemble
        held_out[name] = predict_held_out(ensemble.networks, test_clips)
    all_clips = real_clips + simulated_clips
    ensembles["gestures"] = train_ensemble(directory, "gestures", all_clips, arguments.networks)

    for name, ensemble in ensembles.items():
        other_folds = [logits for fold_name, logits in held_out.items() if fold_name != name]
        logit_scale = fit_logit_scale(other_folds, phone_prior)
        output_directory = directory if name in held_out else MODELS_DIRECTORY
        classifier = build_classifier(ensemble, logit_scale, phone_prior)
        save_model(classifier, output_directory / f"{name}.npz")
        print(f"{name}: logit scale {logit_scale:.2f}")


if __name__ == "__main__":
    main()
