"""The skorch callbacks for seeding, monitoring, learning rate schedules and checkpoints."""

import time
from collections import OrderedDict
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackContext
from skorch import NeuralNet
from skorch.callbacks import Callback, EpochScoring, LRScheduler
from skorch.history import History
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from ..io import write_atomically
from ..metrics import detectability_scorer
from ..progress import ProgressReporter

SCHEDULES = ("plateau", "one_cycle", None)
#: The fraction of the one-cycle schedule in which the learning rate rises.
_WARMUP_FRACTION = 0.1
#: Larger than any number of epochs, so that fits with different seeds share no epoch seed.
_SEED_STRIDE = 100_003
_CHECKPOINT_INTERVAL_S = 2


def summarise_history(net: NeuralNet) -> list[dict[str, float]]:
    """Return the reproducible part of a training history.

    Parameters
    ----------
    net : skorch.NeuralNet
        The trained net.

    Returns
    -------
    list of dict
        The numeric values of each epoch, except its duration.
    """
    return [
        {key: float(row[key]) for key in row if key != "dur" and isinstance(row[key], Real)}
        for row in net.history
    ]


def make_history(rows: list[dict[str, float]]) -> History:
    """Return the skorch history for the result of :func:`summarise_history`."""
    return History([{**row, "batches": [], "epoch": int(row["epoch"])} for row in rows])


def prepend_history(net: NeuralNet, rows: list[dict[str, float]]) -> None:
    """Put the summarised epochs of an earlier fit before those of `net`, and renumber those."""
    for row in net.history:
        row["epoch"] += len(rows)
    net.history[:0] = make_history(rows)


def make_detectability_scoring() -> tuple[str, EpochScoring]:
    """Return the named callback that records the detectability score of the validation set."""
    name = "valid_detectability"
    scoring = EpochScoring(
        detectability_scorer, lower_is_better=False, name=name, use_caching=False
    )
    return name, scoring


def make_scheduler(schedule: str, step_count: int, monitor: str) -> LRScheduler:
    """Return the callback for a learning rate schedule.

    ``"plateau"`` is the schedule of Eshky et al. (2019): it divides the rate by 10 after 2 epochs
    in which the history value `monitor` does not improve. ``"one_cycle"`` is a linear warm-up and
    a linear decay over `step_count` batches.
    """
    if schedule == "plateau":
        return LRScheduler(
            ReduceLROnPlateau, monitor, event_name=None, patience=1, threshold_mode="abs", eps=0
        )
    compute_factor = partial(_compute_one_cycle_factor, step_count)
    return LRScheduler(LambdaLR, event_name=None, step_every="batch", lr_lambda=compute_factor)


def _compute_one_cycle_factor(step_count: int, step: int) -> float:
    progress = (step + 0.5) / max(step_count, 1)
    warmup_factor = progress / _WARMUP_FRACTION
    decay_factor = (1 - progress) / (1 - _WARMUP_FRACTION)
    return max(0.0, min(warmup_factor, decay_factor))


class EpochSeeder(Callback):
    """Seed torch before each epoch, so that a resumed fit equals an uninterrupted one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        torch.manual_seed(self.seed * _SEED_STRIDE + len(net.history))


class TrainingMonitor(Callback):
    """Record the learning rate, and raise ValueError if the training loss is not finite."""

    def on_batch_begin(self, net: NeuralNet, training: bool = False, **kwargs: Any) -> None:
        if training:
            net.history.record("lr", net.optimizer_.param_groups[0]["lr"])

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if not np.isfinite(net.history[-1, "train_loss"]):
            raise ValueError(f"Training diverged in epoch {len(net.history)}. Lower lr.")


class EpochProgressBar(Callback):
    """Show one progress bar for all epochs, with the latest losses."""

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.reporter = ProgressReporter("Training", "epochs")

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        losses = {name: value for name, value in net.history[-1].items() if name.endswith("_loss")}
        self.reporter.update(len(net.history), net.max_epochs, losses)

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.reporter.close()
        del self.reporter  # it cannot be pickled


class EpochTasks(Callback):
    """Report each epoch to the scikit-learn callbacks of `estimator`, which may stop the fit."""

    def __init__(self, estimator: BaseEstimator, context: CallbackContext) -> None:
        self.estimator = estimator
        self.context = context
        self._open_task: CallbackContext | None = None

    def on_epoch_begin(self, net: NeuralNet, dataset_train: object = None, **kwargs: Any) -> None:
        self._open_task = self.context.subcontext(task_name="epoch")
        self._open_task.call_on_fit_task_begin(estimator=self.estimator, X=dataset_train)

    def on_epoch_end(self, net: NeuralNet, dataset_train: object = None, **kwargs: Any) -> None:
        if self._end_task(net, dataset_train):
            raise KeyboardInterrupt  # skorch's signal for early stopping

    def on_train_end(self, net: NeuralNet, X: object = None, **kwargs: Any) -> None:
        self._end_task(net, X)  # it is open if an earlier callback has stopped the fit

    def _end_task(self, net: NeuralNet, dataset: object) -> bool:
        task = self._open_task
        if task is None:
            return False
        self._open_task = None
        return task.call_on_fit_task_end(
            estimator=self.estimator,
            X=dataset,
            reconstruction_attributes=lambda: vars(net.make_embedder(net.module_)),
        )


class AtomicCheckpoint(Callback):
    """Save the training state to the single file `path`, and resume from it if it exists.

    skorch's ``Checkpoint`` writes several files, which a killed process can leave at different
    epochs, and it omits the counters of schedulers and of ``EarlyStopping``.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.last_save_time_s = -np.inf
        if not self.path.exists():
            return
        checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
        net.history = make_history(checkpoint["history"])
        for name, component in _get_components(net).items():
            _set_fitted_state(component, checkpoint.get(name, {}))

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        is_last_epoch = len(net.history) >= net.max_epochs
        elapsed_s = time.monotonic() - self.last_save_time_s
        if not is_last_epoch and elapsed_s < _CHECKPOINT_INTERVAL_S:
            return
        checkpoint: dict[str, object] = {
            name: _get_fitted_state(component) for name, component in _get_components(net).items()
        }
        checkpoint["history"] = summarise_history(net)
        with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(_convert_numpy_scalars(checkpoint), file)
        self.last_save_time_s = time.monotonic()


def _get_components(net: NeuralNet) -> dict[str, object]:
    """Return the net and its callbacks, by their keys in a checkpoint."""
    callbacks = {f"callbacks__{name}": callback for name, callback in net.callbacks_}
    return {"net": net} | callbacks


def _get_fitted_state(component: object) -> dict[str, object]:
    """Return the fitted attributes that are numbers or weights, or that have a ``state_dict``."""
    state = {}
    for name, value in vars(component).items():
        if not name.endswith("_") or isinstance(value, type):
            continue
        if hasattr(value, "state_dict"):
            state[name] = value.state_dict()
        elif isinstance(value, Real | OrderedDict):
            state[name] = value
    return state


def _set_fitted_state(component: object, state: dict[str, object]) -> None:
    for name, value in state.items():
        attribute = getattr(component, name, None)
        if attribute is not None and hasattr(attribute, "load_state_dict"):
            attribute.load_state_dict(value)
        else:
            setattr(component, name, value)


def _convert_numpy_scalars(value: object) -> object:
    """Replace NumPy scalars recursively, because ``torch.load(weights_only=True)`` rejects them."""
    if isinstance(value, dict):
        return {key: _convert_numpy_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_numpy_scalars(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
