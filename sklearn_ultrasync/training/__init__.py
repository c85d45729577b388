"""Training with skorch. Estimators import this package only in ``fit``: skorch takes seconds."""

from ._batches import BalancedBatches
from ._callbacks import SCHEDULES, EpochTasks, prepend_history, summarise_history
from ._net import OPTIMIZERS, TrainingConfig, train_network, wrap_network

__all__ = [
    "OPTIMIZERS",
    "SCHEDULES",
    "BalancedBatches",
    "EpochTasks",
    "TrainingConfig",
    "prepend_history",
    "summarise_history",
    "train_network",
    "wrap_network",
]
