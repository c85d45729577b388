"""Models that earlier releases saved load with unchanged results."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone

from sklearn_ultrasync import load_model, make_ultrasync_pipeline, save_model
from sklearn_ultrasync.datasets import load_utterances
from tests import helpers

STORED = Path(__file__).parents[1] / "stored"


def load_stored_model(file_name):
    path = STORED / file_name
    return load_model(path) if path.suffix == ".npz" else joblib.load(path)


@pytest.fixture
def utterances():
    return load_utterances(STORED / "recording")


@pytest.fixture
def expected_predictions():
    return json.loads((STORED / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("file_name", ["predictor-v1.npz", "predictor-v1.pkl"])
def test_predictor_gives_stored_offset(file_name, utterances, expected_predictions):
    report = load_stored_model(file_name).estimate(utterances)
    assert report["offset_ms"][0] == pytest.approx(expected_predictions["offset_ms"], abs=0.11)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", [".npz", ".joblib"])
@pytest.mark.parametrize("name", ["fast", "paper", "correlation", "self-trained"])
def test_format_1_gives_stored_embeddings(name, suffix, utterances, tmp_path):
    expected_arrays = np.load(STORED / "expected-v1.npz")
    stored_model = load_stored_model(f"{name}-v1{suffix}")
    save_model(stored_model, tmp_path / "resaved.npz")
    for model in (stored_model, load_model(tmp_path / "resaved.npz")):
        (embeddings,) = model.pipeline_.transform(utterances)
        streams = {"ultrasound": embeddings.ultrasound[:, ::4], "audio": embeddings.audio[::4]}
        for stream_name, actual in streams.items():
            expected = expected_arrays[f"{name}-{stream_name}"]
            if name == "correlation":  # the sign of a principal component is arbitrary
                actual = np.abs(actual)
                expected = np.abs(expected)
            np.testing.assert_allclose(actual, expected, atol=2e-3)
        if name != "paper":  # its weights were pruned to keep the file small
            expected_offsets_ms = expected_arrays[f"{name}-offset"]
            assert model.predict(utterances) == pytest.approx(expected_offsets_ms, abs=3)


@pytest.mark.parametrize("file_name", ["subclass-v2.joblib", "self-trained-v2.npz", "gated-v2.npz"])
def test_format_2_gives_stored_embeddings(file_name, utterances, monkeypatch):
    monkeypatch.setitem(sys.modules, "helpers", helpers)  # the module of the stored subclass
    model = load_stored_model(file_name)
    _, ultrasound_embeddings = model.embed_ultrasound(utterances)[0]
    _, audio_embeddings = model.embed_audio(utterances)[0]
    actual = np.vstack([ultrasound_embeddings[::8], audio_embeddings[::8]])
    np.testing.assert_allclose(actual, np.load(STORED / "expected-v2.npz")[file_name], atol=2e-3)
    assert np.isfinite(model.predict(utterances)).all()
    assert clone(model).get_params().keys() == model.get_params().keys()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_format_3_gives_stored_embeddings(utterances):
    """The model has a StreamTransformer on each stream, with NumPy functions and a scaler."""
    model = load_stored_model("streams-v3.npz")
    ((_, ultrasound_embeddings),) = model.embed_ultrasound(utterances, orientation="recorded")
    ((_, audio_embeddings),) = model.embed_audio(utterances)
    expected = np.load(STORED / "expected-v3.npz")
    np.testing.assert_allclose(ultrasound_embeddings[::4], expected["ultrasound"], atol=2e-3)
    np.testing.assert_allclose(audio_embeddings[::4], expected["audio"], atol=2e-3)


def test_formats_1_and_2_give_equal_embeddings(simulated):
    format_1_embeddings = load_stored_model("fast-v1.npz").embed_audio(simulated[:1])
    format_2_embeddings = load_stored_model("fast-v2.npz").embed_audio(simulated[:1])
    np.testing.assert_equal(format_2_embeddings, format_1_embeddings)


@pytest.mark.parametrize("file_name", ["fast-v1.npz", "fast-v2.npz", "self-trained-v1.joblib"])
def test_stored_model_is_fine_tuned_with_migrated_parameters(file_name, simulated):
    pipeline = make_ultrasync_pipeline(start=load_stored_model(file_name))
    expected_params = {
        "module__width": 16,
        "module__depth": 2,
        "criterion__temperature": 0.1,
        "mirror": False,
    }
    assert pipeline[-1].get_params().items() >= expected_params.items()
    pipeline.set_params(embedder__max_epochs=1).fit(simulated[:2])
    assert len(pipeline[-1].history_) == 1


@pytest.mark.parametrize("file_name", ["gestures-v1.npz", "gestures-v1.joblib"])
def test_classifier_gives_stored_probabilities(file_name, utterances, expected_predictions):
    frames = utterances[0].read_frames()[:3]
    probabilities = load_stored_model(file_name).predict_proba(frames)
    np.testing.assert_allclose(probabilities, expected_predictions["probabilities"], atol=1e-4)
