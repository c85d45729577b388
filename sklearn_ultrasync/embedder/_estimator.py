"""The trainable two-stream embedder, and the default pipeline that ends in it.

The ``training`` package imports skorch, which takes seconds. It is imported inside the methods
that need it, so that prediction does not pay for it.
"""

import copy
import os
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.callback import CallbackContext, with_callbacks
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch.utils.data import DataLoader

from .. import nn
from ..alignment import Embeddings
from ..preprocessing import MFCCWindower, Pairs, PairSampler, Stream, UltrasoundDecimator
from ..validation import check_number, check_option
from ._base import COMPONENTS, BaseEmbedder, RoutingEstimator, is_routed_parameter
from ._checkpoint import compute_checkpoint_key
from ._input_checks import (
    check_declared_input,
    check_module,
    get_signed_flags,
    infer_module_parameters,
)
from ._validation import hash_speaker_layout, hold_out_speakers, hold_out_utterances

type ModuleOrClass = torch.nn.Module | type[torch.nn.Module]

STEP_NAMES = ("decimator", "windower", "sampler", "embedder")

#: Each cross-fitted model of the calibration trains for this fraction of `max_epochs`.
_CROSS_FIT_EPOCH_FRACTION = 0.15
#: These parameters are left out of a checkpoint's key. The seed stands for `random_state`.
_UNHASHED_PARAMETERS = ("checkpoint", "device", "verbose", "random_state", "warm_start")
#: For each network parameter of release 0.1, its component and its default.
_MIGRATED_PARAMETERS = {
    "width": ("module", 64),
    "depth": ("module", 3),
    "temperature": ("criterion", 0.15),
}


class UltraSyncEmbedder(BaseEmbedder, RoutingEstimator):
    """Learn to embed ultrasound and audio so that simultaneous moments lie close together.

    The defaults are the paper's. Input shapes are inferred at fit, and training runs through
    skorch.

    Parameters
    ----------
    module : torch.nn.Module class or instance, default=PaperNetwork
        It follows :class:`~sklearn_ultrasync.nn.TwoStreamModule`. An instance is copied.
    criterion : torch.nn.Module class or instance, default=ContrastiveLoss
        The loss, from the module's output and the labels of :class:`PairSampler`.
    optimizer : torch.optim.Optimizer class, "adam" or "muon", default="adam"
        Muon needs fewer steps.
    callbacks : list, optional
        skorch callbacks, or pairs of a name and a callback. They are copied. scikit-learn's
        callbacks, which see each epoch as a task, go to ``set_callbacks``.
    augment : float, default=0.0
        The strength of :class:`~sklearn_ultrasync.nn.StreamAugmenter`, which takes mel power.
    hardship : float, default=0.0
        Unless `augment` is 0, the fraction of windows that get each degradation, such as an echo
        or a shadow. It needs several times the usual epochs; the bundled model has 0.3.
    mirror : bool, default=False
        Try each recording mirrored too. Nothing in the files marks a mirrored probe.
    window_hop : int, default=1
        Frames between the windows that are embedded. The paper's own search has 5, so that
        windows do not overlap.
    max_epochs : int, default=20
        Passes over the pairs.
    max_batches : int, optional
        End each epoch after this many batches, which bounds the time that a large corpus takes.
    batch_size : int, default=64
        Pairs in a batch, half of them positive.
    lr : float, default=0.001
        The learning rate.
    schedule : {"plateau", "one_cycle", None}, default="plateau"
        Divide the rate by 10 when the validation loss stalls for 2 epochs, or raise it briefly
        and lower it steadily to 0. An ``LRScheduler`` among `callbacks` replaces it.
    validation_fraction : float, default=0.1
        The fraction of speakers held out: at least one, unless this is 0. With a single speaker,
        utterances are held out instead.
    init : FrozenEstimator, optional
        A fitted embedder with the same module, which supplies the initial weights.
        ``make_ultrasync_pipeline(start=...)`` sets it.
    warm_start : bool, default=False
        Continue from the weights of the previous fit for another `max_epochs`, with the same
        validation speakers. The history continues; the optimizer and the schedule restart.
    device : str, default="auto"
        Where to train; ``"auto"`` is a CUDA GPU if there is one. The result is on the CPU.
    checkpoint : path-like, optional
        A directory for checkpoints. A fit with the same data and parameters resumes from it.
    random_state : int or RandomState, optional
        Equal seeds give equal models on one machine.
    verbose : bool, default=False
        Show a progress bar with the loss.
    **module__params
        ``module__x``, ``criterion__x``, ``optimizer__x``, ``callbacks__name__x``,
        ``iterator_train__x`` and ``iterator_valid__x`` set the parameter ``x`` of that component,
        here, in ``set_params`` and in a search. The iterators are torch ``DataLoader`` objects.

    Attributes
    ----------
    module_ : torch.nn.Module
        The trained network.
    history_ : list of dict
        The losses, the learning rate and the callbacks' scores of each epoch. With a validation
        set, ``valid_detectability`` is the detectability score of up to 50 of its utterances;
        ``callbacks__valid_detectability=None`` saves that time.
    validation_index_ : ndarray
        The indices of the utterances that were held out.

    See Also
    --------
    OffsetPredictor : Finds offsets with a pipeline that ends in an embedder.
    make_ultrasync_pipeline : Gives steps that fit together.

    References
    ----------
    Eshky, Ribeiro, Richmond and Renals (2019). Synchronising audio and ultrasound by learning
    cross-modal embeddings. Interspeech.

    Examples
    --------
    >>> embedder = UltraSyncEmbedder(module=nn.GatedNetwork, module__width=96)
    >>> clone(embedder).get_params()["module__width"]
    96
    """

    __metadata_request__fit: ClassVar = {"validation": True}
    #: The hash of the speakers that `validation_index_` refers to. Earlier releases lack it.
    speaker_layout_: str | None = None

    def __init__(
        self,
        *,
        module: ModuleOrClass = nn.PaperNetwork,
        criterion: ModuleOrClass = nn.ContrastiveLoss,
        optimizer: str | type[torch.optim.Optimizer] = "adam",
        callbacks: Sequence[Any] | None = None,
        augment: float = 0.0,
        hardship: float = 0.0,
        mirror: bool = False,
        window_hop: int = 1,
        max_epochs: int = 20,
        max_batches: int | None = None,
        batch_size: int = 64,
        lr: float = 1e-3,
        schedule: str | None = "plateau",
        validation_fraction: float = 0.1,
        init: FrozenEstimator | None = None,
        warm_start: bool = False,
        device: str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
        **module__params: Any,
    ) -> None:
        for name in module__params:
            if not is_routed_parameter(name):
                raise TypeError(
                    f"UltraSyncEmbedder has no parameter {name!r}. Those of its {COMPONENTS} are "
                    "named like module__width."
                )
        self.__dict__.update(module__params)
        self.module = module
        self.criterion = criterion
        self.callbacks = callbacks
        self.augment = augment
        self.hardship = hardship
        self.mirror = mirror
        self.window_hop = window_hop
        self.max_epochs = max_epochs
        self.max_batches = max_batches
        self.batch_size = batch_size
        self.lr = lr
        self.optimizer = optimizer
        self.schedule = schedule
        self.validation_fraction = validation_fraction
        self.init = init
        self.warm_start = warm_start
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Pairs, y: object = None, validation: ArrayLike | None = None) -> Self:
        """Train on the output of :class:`PairSampler`, which carries its own labels.

        Parameters
        ----------
        X : preprocessing.Pairs
            The pairs.
        y : ignored
            The sampler has applied it.
        validation : array-like of int or bool, optional
            The utterances to validate on, as indices or a mask, in place of `validation_fraction`.

        Returns
        -------
        self
        """
        self._check_parameters()
        self._check_pairs(X)
        with self._report_fit(X, y, subtask_count=self.max_epochs) as context:
            pairs = X.copy_for_training()
            previous_history = self.history_ if self._continues_fit() else []
            seed = self._draw_seed() + len(previous_history)
            is_validation = self._split_pairs(pairs, validation, seed)
            net = self._train(pairs, is_validation, seed, context)
            self._store_net(net, previous_history)
            self.validation_index_ = np.unique(pairs.utterance_index[is_validation])
            self.speaker_layout_ = hash_speaker_layout(pairs)
        return self

    def _continues_fit(self) -> bool:
        return self.warm_start and hasattr(self, "module_")

    def _split_pairs(self, pairs: Pairs, validation: ArrayLike | None, seed: int) -> np.ndarray:
        """Return a mask of the validation pairs."""
        if validation is None and self._continues_fit() and self._has_validation_set(pairs):
            validation = self.validation_index_
        if validation is None:
            is_validation = hold_out_speakers(pairs, self.validation_fraction, seed)
        else:
            is_validation = hold_out_utterances(pairs, validation)
        if is_validation.all():
            raise ValueError(
                "There is nothing to train on: no readable utterance has a trusted offset and "
                "enough sound beside its ultrasound. Pass y, or learn without offsets through "
                "SelfTrainingPredictor (ultrasync train --adapt)."
            )
        return is_validation

    def _train(
        self, pairs: Pairs, is_validation: np.ndarray, seed: int, context: CallbackContext
    ) -> Any:
        """Train a new network, and return its skorch net."""
        from .. import training

        training_pairs = pairs.select_rows(~is_validation)
        config = training.TrainingConfig(
            max_epochs=self.max_epochs,
            max_batches=self.max_batches,
            batch_size=self.batch_size,
            lr=self.lr,
            optimizer=self.optimizer,
            schedule=self.schedule,
            seed=seed,
            callbacks=self.callbacks or (),
            device=self.device,
            checkpoint=self._make_checkpoint_path(training_pairs, seed),
            verbose=self.verbose,
        )
        net_parameters = self._get_routed_parameters()
        if not isinstance(self.module, torch.nn.Module):
            net_parameters = infer_module_parameters(self.module, training_pairs) | net_parameters
        augmenter = None
        if self.augment:
            augmenter = nn.StreamAugmenter(self.augment, self.hardship, **get_signed_flags(pairs))
        return training.train_network(
            copy.deepcopy(self.module),
            copy.deepcopy(self.criterion),
            training_pairs,
            training_pairs.labels,
            config,
            validation=pairs.select_rows(is_validation) if is_validation.any() else None,
            augment=augmenter,
            prepare=partial(self._prepare_module, pairs=training_pairs),
            make_embedder=self._copy_with_module,
            epoch_tasks=training.EpochTasks(self, context),
            **net_parameters,
        )

    def _store_net(self, net: Any, previous_history: list[dict[str, float]]) -> None:
        from .. import training

        training.prepend_history(net, previous_history)
        self.net_ = net
        self.module_ = net.module_
        self.history_ = training.summarise_history(net)

    def _copy_with_module(self, module: torch.nn.Module) -> Self:
        """Return this embedder as if its fit had ended with the current weights of `module`."""
        embedder = copy.copy(self)
        embedder.module_ = copy.deepcopy(module).cpu().eval()
        embedder.history_ = []
        return embedder

    @cached_property
    def net_(self) -> Any:
        """The fitted ``skorch.NeuralNet`` around ``module_``, on the CPU.

        It is not pickled, so that a model loads without skorch. After loading it is rebuilt, with
        the history but without the state of the optimizer and the callbacks.
        """
        from .. import training

        check_is_fitted(self)
        criterion = copy.deepcopy(self.criterion)
        criterion_parameters = self._get_routed_parameters("criterion")
        return training.wrap_network(self.module_, criterion, self.history_, **criterion_parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "net_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"hardship": 0.0, "warm_start": False} | state
        if "architecture" in state:
            state = _migrate_architecture(state)
        self.__dict__.update(state)

    def score(
        self, X: Pairs, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy on pairs, which is not the accuracy of offsets.

        Parameters
        ----------
        X : preprocessing.Pairs
            The pairs.
        y : array-like of shape (n_utterances,), optional
            Offsets in ms by which to realign the pairs.
        sample_weight : array-like of shape (n_utterances,), optional
            The weight of each utterance's pairs.

        Returns
        -------
        float
            The mean over pairs of the criterion's method ``accuracy(output, labels)``.
        """
        check_is_fitted(self)
        self._check_pairs(X)
        if not hasattr(self.criterion, "accuracy"):
            raise TypeError(
                "To score pairs, the criterion needs a method accuracy(output, labels). "
                "OffsetPredictor.score, the accuracy of offsets, needs none."
            )
        pairs = X if y is None else X.sampler.transform(X.features, y)
        if not len(pairs):
            raise ValueError("There are no pairs to score: no utterance has a trusted offset.")
        criterion = self.net_.criterion_
        with torch.inference_mode(), nn.use_seed(0):
            accuracies = [
                criterion.accuracy(self.module_(**inputs), labels)
                for inputs, labels in DataLoader(pairs, self.batch_size)
            ]
        weights = None if sample_weight is None else np.take(sample_weight, pairs.utterance_index)
        return float(np.average(torch.cat(accuracies).numpy(), weights=weights))

    @property
    def tries_mirror(self) -> bool:
        """Whether a recording is also tried mirrored."""
        return self.mirror

    # The next three methods inherit their docstrings.

    @torch.inference_mode()
    def embed_frames(self, frames: Stream) -> Stream:
        # The package's networks convert to float32 chunk by chunk, which bounds memory.
        dtype = None if isinstance(self.module_, nn.Network) else torch.float32
        pixels = torch.tensor(frames.values, dtype=dtype)
        vectors = self.module_.embed_ultrasound(pixels, self.window_hop)
        return Stream(vectors.numpy(), frames.rate / self.window_hop)

    @torch.inference_mode()
    def embed_sound(self, audio: Stream) -> Stream:
        vectors = self.module_.embed_audio(torch.tensor(audio.values))
        return Stream(vectors.numpy(), audio.rate / self.module_.audio_hop)

    def embed_unseen(self, pairs: Pairs) -> Iterator[tuple[Embeddings, float]]:
        if self._has_validation_set(pairs):
            yield from self._embed_calibration_set(pairs, self.validation_index_)
            return
        # Without a known validation set, cross-fit: train briefly on each half of the speakers, and
        # embed the other half.
        in_first_fold = hold_out_speakers(pairs, 0.5, seed=0)
        if not in_first_fold.any():
            return
        for is_held_out in (in_first_fold, ~in_first_fold):
            estimator = self._make_cross_fit_estimator().fit(pairs.select_rows(~is_held_out))
            held_out_indices = np.unique(pairs.utterance_index[is_held_out])
            yield from estimator._embed_calibration_set(pairs, held_out_indices)

    def _has_validation_set(self, pairs: Pairs) -> bool:
        """Return whether `validation_index_` selects the held-out speakers from `pairs`."""
        has_same_speakers = self.speaker_layout_ in (None, hash_speaker_layout(pairs))
        return len(self.validation_index_) > 0 and has_same_speakers

    def _make_cross_fit_estimator(self) -> Self:
        estimator = clone(self).set_callbacks()
        estimator.validation_fraction = 0.0
        estimator.max_epochs = ceil(_CROSS_FIT_EPOCH_FRACTION * self.max_epochs)
        estimator.callbacks = None  # they would overwrite the logs and files of the main fit
        for name in self._get_routed_parameters("callbacks"):
            delattr(estimator, name)
        return estimator

    def _draw_seed(self) -> int:
        random_state = self.random_state
        if self.checkpoint and random_state is None:
            random_state = 0  # only a run with the same seed can resume a checkpoint
        return int(check_random_state(random_state).randint(2**31))

    def _check_parameters(self) -> None:
        from ..training import OPTIMIZERS, SCHEDULES

        check_option(self, "schedule", SCHEDULES)
        check_option(self, "mirror", (True, False))
        check_option(self, "warm_start", (True, False))
        check_number(self, "lr")
        check_number(self, "augment", low=0, high=3)
        check_number(self, "hardship", low=0, high=1)
        check_number(self, "validation_fraction", low=0, high=0.9)
        check_number(self, "max_epochs", low=0, integer=True)
        check_number(self, "batch_size", "window_hop", integer=True)
        check_number(self, "max_batches", integer=True, optional=True)
        if not callable(self.optimizer):
            check_option(self, "optimizer", OPTIMIZERS)
        for component in ("module", "criterion"):
            if not callable(getattr(self, component)):
                raise TypeError(f"{component} must be a torch module or its class.")
            self._check_routed_parameters(component)
        if self.init is not None and not isinstance(self.init, FrozenEstimator):
            raise TypeError(
                "init must be FrozenEstimator(fitted_embedder), or clone would lose it."
            )

    def _check_pairs(self, X: object) -> None:
        """Check that the earlier steps produce the input that each component declares."""
        if not isinstance(X, Pairs):
            raise TypeError("Put a PairSampler before the UltraSyncEmbedder.")
        check_declared_input(self.module, X)
        check_declared_input(self.criterion, X)
        if self.augment:
            check_declared_input(nn.StreamAugmenter, X)

    def _get_initial_module(self) -> torch.nn.Module | None:
        """Return the module whose weights the training starts from, if there is one."""
        if self._continues_fit():
            return self.module_
        return None if self.init is None else self.init.estimator.module_

    def _prepare_module(self, module: torch.nn.Module, pairs: Pairs) -> None:
        """Check a new module before training, and load its initial weights."""
        check_module(module, pairs)
        initial_module = self._get_initial_module()
        if initial_module is None:
            return
        try:
            module.load_state_dict(initial_module.state_dict())
        except RuntimeError as error:
            parameter = "warm_start" if self._continues_fit() else "init"
            raise ValueError(
                f"The {type(initial_module).__name__} of {parameter} does not fit this "
                f"{type(module).__name__}: their classes, sizes or inputs differ. "
                "make_ultrasync_pipeline(start=...) gives a model's own steps."
            ) from error

    def _make_checkpoint_path(self, pairs: Pairs, seed: int) -> Path | None:
        if self.checkpoint is None:
            return None
        parameters = self.get_params(deep=False) | dict.fromkeys(_UNHASHED_PARAMETERS)
        parameters |= {"seed": seed, "init": self._get_initial_module()}
        return Path(self.checkpoint, f"{compute_checkpoint_key(parameters, pairs)}.pt")


def _migrate_architecture(stored_state: dict[str, Any]) -> dict[str, Any]:
    """Convert the ``architecture`` of release 0.1 to a module, a criterion and their parameters."""
    state = stored_state | {"callbacks": None}
    architecture = state.pop("architecture")
    settings = {name: state.pop(name) for name in _MIGRATED_PARAMETERS}
    if state["init"] is not None:  # the initial network's configuration took precedence
        settings |= state["init"].estimator.module_.config
    if architecture == "compact":
        for name, (component, default) in _MIGRATED_PARAMETERS.items():
            if settings[name] != default:
                state[f"{component}__{name}"] = settings[name]
        return state | {"module": nn.CompactNetwork, "criterion": nn.ShiftLoss, "window_hop": 1}
    if settings.get("released", architecture == "released"):
        state["module__released"] = True
    return state | {"module": nn.PaperNetwork, "criterion": nn.ContrastiveLoss, "mirror": False}


def make_default_pipeline(random_state: int | np.random.RandomState | None = None) -> Pipeline:
    """Return the fast recipe, which a predictor trains when it is given no pipeline.

    Parameters
    ----------
    random_state : int or RandomState, optional
        Seeds the sampler and the embedder.

    Returns
    -------
    Pipeline
        Unfitted steps, named by ``STEP_NAMES``.
    """
    steps = [
        UltrasoundDecimator(frame_rate=50.0, shape=(24, 32), pooling="mean"),
        MFCCWindower(window_frames=64, steps_per_frame=2, features="mel", n_mels=40),
        PairSampler(negatives="shifts", tempo=(0.6, 1.3), sustain=0.4, random_state=random_state),
        UltraSyncEmbedder(
            module=nn.GatedNetwork,
            criterion=nn.GatedShiftLoss,
            optimizer="muon",
            augment=1.0,
            mirror=True,
            max_epochs=70,
            max_batches=20,
            batch_size=8,
            lr=1e-2,
            schedule="one_cycle",
            validation_fraction=0.0,
            random_state=random_state,
        ),
    ]
    return Pipeline(list(zip(STEP_NAMES, steps, strict=True)))
