"""The detectability score during a fit, and scikit-learn's callbacks."""

import pickle
from dataclasses import replace

import pytest
from sklearn.callback import AutoPropagatedCallbackMixin, FitCallback, ScoringMonitor
from skorch.callbacks import EarlyStopping, EpochScoring

from sklearn_ultrasync import OffsetPredictor, load_model, make_ultrasync_pipeline, save_model
from sklearn_ultrasync.metrics import detectability_scorer
from tests.training.helpers import hash_weights, make_small_embedder, make_small_pipeline


class TaskRecorder(AutoPropagatedCallbackMixin, FitCallback):
    """Record the tasks that end, and stop the fit after `max_epochs` epochs."""

    def __init__(self, max_epochs=None):
        self.max_propagation_depth = None
        self.max_epochs = max_epochs
        self.tasks = []

    def on_fit_task_end(self, estimator, context):
        self.tasks.append((context.estimator_name, context.task_name))
        return context.task_name == "epoch" and context.task_id + 1 == self.max_epochs


def test_history_scores_the_validation_utterances(simulated):
    X = [*simulated[:2], replace(simulated[2], offset_ms=simulated[2].offset_ms + 400)]
    pipeline = make_ultrasync_pipeline(start="default", random_state=0).set_params(
        embedder__lr=1e-6,
        embedder__max_batches=1,
        embedder__callbacks=[
            EpochScoring(detectability_scorer, lower_is_better=False),
            EarlyStopping("valid_detectability", patience=1, lower_is_better=False),
        ],
    )
    history = pipeline.fit(X, embedder__validation=[1, 2])[-1].net_.history
    assert history[:, "valid_detectability"] == [0.5, 0.5]
    assert history[:, "detectability_scorer"] == [0.5, 0.5]


def test_scoring_can_be_disabled_and_does_not_change_the_weights(pairs):
    embedder = make_small_embedder(validation_fraction=0.3)
    expected = hash_weights(embedder.fit(pairs))
    embedder.set_params(callbacks__valid_detectability=None).fit(pairs)
    assert "valid_detectability" not in embedder.history_[0]
    assert hash_weights(embedder) == expected


@pytest.mark.filterwarnings("error")
def test_callback_reaches_every_step_and_stops_the_epochs(simulated, tmp_path):
    recorder = TaskRecorder(max_epochs=2)
    model = OffsetPredictor(make_small_pipeline(embedder__max_epochs=9)).set_callbacks(recorder)
    model.fit(simulated[:2])
    assert len(model.embedder_.history_) == 2
    assert recorder.tasks.count(("UltraSyncEmbedder", "epoch")) == 2
    assert {("MFCCWindower", "fit"), ("OffsetPredictor", "calibrate")} < set(recorder.tasks)
    save_model(model, tmp_path / "model.npz")
    assert load_model(tmp_path / "model.npz").embedder_.history_ == model.embedder_.history_


def test_epoch_task_ends_when_a_skorch_callback_stops_the_fit(pairs):
    recorder = TaskRecorder()
    early_stopping = EarlyStopping("epoch", patience=1)
    embedder = make_small_embedder(max_epochs=9, callbacks=[early_stopping]).set_callbacks(recorder)
    embedder.fit(pairs)
    assert [name for _, name in recorder.tasks] == ["epoch", "epoch", "fit"]
    assert b"Pairs" not in pickle.dumps(embedder.net_)


def test_scoring_monitor_scores_each_epoch(pairs):
    monitor = ScoringMonitor(scoring_train=detectability_scorer)
    embedder = make_small_embedder().set_callbacks(monitor).fit(pairs[:4])
    scores = monitor.get_logs().train_scores
    assert len(scores) == 3
    assert scores[-1]["score"] == detectability_scorer(embedder, pairs[:4])
