"""Every estimator follows scikit-learn's conventions and works in its model selection tools."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags

import sklearn_ultrasync
from sklearn_ultrasync import (
    EmbeddingTransformer,
    MFCCWindower,
    OffsetPredictor,
    PairSampler,
    SelfTrainingPredictor,
    StreamTransformer,
    UltrasoundDecimator,
    make_ultrasync_pipeline,
)
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.metrics import detectability_scorer
from sklearn_ultrasync.preprocessing import Pairs
from tests.helpers import make_quick_pipeline
from tests.training.helpers import make_small_pipeline

EXPORTS = [getattr(sklearn_ultrasync, name) for name in sklearn_ultrasync.__all__]
ESTIMATOR_CLASSES = [
    export for export in EXPORTS if inspect.isclass(export) and issubclass(export, BaseEstimator)
]
DATA_FREE_CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_get_params_invariance",
    "check_set_params",
]
#: These build an array X, which `substitute_input` replaces.
FITTING_CHECKS = [
    "check_callback_support",
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_fit_check_is_fitted",
    "check_fit_score_takes_y",
]
#: These also need an array as the output. The remaining checks are about the dtype, the shape or
#: the sparsity of an array X.
ARRAY_OUTPUT_CHECKS = [
    "check_estimators_pickle",
    "check_fit_idempotent",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_pipeline_consistency",
]


class UtteranceRows(list):
    """A list of utterances or features, with the array operations that the checks apply to X."""

    @property
    def shape(self):
        return (len(self), 1)

    def __getitem__(self, key):
        if not isinstance(key, tuple):
            return super().__getitem__(key)
        rows, columns = key
        if columns is Ellipsis:
            return UtteranceRows(self[index] for index in rows)
        return np.zeros(len(self))  # X[:, 0] becomes y, which is replaced too


class PairRows(Pairs):
    def __getitem__(self, key):
        return np.zeros(len(self)) if isinstance(key, tuple) else super().__getitem__(key)


@pytest.fixture(scope="module")
def short_utterances():
    return make_utterances(3, 3, duration_s=(1.5, 1.5), shape=(24, 32), fps=50, random_state=0)


@pytest.fixture
def substitute_input(monkeypatch):
    """Return a function that makes scikit-learn's checks use its argument as X, and no y."""

    def substitute(X):
        is_pairs = isinstance(X, Pairs)
        rows = PairRows(X.features, X.offsets_ms, X.sampler) if is_pairs else UtteranceRows(X)
        monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", lambda *_, **__: rows)
        monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_y", lambda *_: None)
        monkeypatch.setattr(estimator_checks, "_regression_dataset", lambda: (rows, None))
        monkeypatch.setattr(estimator_checks, "_apply_on_subsets", apply_on_subsets)

    def apply_on_subsets(method, X):
        return method(X), np.concatenate([method([item]) for item in X])

    return substitute


def make_estimator(estimator_class):
    if estimator_class is StreamTransformer:
        return StreamTransformer(StandardScaler())
    return estimator_class()


def compute_outputs(estimator, X):
    """Return the numerical result of any of the estimators."""
    if isinstance(estimator, OffsetPredictor):
        return estimator.predict(X)
    result = estimator.transform(X)
    if isinstance(estimator, EmbeddingTransformer):
        return result
    if isinstance(estimator, UltrasoundDecimator | StreamTransformer):
        return result[0].ultrasound()
    if isinstance(estimator, MFCCWindower):
        return result[0].audio()
    if isinstance(estimator, PairSampler):
        return result.table
    return result[0].ultrasound, result[0].audio


def make_estimator_and_input(estimator_class, utterances):
    """Return a quick instance, and the output of the pipeline steps that precede it."""
    pipeline = make_small_pipeline(embedder__max_epochs=1, embedder__augment=0)
    if estimator_class is OffsetPredictor:
        return OffsetPredictor(pipeline, calibrate=False, detect_drift=False), utterances
    if estimator_class is SelfTrainingPredictor:
        return SelfTrainingPredictor(pipeline=pipeline, n_rounds=1, detect_drift=False), utterances
    if estimator_class is EmbeddingTransformer:
        return EmbeddingTransformer(), utterances
    if estimator_class is StreamTransformer:
        return make_estimator(estimator_class), pipeline[:2].fit_transform(utterances)
    X = utterances
    for step in pipeline:
        if type(step) is estimator_class:
            return step, X
        if step is not pipeline[-1]:
            X = step.fit_transform(X)
    return estimator_class(), X  # an alternative embedder


@pytest.mark.parametrize("check_name", DATA_FREE_CHECKS)
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_data_free_checks(estimator_class, check_name):
    getattr(estimator_checks, check_name)(estimator_class.__name__, make_estimator(estimator_class))


@pytest.mark.parametrize("check_name", FITTING_CHECKS)
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fitting_checks(estimator_class, check_name, short_utterances, substitute_input):
    estimator, X = make_estimator_and_input(estimator_class, short_utterances[:1])
    substitute_input(X)
    getattr(estimator_checks, check_name)(estimator_class.__name__, estimator)


@pytest.mark.parametrize("check_name", ARRAY_OUTPUT_CHECKS)
@pytest.mark.parametrize("estimator_class", [OffsetPredictor, EmbeddingTransformer])
def test_array_output_checks(estimator_class, check_name, short_utterances, substitute_input):
    estimator, X = make_estimator_and_input(estimator_class, short_utterances)
    substitute_input(X)
    getattr(estimator_checks, check_name)(estimator_class.__name__, estimator)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_unfitted_checks(estimator_class, short_utterances, substitute_input):
    estimator, X = make_estimator_and_input(estimator_class, short_utterances)
    substitute_input(X)
    if not get_tags(estimator).requires_fit:
        assert len(estimator.transform(X)) >= len(short_utterances)
    elif hasattr(estimator, "transform"):
        estimator_checks.check_transformers_unfitted(estimator_class.__name__, estimator)
    else:
        estimator_checks.check_estimators_unfitted(estimator_class.__name__, estimator)


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fit_returns_self_keeps_parameters_and_is_picklable(estimator_class, short_utterances):
    estimator, X = make_estimator_and_input(estimator_class, short_utterances)
    parameters = repr(estimator.get_params())
    attribute_names = set(vars(estimator))

    assert estimator.fit(X) is estimator
    assert repr(estimator.get_params()) == parameters
    assert all(name.endswith("_") for name in set(vars(estimator)) - attribute_names)

    unpickled = pickle.loads(pickle.dumps(estimator))
    assert repr(unpickled) == repr(estimator)
    np.testing.assert_equal(compute_outputs(unpickled, X), compute_outputs(estimator, X))


@pytest.mark.parametrize(("passes_y", "n_jobs"), [(False, 2), (True, 2), (False, None)])
def test_cross_validation_and_grid_search(simulated, passes_y, n_jobs):
    X = simulated
    y = None
    if passes_y:
        X = [replace(utterance, offset_ms=0.0) for utterance in simulated]
        y = [utterance.offset_ms for utterance in simulated]
    speakers = [utterance.speaker for utterance in X]
    model = OffsetPredictor(make_quick_pipeline(8, embedder__module__width=32), calibrate=False)
    scores = cross_val_score(model, X, y, groups=speakers, cv=GroupKFold(3), n_jobs=n_jobs)
    assert scores.mean() > 0.8
    grid = {"pipeline__embedder__lr": [1e-7, 1e-2]}
    search = GridSearchCV(model, grid, scoring=detectability_scorer, cv=2, n_jobs=n_jobs).fit(X, y)
    assert search.best_params_ == {"pipeline__embedder__lr": 1e-2}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_cross_val_predict_returns_offsets(simulated):
    model = OffsetPredictor(make_ultrasync_pipeline("correlation"), calibrate=False)
    expected_ms = [utterance.offset_ms for utterance in simulated]
    errors_ms = cross_val_predict(model, simulated, cv=2) - expected_ms
    assert np.median(np.abs(errors_ms)) < 20
