"""The skorch net that trains every network of the package."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, LRScheduler
from skorch.dataset import Dataset
from skorch.utils import to_tensor
from torch.utils.data import DataLoader

from ..nn import Muon, use_seed
from ._batches import BalancedBatches
from ._callbacks import (
    AtomicCheckpoint,
    EpochProgressBar,
    EpochSeeder,
    EpochTasks,
    TrainingMonitor,
    make_detectability_scoring,
    make_history,
    make_scheduler,
)
from ._interrupts import InterruptFlag

OPTIMIZERS = {"adam": torch.optim.Adam, "muon": Muon}

type ModuleOrClass = torch.nn.Module | type[torch.nn.Module]
type CallbackSpec = Callback | tuple[str, Callback]
#: Wraps the current weights of a module in a fitted embedder.
type EmbedderFactory = Callable[[torch.nn.Module], Any]
type Augmentation = Callable[..., tuple[Any, ...]]


class MapDataset(Protocol):
    """A map-style torch data set whose items are (inputs by name, label)."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The hyperparameters and options of :func:`train_network`.

    Parameters
    ----------
    max_epochs : int
        The number of epochs, unless a callback stops the fit earlier.
    batch_size : int
        The number of samples per batch.
    lr : float
        The peak learning rate.
    optimizer : str or type
        A key of OPTIMIZERS, or a torch optimizer class.
    schedule : str or None
        One of SCHEDULES. An ``LRScheduler`` in `callbacks` overrides it.
    seed : int
        The seed of the initial weights, the batch order and the augmentation.
    min_batches, max_batches : int
        The bounds of the number of batches per epoch. `max_batches` may be None.
    callbacks : sequence of Callback or (str, Callback)
        Additional skorch callbacks. They are copied.
    device : str, default="cpu"
        A torch device, or ``"auto"`` for CUDA if it is available.
    checkpoint : Path, optional
        The file to save the training state to, and to resume from.
    verbose : bool, default=False
        Show a progress bar.
    """

    max_epochs: int
    batch_size: int
    lr: float
    optimizer: str | type[torch.optim.Optimizer]
    schedule: str | None
    seed: int
    min_batches: int = 1
    max_batches: int | None = None
    callbacks: Sequence[CallbackSpec] = ()
    device: str = "cpu"
    checkpoint: Path | None = None
    verbose: bool = False


class Net(NeuralNet):
    """A skorch net that augments its training batches and propagates interrupts."""

    augment: Augmentation | None = None
    make_embedder: EmbedderFactory | None = None
    callbacks: list[CallbackSpec]
    callbacks_: list[tuple[str, Callback]]

    def estimate_pair_offsets(self, dataset: MapDataset) -> tuple[np.ndarray, np.ndarray]:
        """Return true and predicted offsets during a fit, for ``detectability_scorer``."""
        if self.make_embedder is None:
            raise TypeError("This net has finished training. Score its embedder instead.")
        return self.make_embedder(self.module_).estimate_pair_offsets(dataset)

    def infer(self, x: Any, **fit_params: Any) -> Any:
        if self.augment and self.module_.training:
            inputs = to_tensor(x, device=self.device)
            return self.module_(*self.augment(**inputs))
        return super().infer(x, **fit_params)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if len(self.history) > 1:
            self.history[-2]["batches"] = []  # per-batch records would grow without bound

    def fit_remaining_epochs(self, dataset: MapDataset) -> None:
        """Train until the history has `max_epochs` epochs, or a callback stops at an epoch's end.

        skorch's ``fit`` suppresses every KeyboardInterrupt, so it would return an interrupted net
        as if it were fully trained.
        """
        self.notify("on_train_begin", X=dataset, y=None)
        with InterruptFlag() as interrupt_flag:
            try:
                self.fit_loop(dataset, epochs=self.max_epochs - len(self.history))
            except KeyboardInterrupt:
                is_epoch_complete = len(self.history) > 0 and "train_loss" in self.history[-1]
                if interrupt_flag.is_set or not is_epoch_complete:
                    raise
        self.notify("on_train_end", X=dataset, y=None)

    def release_training_resources(self) -> None:
        """Drop the references to the training data, and move to the CPU in evaluation mode."""
        self.augment = None
        self.make_embedder = None
        self.callbacks = [item for item in self.callbacks if not isinstance(item, EpochTasks)]
        self.callbacks_ = [item for item in self.callbacks_ if not isinstance(item[1], EpochTasks)]
        self.train_split = None
        self.iterator_train = DataLoader
        self.dataset = Dataset
        self.device = "cpu"
        self.criterion_.cpu()
        self.module_.cpu().eval().zero_grad()


def train_network(
    module: ModuleOrClass,
    criterion: ModuleOrClass,
    data: MapDataset,
    labels: np.ndarray,
    config: TrainingConfig,
    *,
    validation: MapDataset | None = None,
    augment: Augmentation | None = None,
    prepare: Callable[[torch.nn.Module], None] | None = None,
    make_embedder: EmbedderFactory | None = None,
    epoch_tasks: EpochTasks | None = None,
    **net_params: Any,
) -> Net:
    """Train a torch module on class-balanced batches.

    Parameters
    ----------
    module, criterion : torch.nn.Module or its class
        The network and the loss, as for ``skorch.NeuralNet``.
    data : sequence of (dict, label) of length n_samples
        The training samples. Each dict holds the module's inputs by name.
    labels : ndarray of shape (n_samples,)
        The classes by which the batches are balanced.
    config : TrainingConfig
        The hyperparameters.
    validation : sequence of (dict, label), optional
        The samples from which ``valid_loss`` is computed.
    augment : callable, optional
        Maps the named inputs of a training batch to the module's positional arguments.
    prepare : callable, optional
        Is called with the initialised module before the first epoch.
    make_embedder : callable, optional
        Wraps the module in a fitted embedder. With `validation`, the history then has
        ``valid_detectability``.
    epoch_tasks : EpochTasks, optional
        Reports the epochs to scikit-learn's callbacks. It needs `make_embedder`.
    **net_params
        Nested parameters of the net, such as ``module__width``.

    Returns
    -------
    skorch.NeuralNet
        The trained net, on the CPU and in evaluation mode.
    """
    device = config.device
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    optimizer = config.optimizer
    if isinstance(optimizer, str):
        optimizer = OPTIMIZERS[optimizer]
    batch_size = net_params.get("iterator_train__batch_size", config.batch_size)
    batches = BalancedBatches(labels, batch_size, config.max_batches, config.min_batches)
    monitor = "train_loss" if validation is None else "valid_loss"
    callbacks = _make_callbacks(config, len(batches), monitor)
    if make_embedder and validation is not None:
        callbacks.insert(0, make_detectability_scoring())
    if epoch_tasks:
        callbacks.append(epoch_tasks)
    net = Net(
        module,
        criterion,
        optimizer=optimizer,
        lr=config.lr,
        max_epochs=config.max_epochs,
        batch_size=config.batch_size,
        iterator_train=batches.make_loader,
        train_split=lambda dataset, y=None: (dataset, validation),
        dataset=lambda dataset, y=None: dataset,
        callbacks=callbacks,
        device=device,
        verbose=0,
        **net_params,
    )
    with use_seed(config.seed, gpu=torch.device(device).type == "cuda"):
        net.initialize()
        _check_callbacks(net, has_validation=validation is not None)
        if prepare:
            prepare(net.module_)
        net.augment = augment
        net.make_embedder = make_embedder
        net.fit_remaining_epochs(data)
    net.release_training_resources()
    return net


def _make_callbacks(config: TrainingConfig, batch_count: int, monitor: str) -> list[CallbackSpec]:
    user_callbacks = copy.deepcopy(list(config.callbacks))  # training mutates their state
    callbacks = [EpochSeeder(config.seed), TrainingMonitor(), *user_callbacks]
    if config.schedule and not any(_is_scheduler(callback) for callback in user_callbacks):
        step_count = config.max_epochs * batch_count
        callbacks.append(make_scheduler(config.schedule, step_count, monitor))
    if config.checkpoint:
        callbacks.append(AtomicCheckpoint(config.checkpoint))
    if config.verbose:
        callbacks.append(EpochProgressBar())
    return callbacks


def _is_scheduler(callback: CallbackSpec) -> bool:
    if isinstance(callback, tuple | list):
        _, callback = callback
    return isinstance(callback, LRScheduler)


def _check_callbacks(net: Net, *, has_validation: bool) -> None:
    """Reject callback parameters that skorch would ignore, or fail on only after an epoch."""
    callbacks = dict(net.callbacks_)
    for parameter in net.get_params_for("callbacks"):
        name, _, nested_parameter = parameter.partition("__")
        if nested_parameter and name not in callbacks:
            raise ValueError(f"callbacks__{parameter} is set, but no callback is named {name!r}.")
    if has_validation:
        return
    for name, callback in callbacks.items():
        monitor = str(getattr(callback, "monitor", ""))
        if monitor.startswith("valid_"):
            raise ValueError(
                f"{name} monitors {monitor}, but nothing is held out for validation. Increase "
                "validation_fraction, or monitor train_loss."
            )


def wrap_network(
    module: torch.nn.Module,
    criterion: ModuleOrClass,
    history: list[dict[str, float]],
    **net_params: Any,
) -> Net:
    """Wrap a trained module in a skorch net without training it.

    Parameters
    ----------
    module : torch.nn.Module
        The trained network.
    criterion : torch.nn.Module or its class
        The loss.
    history : list of dict
        The result of :func:`summarise_history` for the fit that trained `module`.
    **net_params
        Nested parameters of the net, such as ``criterion__temperature``.

    Returns
    -------
    skorch.NeuralNet
        An initialised net on the CPU.
    """
    net = Net(module, criterion, train_split=None, verbose=0, **net_params)
    with use_seed(0):
        net.initialize()
    net.history = make_history(history)
    return net
