import pickle
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, cross_validate

from sklearn_ultrasync import (
    CorrelationEmbedder,
    OffsetPredictor,
    SelfTrainingPredictor,
    UltrasoundDecimator,
    load_model,
    make_ultrasync_pipeline,
    nn,
)
from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.metrics import detectability_scorer
from sklearn_ultrasync.utterance import Unreadable
from tests.helpers import make_quick_pipeline, replace_signals
from tests.training.helpers import make_small_pipeline


class MinimalEmbedder(BaseEstimator):
    """Implements the Embedder protocol without the package's base class."""

    lag_rule = "canonical"

    def fit(self, X, y=None, metadata=None):
        self.metadata_ = metadata
        return self

    def embed_frames(self, frames):
        return CorrelationEmbedder().embed_frames(frames)

    def embed_sound(self, audio):
        return CorrelationEmbedder().embed_sound(audio)


def make_predictor(embedder):
    return OffsetPredictor(make_ultrasync_pipeline("correlation").set_params(embedder=embedder))


def test_any_embedder_can_be_the_last_step(simulated):
    X = simulated[:4]
    model = pickle.loads(pickle.dumps(make_predictor(MinimalEmbedder()).fit(X)))
    np.testing.assert_allclose(model.predict(X), load_model("correlation").predict(X), atol=1)
    assert not model.calibrated_


def test_last_step_without_the_protocol_raises_type_error(simulated):
    with pytest.raises(TypeError, match="embed_frames and embed_sound"):
        make_predictor(BaseEstimator()).fit(simulated[:4])


def test_calibrated_attribute_reports_whether_calibration_had_data(simulated):
    assert make_predictor(CorrelationEmbedder()).fit(simulated[:2]).calibrated_
    assert not OffsetPredictor(make_small_pipeline()).fit(simulated[:1]).calibrated_


@pytest.mark.parametrize("name", ["validation", "embedder__validation"])
def test_validation_indices_are_routed_to_the_embedder(simulated, name):
    model = OffsetPredictor(make_quick_pipeline(1), calibrate=False)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(simulated[:4], **{name: [2]})
    assert list(model.pipeline_[-1].validation_index_) == [2]


def test_requested_metadata_is_routed_through_a_search(simulated):
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_predictor(MinimalEmbedder().set_fit_request(metadata=True))
        search = GridSearchCV(model, {}, cv=2).fit(simulated[:4], metadata="x")
    assert search.best_estimator_.pipeline_[-1].metadata_ == "x"


def test_set_params_is_independent_of_call_order():
    calls = [{"pipeline__embedder__lr": 0.5}, {"random_state": 7}, {"start": "correlation"}]
    for ordered_calls in permutations(calls):
        model = SelfTrainingPredictor()
        for params in ordered_calls:
            model = clone(model.set_params(**params))
        embedder = model.pipeline[-1]
        assert embedder.lr == 0.5
        assert embedder.random_state == 7
        assert embedder.init is None


def test_each_signal_is_embedded_alone_and_on_its_own_clock(model, simulated):
    utterance = simulated[0]
    missing = Unreadable("missing")
    ((frame_times_s, ultrasound),) = model.embed_ultrasound([replace(utterance, audio=missing)])
    ((audio_times_s, audio),) = model.embed_audio([replace(utterance, ultrasound=missing)])
    similarity = ultrasound @ audio.T
    best_matches = np.argsort(similarity, axis=None)[-50:]
    frame_indices, step_indices = np.unravel_index(best_matches, similarity.shape)
    lags_s = audio_times_s[step_indices] - frame_times_s[frame_indices]
    assert 1000 * np.median(lags_s) == pytest.approx(utterance.offset_ms, abs=25)


def test_clip_shorter_than_the_window_gets_a_reason_and_no_offset(simulated):
    pipeline = make_ultrasync_pipeline("paper").set_params(
        decimator__shape=(36, 36), windower__window_frames=10, embedder__max_epochs=0
    )
    model = OffsetPredictor(pipeline, calibrate=False).fit(simulated[:2])
    utterance = simulated[0]
    frames = utterance.read_frames()[: round(0.35 * utterance.fps)]
    report = model.estimate([replace_signals(utterance, frames=frames), utterance])
    assert "Too short" in report["reason"][0]
    assert report["offset_ms"].notna().tolist() == [False, True]


def test_predict_hides_stored_offsets_from_the_pipeline(model, simulated):
    class CheckingDecimator(UltrasoundDecimator):
        def transform(self, X):
            assert all(utterance.offset_ms is None for utterance in X)
            return super().transform(X)

    model.pipeline_.steps[0] = ("decimator", CheckingDecimator(**model.pipeline_[0].get_params()))
    model.set_params(pool_sessions=True)
    expected = model.predict(simulated[:4])
    for stored_ms in (1234.0, None):
        X = [replace(utterance, offset_ms=stored_ms) for utterance in simulated[:4]]
        np.testing.assert_array_equal(model.predict(X), expected)


def test_prediction_is_independent_of_the_batch(model, simulated):
    offsets_ms = model.predict(simulated[:3])
    np.testing.assert_array_equal(model.predict(simulated[2::-1]), offsets_ms[::-1])
    assert model.predict(simulated[1:2]) == offsets_ms[1]


def test_training_candidates_restrict_predictions_to_45_ms_bins(simulated):
    model = OffsetPredictor(make_quick_pipeline(8), candidates="training", scoring="distance")
    model.fit(simulated)
    expected_bins = {utterance.offset_ms // 45 * 45 for utterance in simulated}
    assert set(model.training_bins_ms_) == expected_bins
    assert set(model.predict(simulated)) <= expected_bins
    assert model.score(simulated) > 0.8


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"search_range_ms": (2, -2)}, "low to high"),
        ({"search_range_ms": (0, 1e9)}, "search_range_ms must be two numbers"),
        ({"scoring": "cosine"}, "scoring must be one of"),
        ({"pipeline__embedder__lr": -1}, "lr must be a number above 0"),
        ({"pipeline__embedder__module": nn.PaperNetwork}, "needs MFCCWindower"),
        ({"pipeline__decimator__shape": 5}, "shape must be two numbers"),
    ],
)
def test_invalid_parameter_is_named_in_the_error(simulated, params, message):
    with pytest.raises(ValueError, match=message):
        OffsetPredictor().set_params(**params).fit(simulated)


def test_array_input_raises_type_error(model):
    with pytest.raises(TypeError, match="list of Utterance"):
        model.predict(np.zeros((2, 3)))


def test_y_of_the_wrong_length_raises_value_error(simulated):
    with pytest.raises(ValueError, match="one offset in ms for each"):
        OffsetPredictor().fit(simulated, [0])


def test_score_without_trusted_offsets_raises_value_error(model, simulated):
    with pytest.raises(ValueError, match="No utterance has a trusted offset"):
        model.score([replace(simulated[0], trusted=False)])


def test_silent_recording_warns_and_scores_as_wrong(model, simulated):
    silent = replace_signals(simulated[0], audio=np.zeros(99999))
    with pytest.warns(RecordingWarning, match="silent"):
        assert model.score([simulated[0], silent]) == 0.5


@pytest.mark.parametrize("predictor_class", [OffsetPredictor, SelfTrainingPredictor])
def test_get_params_lists_the_keys_of_the_default_pipeline(predictor_class):
    model = predictor_class()
    params = model.get_params()
    assert params["pipeline__windower__n_mels"] == 40
    assert model.pipeline is None
    assert model.set_params(**params).get_params().keys() == params.keys()


def test_halving_search_takes_epochs_as_its_resource(simulated):
    search = HalvingGridSearchCV(
        OffsetPredictor(calibrate=False),
        {"pipeline__embedder__module__width": [4, 8], "pipeline__embedder__max_batches": [1]},
        resource="pipeline__embedder__max_epochs",
        max_resources=2,
        factor=2,
        cv=[([0], [1])],
        return_train_score=False,
    )
    assert search.fit(simulated[:2]).n_resources_ == [1, 2]


@pytest.mark.parametrize("as_dict", [False, True])
def test_sample_weight_is_routed_to_the_scorer(model, simulated, as_dict):
    y = [simulated[0].offset_ms, simulated[1].offset_ms + 500]
    scorer = pickle.loads(pickle.dumps(detectability_scorer.set_score_request(sample_weight=True)))
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            FrozenEstimator(model),
            simulated[:2],
            y,
            scoring={"score": scorer} if as_dict else detectability_scorer,
            cv=[([0], [0, 1])],
            params={"sample_weight": np.array([3, 1])},
        )
    assert list(scores["test_score"]) == [0.75]


def test_warm_start_continues_the_previous_fit(simulated):
    model = OffsetPredictor(make_small_pipeline(embedder__warm_start=True), calibrate=False)
    model.fit(simulated[:2]).fit(simulated[:2])
    assert [row["epoch"] for row in model.embedder_.history_] == [1, 2, 3, 4]
