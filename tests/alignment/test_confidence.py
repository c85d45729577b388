from dataclasses import replace

import numpy as np

from sklearn_ultrasync import OffsetPredictor, SelfTrainingPredictor
from sklearn_ultrasync.alignment import Estimate, ReasonCode, cap_confidence, pool_session
from sklearn_ultrasync.alignment._confidence import find_most_probable_peak
from sklearn_ultrasync.datasets import crop_utterance
from tests.helpers import replace_signals
from tests.streams import simulate_estimate


def test_peak_selection_does_not_depend_on_grid_alignment():
    lags_ms = np.arange(0, 1000, 20.0)
    on_grid = 9.9 - ((lags_ms - 200) / 20) ** 2
    off_grid = 10 - ((lags_ms - 710) / 20) ** 2
    log_bayes_factor = np.maximum(on_grid, off_grid)
    assert lags_ms[log_bayes_factor.argmax()] == 200
    assert lags_ms[find_most_probable_peak(lags_ms, log_bayes_factor)] in (700, 720)


def test_unconfirmed_estimate_is_capped_and_not_restored_by_pooling():
    overfitted = simulate_estimate(3, 400)
    capped = cap_confidence(overfitted, simulate_estimate(3, 400, match=0))
    assert capped.offset_ms == overfitted.offset_ms
    assert capped.status == "uncertain"
    assert capped.reason_code is ReasonCode.CROSS_FIT_CAP
    assert {estimate.status for estimate in pool_session([capped] * 10)} == {"uncertain"}


def test_confirmed_estimate_stays_ok():
    capped = cap_confidence(simulate_estimate(3, 400), simulate_estimate(3, 400, seed=1))
    assert capped.status == "ok"


def test_capping_by_equal_estimate_keeps_reason():
    estimates = (simulate_estimate(0.9, 300, seed=seed, match=0.45) for seed in range(50))
    probable = next(e for e in estimates if e.weak and e.confidence > 0.6)
    capped = cap_confidence(probable, probable)
    assert capped.reason == probable.reason
    assert capped.reason_code is probable.reason_code


def test_self_training_does_not_memorise_mismatched_audio(simulated, monkeypatch):
    X = [replace_signals(utterance) for utterance in simulated[:6]]
    X[0] = replace(X[0], audio=simulated[7].audio, offset_ms=100.0)

    def inject_wrong_label(self, utterances, estimates):
        return [Estimate(100.0, 0.99, "ok"), *estimates[1:]]

    model = SelfTrainingPredictor(n_rounds=1, retain=0, random_state=0)
    model.set_params(pipeline__embedder__max_epochs=25, pipeline__embedder__augment=0)
    with monkeypatch.context() as patch:
        patch.setattr(OffsetPredictor, "pool", inject_wrong_label)
        model.fit(X)
    copies = [X[0], crop_utterance(X[0], (0.3, 9), (0.1, 9))]
    assert list(model.estimate(copies)["status"]) == ["uncertain"] * 2
    assert set(model.estimate(X[1:])["status"]) == {"ok"}
    model.witnesses_ = []
    assert list(model.estimate(copies)["status"]) == ["ok"] * 2
