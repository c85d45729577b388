"""Saving, loading and resolving of models."""

import pickle
import subprocess
import sys
from importlib.resources import files

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from sklearn_ultrasync import OffsetPredictor, load_model, make_ultrasync_pipeline, save_model
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.models import resolve_predictor
from tests.helpers import Narrow, make_quick_pipeline
from tests.training.helpers import hash_weights


@pytest.fixture(scope="module")
def fitted_model(corpus, tmp_path_factory):
    """A model that is fitted on files, with a client's name in its cache directory."""
    cache_directory = tmp_path_factory.mktemp("cache") / "Jane Client"
    pipeline = make_quick_pipeline(seed=np.random.RandomState(0), decimator__cache=cache_directory)
    return OffsetPredictor(pipeline).fit(load_utterances(corpus))


@pytest.fixture(scope="module")
def search(simulated):
    """A fitted grid search over a user-defined module, scored by the module's width."""
    pipeline = make_quick_pipeline(embedder__module=Narrow)
    search = GridSearchCV(
        OffsetPredictor(pipeline, calibrate=False),
        {"pipeline__embedder__module__size": [4, 12]},
        scoring=lambda model, X: model.pipeline_[-1].module_.config["width"],
        cv=2,
    )
    return search.fit(simulated[:4])


def test_npz_joblib_and_pickle_preserve_estimates(fitted_model, corpus, tmp_path):
    save_model(fitted_model, tmp_path / "model.npz")
    joblib.dump(fitted_model, tmp_path / "model.joblib")
    copies = [
        load_model(tmp_path / "model.npz"),
        joblib.load(tmp_path / "model.joblib"),
        pickle.loads(pickle.dumps(fitted_model)),
    ]
    X = load_utterances(corpus)[:3]
    expected = fitted_model.estimate(X)
    for copy in copies:
        assert copy.estimate(X).equals(expected)
        assert copy.pipeline_[-1].history_ == fitted_model.pipeline_[-1].history_


def test_model_file_contains_no_path_or_speaker(fitted_model, corpus, tmp_path):
    save_model(fitted_model, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        header = arrays["header"].tobytes()
    for private_text in ("Jane", "sim01", str(corpus)):
        assert private_text.encode() not in header


def test_search_sets_parameters_of_user_defined_module(search):
    assert list(search.cv_results_["mean_test_score"]) == [4, 12]


def test_user_defined_module_can_be_pickled(search, simulated):
    model = search.best_estimator_
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(simulated[:4]), model.predict(simulated[:4]))


def test_save_model_rejects_user_defined_module(search, tmp_path):
    with pytest.raises(TypeError, match=r"Narrow cannot be kept in a model file.*joblib"):
        save_model(search.best_estimator_, tmp_path / "model.npz")
    assert list(tmp_path.iterdir()) == []


def test_search_resolves_to_best_estimator(search):
    assert resolve_predictor(search) is search.best_estimator_
    assert resolve_predictor(FrozenEstimator(search)) is search.best_estimator_


def test_fine_tuning_starts_from_best_estimator_of_search(search, simulated):
    pipeline = make_ultrasync_pipeline(start=search)
    pipeline.set_params(embedder__max_epochs=0).fit(simulated[:4])
    assert hash_weights(pipeline[-1]) == hash_weights(search.best_estimator_.pipeline_[-1])


def test_unfitted_search_is_rejected_as_start(search):
    with pytest.raises(ValueError, match="must be fitted"):
        make_ultrasync_pipeline(start=clone(search))


def test_load_model_rejects_pickle(model, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="not a model file"):
        load_model(tmp_path / "model.pkl")


def test_unknown_model_name_lists_valid_names():
    with pytest.raises(FileNotFoundError, match=r"correlation, default, .*ultrasync-2019"):
        load_model("best")


def test_save_model_rejects_unfitted_model(tmp_path):
    with pytest.raises(NotFittedError):
        save_model(OffsetPredictor(), tmp_path / "model.npz")


def test_save_model_requires_npz_suffix(model, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.npz"):
        save_model(model, tmp_path / "model.ult")


def test_default_model_is_under_2_mb():
    assert len(files("sklearn_ultrasync.models").joinpath("default.npz").read_bytes()) < 2_000_000


@pytest.mark.parametrize("name", ["default", "open", "correlation", "gestures"])
def test_bundled_model_loads_without_listing_all_estimators(name, monkeypatch):
    monkeypatch.setattr("sklearn_ultrasync.models._registry.all_estimators", None)
    assert isinstance(load_model(name), BaseEstimator)


def test_prediction_imports_no_training_library(export):
    program = """
import sys
from sklearn_ultrasync.cli import main

assert not {"torch", "numpy"} & set(sys.modules)
assert main(["sync", sys.argv[1]]) == 0
assert not {"skorch", "librosa", "numba", "matplotlib", "sympy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, export], check=True)
