"""The convolutional gesture classifier."""

import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from math import ceil
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state
from torch import Tensor

from .. import nn
from ..validation import check_number, check_option
from ._base import FrameEstimator, RandomStateLike
from ._fine_tuning import fit_pixel_network, replace_output_classes, supports_fine_tuning
from ._inference import load_stored_model

if TYPE_CHECKING:  # importing it loads skorch, which prediction does not need
    from ..training import TrainingConfig

UNSURE = "unsure"

_NETWORK_CLASSES: dict[str, Any] = {"compact": nn.GestureNetwork, "paper": nn.XuNetwork}
_MAX_INPUT_SHAPES = {"compact": (24, 32), "paper": (64, 64)}
_DEFAULT_NETWORK_COUNTS = {"compact": 5, "paper": 1}
_PREDICT_BATCH_SIZE = 64
#: Above this mean-frame similarity, the frames are treated as one speaker and probe placement.
_SINGLE_SPEAKER_SIMILARITY = 0.975
_STRONG_AUGMENTATION_STRENGTH = 0.7
_STRONG_AUGMENTATION_MIXUP = 0.5
#: Fine-tuning scales `lr` and `max_epochs` by these factors.
_MULTI_SPEAKER_LR_FACTOR = 0.2
_SINGLE_SPEAKER_LR_FACTOR = 0.6
_FINE_TUNING_EPOCH_FACTOR = 0.2
#: Averaging with the pretrained weights limits forgetting when there are few speakers.
_PRETRAINED_WEIGHT_FRACTION = 0.5


class GestureClassifier(ClassifierMixin, FrameEstimator):
    """Classify frames by their tongue gesture, with networks trained through skorch.

    By default it fine-tunes the bundled model, which needs few labels. Batches are balanced, so
    the probabilities assume a uniform class prior. Augmentation happens inside ``fit`` only.

    Parameters
    ----------
    architecture : {"compact", "paper"}, default="compact"
        ``"compact"`` is made for unseen speakers, and uses the mean frame and the context that
        ``load_gestures`` supplies. ``"paper"`` is :class:`~sklearn_ultrasync.nn.XuNetwork` on the
        single frame, trained from scratch.
    start : str, path-like, FrozenEstimator or None, default="gestures"
        The model whose networks the compact architecture fine-tunes: a name, a file, or a frozen
        classifier derived from the bundled one. With None, or with frames that lack the default
        six channels, :class:`~sklearn_ultrasync.nn.GestureNetwork` is trained from scratch.
    n_estimators : int, optional
        Networks to average. By default those of `start`, or 5 compact ones, or 1 of the paper's.
    augment : bool or {"mild", "strong"}, default=True
        ``"mild"`` is the paper's Table 1. ``"strong"`` warps and blends frames, which generalises
        to new speakers but blurs the fine differences within one. True is mild for the paper's
        network and where all frames show one speaker and probe placement, and else strong.
    max_epochs : int, default=25
        Passes over the frames. An epoch has at least as many batches as there are classes.
        Fine-tuning runs a fifth of them.
    max_batches : int or None, default=40
        End each epoch after this many batches, which bounds the time that a large set takes.
    batch_size : int, default=32
        Frames in a batch.
    lr : float, default=0.01
        The peak learning rate of Muon. Fine-tuning scales it by 0.2, or by 0.6 for one speaker.
    min_probability : float, default=0.0
        ``predict`` returns ``"unsure"`` if no class has this probability. Classes must be strings.
    device : str, default="auto"
        Where to train; ``"auto"`` is a CUDA GPU if there is one. The fitted model is on the CPU.
    random_state : int or RandomState, optional
        Equal seeds give equal models on one machine.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.
    modules_ : list of torch.nn.Module
        The trained networks.
    facing_ : nn.FacingNetwork or None
        Detects a mirrored probe, whose frames are flipped. None if trained from scratch.
    pixels_ : nn.PixelNetwork or None
        After fine-tuning on one speaker, it has most of the ensemble's weight on their frames.
    gestures_ : dict
        The most similar bundled gesture for each class. Empty if trained from scratch.
    class_prior_ : ndarray of shape (n_classes,)
        The prior that the probabilities assume. The bundled model has the class frequencies of
        running speech.
    augment_ : {"mild", "strong", False}
        The augmentation that was used.

    See Also
    --------
    find_attempts, predict_intervals : Apply a classifier to a recording.

    References
    ----------
    Xu, Roussel, Csapó and Denby (2017). Convolutional neural network-based automatic
    classification of midsagittal tongue gestural targets using B-mode ultrasound images.

    Examples
    --------
    >>> from sklearn_ultrasync.datasets import make_gestures
    >>> frames, y, speakers = make_gestures(60, 1, random_state=0)
    >>> classifier = GestureClassifier(n_estimators=1, random_state=0).fit(frames, y)
    >>> classifier.predict_proba(frames).shape
    (60, 6)
    """

    def __init__(
        self,
        *,
        architecture: str = "compact",
        start: str | os.PathLike[str] | FrozenEstimator | None = "gestures",
        n_estimators: int | None = None,
        augment: bool | str = True,
        max_epochs: int = 25,
        max_batches: int | None = 40,
        batch_size: int = 32,
        lr: float = 0.01,
        min_probability: float = 0.0,
        device: str = "auto",
        random_state: RandomStateLike = None,
    ) -> None:
        self.architecture = architecture
        self.start = start
        self.n_estimators = n_estimators
        self.augment = augment
        self.max_epochs = max_epochs
        self.max_batches = max_batches
        self.batch_size = batch_size
        self.lr = lr
        self.min_probability = min_probability
        self.device = device
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fine-tune the networks of `start`, or train new ones.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames, as from :func:`~sklearn_ultrasync.datasets.load_gestures`. The channel axis is
            optional.
        y : array-like of shape (n_frames,)
            The classes.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        frames, labels = self._validate_fit_data(X, y)
        # Store the minimum and the span, so that scales of 0 to 1 and 0 to 255 are equivalent.
        min_level = min(0.0, float(frames.min()))
        level_span = max(float(frames.max()) - min_level, 1e-12)
        self.grey_range_ = (min_level, level_span)
        self.class_prior_ = np.full(len(self.classes_), 1 / len(self.classes_))

        pretrained = self._load_pretrained()
        self.facing_: nn.FacingNetwork | None = pretrained.facing_ if pretrained else None
        inputs = self._preprocess_frames(frames)
        if self.facing_:
            self.facing_ = self.facing_.fit_prior(inputs)
            inputs = self.facing_.normalise_orientation(inputs)

        is_multi_speaker = (
            self.architecture == "compact"
            and _compute_speaker_similarity(inputs, labels) < _SINGLE_SPEAKER_SIMILARITY
        )
        self.augment_ = self.augment
        if self.augment is True:
            self.augment_ = "strong" if is_multi_speaker else "mild"
        self.pixels_: nn.PixelNetwork | None = None
        if pretrained and not is_multi_speaker:
            self.pixels_ = fit_pixel_network(inputs, labels)

        rng = check_random_state(self.random_state)
        self.gestures_: dict[str, str] = {}
        self.modules_: list[Any]
        if pretrained:
            class_names = self.classes_[labels].astype(str)
            self.gestures_ = pretrained._match_gestures(inputs, class_names)
            network_count = self.n_estimators or len(pretrained.modules_)
            networks = islice(cycle(pretrained.modules_), network_count)
            self.modules_ = [
                self._fine_tune_network(network, inputs, labels, rng) for network in networks
            ]
        else:
            network_count = self.n_estimators or _DEFAULT_NETWORK_COUNTS[self.architecture]
            self.modules_ = [
                self._train_new_network(inputs, labels, rng) for _ in range(network_count)
            ]
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Estimate the class probabilities of each frame.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames of the shape that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_frames, n_classes)
            The columns are in the order of ``classes_``.
        """
        frames = self._validate_frames(X)
        with torch.inference_mode():
            probabilities = [
                self._predict_batch(frames[start : start + _PREDICT_BATCH_SIZE])
                for start in range(0, len(frames), _PREDICT_BATCH_SIZE)
            ]
        return torch.cat(probabilities).numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class of each frame.

        Parameters
        ----------
        X : array-like of shape (n_frames, channels, scanlines, samples)
            Frames of the shape that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_frames,)
            Values of ``classes_``, or ``"unsure"`` below `min_probability`.
        """
        probabilities = self.predict_proba(X)
        predictions = self.classes_[probabilities.argmax(axis=1)]
        if not self.min_probability:
            return predictions
        if not all(isinstance(name, str) for name in self.classes_):
            raise ValueError(
                f"min_probability={self.min_probability} needs classes that are strings, because "
                f"it adds the label {UNSURE!r}. Convert y to strings, or set min_probability=0."
            )
        return np.where(probabilities.max(axis=1) >= self.min_probability, predictions, UNSURE)

    def _check_parameters(self) -> None:
        check_option(self, "architecture", _NETWORK_CLASSES)
        check_number(self, "max_epochs", "batch_size", integer=True)
        check_number(self, "n_estimators", "max_batches", integer=True, optional=True)
        check_option(self, "augment", (True, False, "mild", "strong"))
        check_number(self, "lr")
        check_number(self, "min_probability", low=0, high=1)

    def _load_pretrained(self) -> GestureClassifier | None:
        """Return the fitted classifier to fine-tune, or None to train from scratch."""
        if self.architecture != "compact" or self.start is None:
            return None
        if not supports_fine_tuning(self.frame_shape_):
            return None
        if isinstance(self.start, FrozenEstimator):
            model = self.start.estimator
        elif isinstance(self.start, str | os.PathLike):
            model = load_stored_model(self.start)
        else:
            raise ValueError(
                "start must be a name, a file, None or FrozenEstimator(fitted_classifier), because "
                f"clone drops the weights of an unwrapped classifier; got {self.start!r}."
            )
        if getattr(model, "facing_", None) is None:
            raise ValueError(
                "start must be the bundled gesture model, or a classifier fine-tuned from it; "
                f"got {self.start!r}."
            )
        return model

    def _preprocess_frames(self, frames: np.ndarray) -> Tensor:
        """Resize frames to the networks' input shape, and scale the grey levels to 0-255."""
        if self.architecture == "paper":
            frames = frames[:, :1]
        if self.facing_:
            height, width = nn.TONGUE_SHAPE[1:]
        else:
            max_shape = _MAX_INPUT_SHAPES[self.architecture]
            height, width = np.minimum(frames.shape[2:], max_shape).tolist()
        pooled = nn.mean_pool(frames.reshape(-1, *frames.shape[2:]), (height, width))
        inputs = torch.from_numpy(pooled).unflatten(0, frames.shape[:2])
        min_level, level_span = self.grey_range_
        return (inputs - min_level) * (255 / level_span)

    def _predict_batch(self, frames: np.ndarray) -> Tensor:
        inputs = self._preprocess_frames(frames)
        if self.facing_:
            return self.facing_.marginalise_orientation(self._predict_ensemble, inputs)
        # With a constant batch size, rounding does not depend on the number of frames.
        padded_indices = torch.arange(_PREDICT_BATCH_SIZE).clamp(max=len(inputs) - 1)
        return self._predict_ensemble(inputs[padded_indices])[: len(inputs)]

    def _predict_ensemble(self, inputs: Tensor) -> Tensor:
        """Return the mean probabilities (batch, classes) of all networks."""
        prepared = self.modules_[0].prepare(inputs)
        # A pretrained network takes one input for each tower.
        arguments = prepared if self.facing_ else (prepared,)
        outputs = [module(*arguments).double().softmax(dim=1) for module in self.modules_]
        probabilities = torch.stack(outputs).mean(dim=0)
        return self.pixels_(inputs, probabilities) if self.pixels_ else probabilities

    @torch.no_grad()
    def _match_gestures(self, inputs: Tensor, class_names: np.ndarray) -> dict[str, str]:
        """Map each of `class_names` to the bundled gesture that best explains its `inputs`."""
        outputs = [self._predict_ensemble(batch) for batch in inputs.split(_PREDICT_BATCH_SIZE)]
        likelihoods = torch.cat(outputs).numpy() / self.class_prior_
        gestures = {}
        for class_name in np.unique(class_names):
            best_index = likelihoods[class_names == class_name].sum(axis=0).argmax()
            best_class = str(self.classes_[best_index])
            # If this model is itself fine-tuned, its classes map to bundled gestures in turn.
            gestures[str(class_name)] = self.gestures_.get(best_class, best_class)
        return gestures

    def _train_new_network(
        self, inputs: Tensor, labels: np.ndarray, rng: np.random.RandomState
    ) -> torch.nn.Module:
        network_class = _NETWORK_CLASSES[self.architecture]
        loss = nn.MixupLoss(_STRONG_AUGMENTATION_MIXUP if self.augment_ == "strong" else 0.0)

        def prepare_batch(frames: Tensor) -> tuple[Tensor, ...]:
            return (loss.mix_inputs(network_class.prepare(self._augment_batch(frames))),)

        make_network = partial(network_class, tuple(inputs.shape[1:]), len(self.classes_))
        config = self._make_training_config(rng)
        return _run_training(make_network, loss, inputs, labels, config, prepare_batch)

    def _fine_tune_network(
        self,
        network: nn.TongueNetwork,
        inputs: Tensor,
        labels: np.ndarray,
        rng: np.random.RandomState,
    ) -> torch.nn.Module:
        def prepare_batch(frames: Tensor) -> tuple[Tensor, ...]:
            return network.prepare(self._augment_batch(frames))

        is_single_speaker = self.pixels_ is not None
        lr_factor = _SINGLE_SPEAKER_LR_FACTOR if is_single_speaker else _MULTI_SPEAKER_LR_FACTOR
        config = replace(
            self._make_training_config(rng),
            lr=lr_factor * self.lr,
            max_epochs=ceil(_FINE_TUNING_EPOCH_FACTOR * self.max_epochs),
        )
        initial = replace_output_classes(network, inputs, labels)
        loss = nn.TowerLoss()
        tuned = _run_training(deepcopy(initial), loss, inputs, labels, config, prepare_batch)
        if not is_single_speaker:
            nn.interpolate_weights(tuned, initial, _PRETRAINED_WEIGHT_FRACTION)
        return tuned

    def _make_training_config(self, rng: np.random.RandomState) -> TrainingConfig:
        from ..training import TrainingConfig

        return TrainingConfig(
            max_epochs=self.max_epochs,
            min_batches=len(self.classes_),
            max_batches=self.max_batches,
            batch_size=self.batch_size,
            lr=self.lr,
            optimizer="muon",
            schedule="one_cycle",
            seed=int(rng.randint(2**31)),
            device=self.device,
        )

    def _augment_batch(self, frames: Tensor) -> Tensor:
        if self.augment_ == "strong":
            frames = nn.vary_gain(frames.clamp(min=0), _STRONG_AUGMENTATION_STRENGTH)
            return nn.warp_images(frames, _STRONG_AUGMENTATION_STRENGTH)
        if self.augment_ == "mild":
            # Resampling blurs a small frame, so the compact networks get half a batch unchanged.
            unchanged_count = len(frames) // 2 if self.architecture == "compact" else 0
            return torch.cat([frames[:unchanged_count], nn.jitter_frames(frames[unchanged_count:])])
        return frames

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "start" not in state:  # stored by 0.1, which always trained from scratch
            defaults: dict[str, Any] = {"start": None, "min_probability": 0.0}
            if "modules_" in state:
                defaults |= {"facing_": None, "pixels_": None}
            state = defaults | state
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # scikit-learn's checks use images of two pixels
        return tags


def _run_training(
    module: Any,  # a network, or a function without arguments that builds one
    loss: torch.nn.Module,
    inputs: Tensor,
    labels: np.ndarray,
    config: TrainingConfig,
    prepare_batch: Callable[[Tensor], tuple[Tensor, ...]],
) -> torch.nn.Module:
    from ..training import train_network

    dataset = [({"frames": x}, int(label)) for x, label in zip(inputs, labels, strict=True)]
    return train_network(module, loss, dataset, labels, config, augment=prepare_batch).module_


def _compute_speaker_similarity(inputs: Tensor, labels: np.ndarray) -> float:
    """Return the mean within-class correlation of the mean frames, or of single frames."""
    channel = 1 if inputs.shape[1] > 1 else 0
    images = inputs[:, channel].flatten(1).clamp(min=0).sqrt()
    unit_vectors = torch.nn.functional.normalize(images - images.mean(dim=1, keepdim=True))
    # The squared norm of a mean of unit vectors is their mean pairwise dot product.
    correlations = [
        unit_vectors[labels == label].mean(dim=0).square().sum() for label in np.unique(labels)
    ]
    return float(np.average(correlations, weights=np.bincount(labels)))
