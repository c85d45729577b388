"""Learning rate schedules, checkpoints and the progress bar."""

import signal

import numpy as np
import pytest
from sklearn.base import clone
from skorch.callbacks import Callback, EarlyStopping, LRScheduler

from tests.training.helpers import FakeValidationLoss, hash_weights, make_small_embedder


class SigintAtEpoch(Callback):
    """Raise SIGINT at the end of one epoch."""

    epoch = None  # a class attribute, because parameters determine the checkpoint's file name

    def on_epoch_end(self, net, **kwargs):
        if len(net.history) == self.epoch:
            signal.raise_signal(signal.SIGINT)


def record_learning_rates(pairs, **params):
    embedder = make_small_embedder(lr=1e-2, **params).fit(pairs)
    return [row["lr"] for row in embedder.history_]


def test_plateau_schedule_divides_rate_after_two_epochs_without_improvement(pairs):
    callbacks = [FakeValidationLoss([3, 2, 2, 2, 1, 1, 1, 1])]
    rates = record_learning_rates(
        pairs, max_epochs=8, schedule="plateau", callbacks=callbacks, validation_fraction=0.3
    )
    assert rates == pytest.approx([1e-2] * 4 + [1e-3] * 3 + [1e-4])


def test_one_cycle_schedule_decays_linearly(pairs):
    rates = record_learning_rates(pairs, max_epochs=5)
    assert rates == pytest.approx(np.array([9, 7, 5, 3, 1]) / 900)


def test_scheduler_callback_overrides_schedule(pairs):
    scheduler = LRScheduler("StepLR", step_size=1, gamma=0.5)
    rates = record_learning_rates(pairs, max_epochs=3, callbacks=[scheduler])
    assert rates == pytest.approx([1e-2, 5e-3, 2.5e-3])


@pytest.mark.usefixtures("interrupt_handlers")
def test_resumed_fit_equals_uninterrupted_fit(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("sklearn_ultrasync.training._callbacks._CHECKPOINT_INTERVAL_S", 0)
    callbacks = [
        FakeValidationLoss([3, 2, *[2.5] * 7]),
        EarlyStopping(patience=4, load_best=True),
        SigintAtEpoch(),
    ]
    embedder = make_small_embedder(
        max_epochs=9, callbacks=callbacks, validation_fraction=0.3, schedule="plateau"
    )
    expected = clone(embedder).fit(pairs)
    assert len(expected.history_) == 6

    monkeypatch.setattr(SigintAtEpoch, "epoch", 4)
    with pytest.raises(KeyboardInterrupt):
        embedder.set_params(checkpoint=tmp_path).fit(pairs)
    assert not hasattr(embedder, "module_")

    monkeypatch.setattr(SigintAtEpoch, "epoch", 1)  # interrupts a fit that ignores the checkpoint
    resumed = clone(embedder).fit(pairs)
    assert resumed.history_ == expected.history_
    assert hash_weights(resumed) == hash_weights(expected)


def test_progress_bar_shows_loss(pairs, capsys):
    embedder = make_small_embedder(verbose=True).fit(pairs)
    last_loss = embedder.history_[-1]["train_loss"]
    assert f"train_loss={last_loss:.3g}" in capsys.readouterr().err
