"""Pickles and projects of format 2 open with the results that they had when they were stored."""

import io
import pickle
import pkgutil
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import Fan
from sklearn_ultrasync.migration import PICKLED_NAMES
from sklearn_ultrasync.report import apply_report, read_report

STORED = Path(__file__).parent / "stored"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_pickle(name):
    return joblib.load(STORED / "pickles-v2" / f"{name}.joblib")


@pytest.fixture(scope="module")
def expected():
    with np.load(STORED / "pickles-v2" / "expected.npz") as arrays:
        return dict(arrays)


@pytest.fixture
def utterances():
    return load_utterances(STORED / "recording")


@pytest.fixture
def features(utterances):
    decimated = load_pickle("UltrasoundDecimator").transform(utterances)
    return load_pickle("MFCCWindower").transform(decimated)


@pytest.mark.parametrize("name", ["OffsetPredictor", "SelfTrainingPredictor"])
def test_predictor_gives_stored_embeddings(name, utterances, expected):
    model = load_pickle(name)
    ((_, ultrasound),) = model.embed_ultrasound(utterances)
    ((_, audio),) = model.embed_audio(utterances)
    actual = np.concatenate([ultrasound[::8].ravel(), audio[::8].ravel()])
    np.testing.assert_allclose(actual, expected[name], atol=2e-3)
    assert np.isfinite(model.predict(utterances)).all()


def test_transformers_give_stored_features(features, expected):
    frames = features[0].ultrasound().values[::40, ::4, ::4]
    np.testing.assert_allclose(frames, expected["UltrasoundDecimator"], rtol=2e-3)
    mel_power = features[0].audio().values[::40]
    np.testing.assert_allclose(mel_power, expected["MFCCWindower"], rtol=1e-2, atol=1e-8)
    pairs = load_pickle("PairSampler").transform(features, [300.0])
    np.testing.assert_array_equal(pairs.table, expected["PairSampler"])


@pytest.mark.parametrize("name", ["UltraSyncEmbedder", "CorrelationEmbedder"])
def test_embedder_gives_stored_embeddings(name, features, expected):
    actual = load_pickle(name).transform(features)[0].audio[::16]
    # The sign of a principal component is arbitrary.
    np.testing.assert_allclose(np.abs(actual), np.abs(expected[name]), atol=2e-3)


def test_unfitted_predictor_can_be_cloned():
    assert clone(load_pickle("unfitted-paper")).get_params()["pipeline__windower__n_mfcc"] == 13


@pytest.mark.parametrize("name", ["EigenTongues", "DCTFeatures", "GaborFeatures"])
def test_gesture_transformer_gives_stored_features(name, expected):
    actual = load_pickle(name).transform(expected["frames"])[:, :16]
    np.testing.assert_allclose(actual, expected[name], rtol=1e-3, atol=1e-3)


def test_gesture_classifiers_give_stored_predictions(expected):
    probabilities = load_pickle("GestureClassifier").predict_proba(expected["frames"])
    np.testing.assert_allclose(probabilities, expected["GestureClassifier"], atol=1e-4)
    labels = load_pickle("AugmentedClassifier").predict(expected["frames"])
    assert list(labels) == list(expected["AugmentedClassifier"])


@pytest.mark.parametrize("name", ["file", "simulated", "arrays", "mirrored", "cropped", "recorder"])
def test_utterance_gives_stored_signals(name, expected, monkeypatch):
    monkeypatch.chdir(STORED)  # the stored paths are relative
    utterance = load_pickle("records")["utterances"][name]
    frames = utterance.read_frames()
    audio = utterance.read_audio()
    actual = [len(frames), frames[:, 0].mean(), len(audio), audio.std()]
    np.testing.assert_allclose(actual, expected[f"utterance-{name}"], rtol=1e-3)


def test_records_keep_their_values(expected):
    records = load_pickle("records")
    assert records["estimate"].offset_ms == expected["estimate"][0]
    assert records["estimate"].confidence == expected["estimate"][1]
    assert records["time_map"] == TimeMap(100.0, 0.01, (Break(1.0, 200.0),))
    assert records["fan"] == Fan(1, 2, 3, 4, 0.5)
    assert records["interval"] == (0.0, 1.0, "K")


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(STORED / "project-v2", tmp_path / "project"))


def test_report_keeps_decisions_and_notes(project):
    report = read_report(project / "report.csv")
    assert list(report["decision"]) == [
        "estimate",
        "discard",
        "",
        "estimate",
        "stored",
        "412.5",
        "",
    ]
    assert list(report["lapsed"]) == [""] * 6 + ["estimate"]
    assert list(report["notes"]) == ["", "probe slipped", "très bien", "", "", "", ""]


def test_report_writes_the_stored_data_set(project):
    manifest = apply_report(project / "report.csv", project / "again")
    stored = pd.read_csv(project / "synchronised" / "manifest.csv")
    assert list(manifest["result"]) == list(stored["result"])
    np.testing.assert_array_equal(manifest["new_ms"], stored["new_ms"])
    for stored_file in (project / "synchronised").rglob("*.ult"):
        new_file = project / "again" / stored_file.relative_to(project / "synchronised")
        assert new_file.read_bytes() == stored_file.read_bytes()


@pytest.mark.parametrize(("pickled_name", "exported_name"), PICKLED_NAMES.items())
def test_pickled_name_resolves_to_its_export(pickled_name, exported_name):
    module, _, name = f"sklearn_ultrasync.{pickled_name}".rpartition(".")
    found = pickle.Unpickler(io.BytesIO()).find_class(module, name)
    assert found is pkgutil.resolve_name(f"sklearn_ultrasync.{exported_name}")
