"""A signal aborts a fit, whereas early stopping completes it."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from skorch.callbacks import Callback, EarlyStopping

from tests.training.helpers import FakeValidationLoss, make_small_embedder

pytestmark = pytest.mark.usefixtures("interrupt_handlers")


class RaiseSignal(Callback):
    """Raise a signal at the end of each epoch, which is also when early stopping acts."""

    def __init__(self, signal_number):
        self.signal_number = signal_number

    def on_epoch_end(self, net, **kwargs):
        signal.raise_signal(self.signal_number)


class InterruptBatch(Callback):
    def on_batch_end(self, net, **kwargs):
        raise KeyboardInterrupt


def make_early_stopping_embedder(*callbacks):
    """Return an embedder that stops early in its second epoch."""
    callbacks = [*callbacks, FakeValidationLoss([1, 2]), EarlyStopping(patience=1)]
    return make_small_embedder(max_epochs=9, callbacks=callbacks, validation_fraction=0.3)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_aborts_fit(pairs, signal_number):
    embedder = make_small_embedder(callbacks=[RaiseSignal(signal_number)])
    with pytest.raises(KeyboardInterrupt):
        embedder.fit(pairs)
    assert not hasattr(embedder, "module_")
    assert signal.getsignal(signal_number) is signal.default_int_handler


def test_early_stopping_completes_fit_and_restores_handlers(pairs):
    assert len(make_early_stopping_embedder().fit(pairs).history_) == 2
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler


def test_signal_whose_handler_returns_does_not_abort_fit(pairs):
    received = []
    signal.signal(signal.SIGINT, lambda signal_number, frame: received.append(signal_number))
    embedder = make_early_stopping_embedder(RaiseSignal(signal.SIGINT)).fit(pairs)
    assert len(embedder.history_) == 2
    assert received == [signal.SIGINT] * 2


def test_early_stopping_works_in_worker_thread(pairs):
    with ThreadPoolExecutor(1) as executor:
        embedder = executor.submit(make_early_stopping_embedder().fit, pairs).result()
    assert len(embedder.history_) == 2


def test_interrupt_within_epoch_aborts_fit_in_worker_thread(pairs):
    embedder = make_small_embedder(callbacks=[InterruptBatch()])
    with ThreadPoolExecutor(1) as executor:
        error = executor.submit(embedder.fit, pairs).exception()
    assert isinstance(error, KeyboardInterrupt)
    assert not hasattr(embedder, "module_")
