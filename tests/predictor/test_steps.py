"""A user's step works at every position, and in nested pipelines."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_ultrasync import OffsetPredictor, StreamTransformer, UltraSyncEmbedder
from sklearn_ultrasync.datasets import shift_utterances
from tests.training.helpers import hash_weights, make_small_pipeline


class TrainingOnlyStep(BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit_transform(self, X, y=None):
        return self.function(X)

    def transform(self, X):
        return X


def shift(X):
    return shift_utterances(X, random_state=0)


def prepend_shifted_copies(X):
    return [*shift(X), *X]


def fit_and_predict(pipeline, X):
    return OffsetPredictor(pipeline, calibrate=False).fit(X).predict(X)


@pytest.fixture(scope="module")
def X(simulated):
    return simulated[:2]


@pytest.fixture(scope="module")
def expected_ms(X):
    return fit_and_predict(make_small_pipeline(), X)


@pytest.mark.parametrize("index", range(4))
def test_neutral_steps_change_nothing(X, expected_ms, index):
    pipeline = make_small_pipeline("passthrough", FunctionTransformer(), None, index=index)
    np.testing.assert_array_equal(fit_and_predict(pipeline, X), expected_ms)


@pytest.mark.parametrize("split", [1, 2, 3])
def test_nested_pipelines_change_nothing(X, expected_ms, split):
    flat = make_small_pipeline()
    nested = Pipeline([("head", flat[:split]), ("tail", make_pipeline(flat[split:]))])
    np.testing.assert_array_equal(fit_and_predict(nested, X), expected_ms)


def test_stream_transformer_is_equal_before_and_after_the_sampler(X, expected_ms):
    step = StreamTransformer(FunctionTransformer(np.sqrt), "audio")
    before, after = (fit_and_predict(make_small_pipeline(step, index=i), X) for i in (2, 3))
    np.testing.assert_array_equal(before, after)
    assert not np.array_equal(before, expected_ms)


@pytest.mark.parametrize("passes_y", [False, True])
@pytest.mark.parametrize("step_class", [TrainingOnlyStep, FunctionTransformer])
@pytest.mark.parametrize("function", [shift, prepend_shifted_copies])
def test_resampler_trains_as_in_the_bare_pipeline(X, function, step_class, passes_y):
    pipeline = make_small_pipeline(step_class(function), index=0)
    model = OffsetPredictor(pipeline, calibrate=False)
    if passes_y:
        model.fit([replace(item, offset_ms=0.0) for item in X], [item.offset_ms for item in X])
    else:
        model.fit(X)
    assert hash_weights(model.embedder_) == hash_weights(pipeline.fit(X)[-1])
    ((_, actual),) = model.embed_audio(X[:1])
    np.testing.assert_array_equal(actual, pipeline[1:].transform(X[:1])[0].audio)


def test_calibration_ignores_validation_indices_of_other_utterances(simulated):
    pipeline = make_small_pipeline(TrainingOnlyStep(prepend_shifted_copies), index=0)
    assert OffsetPredictor(pipeline).fit(simulated[:2], embedder__validation=[1, 3]).calibrated_


def test_step_that_drops_utterances_only_in_prediction_is_rejected(X):
    pipeline = make_small_pipeline(FunctionTransformer(lambda items: items[:2]), index=0)
    model = OffsetPredictor(pipeline, calibrate=False).fit(X)
    with pytest.raises(ValueError, match="returned 2 items for 4 utterances"):
        model.predict(X * 2)


def test_pipeline_without_sampler_is_rejected(X):
    with pytest.raises(TypeError, match="one PairSampler"):
        OffsetPredictor(make_small_pipeline(sampler="passthrough")).fit(X)


def test_predictor_as_a_step_is_rejected_before_training(X, monkeypatch):
    monkeypatch.setattr(UltraSyncEmbedder, "_train", None)
    with pytest.raises(TypeError, match=r"Wrap the pipeline instead: OffsetPredictor\(pipeline\)"):
        make_small_pipeline(OffsetPredictor(), index=4).fit(X)


def test_bare_pipeline_takes_a_step_after_the_embedder(X):
    assert make_small_pipeline(FunctionTransformer(len), index=4).fit_transform(X) == 2
