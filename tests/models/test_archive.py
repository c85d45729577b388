"""Invalid and corrupt model files."""

import json
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import make_pipeline

from sklearn_ultrasync import load_model, save_model

VALID_FILE = Path(__file__).parents[1] / "stored" / "correlation-v1.npz"


@pytest.mark.parametrize(
    ("header_changes", "message"),
    [
        ({"root": {"class": "Popen", "state": {"dict": []}}}, "unknown class"),
        ({"root": {"class": "Utterance", "state": {"dict": []}}}, "unknown class"),
        ({"root": {"class": "Adam", "state": {"dict": []}}}, "unknown class"),
        ({"root": [{"array": "header"}] * 2}, "lacks 'header'"),
        ({"root": {"function": "load"}}, "unknown function"),
        ({"root": 3}, "not an estimator"),
        ({"root": {"array": "pickled"}}, "allow_pickle"),
        ({"version": 99}, "newer sklearn-ultrasync"),
        ({"format": "other"}, "another program"),
    ],
)
def test_invalid_header_is_rejected(tmp_path, header_changes, message):
    header = {"format": "sklearn-ultrasync", "version": 1, "root": None} | header_changes
    np.savez(
        tmp_path / "model.npz",
        header=np.frombuffer(json.dumps(header).encode(), np.uint8),
        pickled=np.array([Path("x")], dtype=object),
    )
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path / "model.npz")


@given(st.data())
def test_corrupt_file_loads_unchanged_or_is_rejected(tmp_path_factory, data):
    content = bytearray(VALID_FILE.read_bytes())
    start = data.draw(st.integers(0, len(content) - 1))
    length = data.draw(st.integers(1, 9))
    content[start : start + length] = data.draw(st.binary(max_size=9))
    path = tmp_path_factory.getbasetemp() / "corrupt.npz"
    path.write_bytes(content)
    try:
        outcome = joblib.hash(load_model(path))
    except ValueError as error:
        outcome, _, _ = str(error).partition(": ")
    valid_hash = joblib.hash(load_model(VALID_FILE))
    assert outcome in (valid_hash, f"{path} is not a model file that can be opened")


def test_estimator_of_another_scikit_learn_version_warns_and_can_be_refitted(tmp_path, monkeypatch):
    X = np.array([[1.0, 0.0], [3.0, 1.0], [0.0, 2.0]])
    pipeline = make_pipeline(PCA(1)).fit(X)
    del pipeline[0].whiten  # as if the other version had no such parameter
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.__version__", "1.0.0")
        save_model(pipeline, tmp_path / "model.npz")
    with pytest.warns(InconsistentVersionWarning, match="PCA from version 1.0.0") as caught:
        loaded = load_model(tmp_path / "model.npz")
    assert len(caught) == 1
    assert clone(loaded).fit_transform(X).shape == (3, 1)


@pytest.mark.filterwarnings("error")
def test_model_of_our_estimators_loads_under_any_scikit_learn_version(model, tmp_path, monkeypatch):
    save_model(model, tmp_path / "model.npz")
    monkeypatch.setattr("sklearn.__version__", "9.0.0")
    assert load_model(tmp_path / "model.npz").calibration_ == model.calibration_
