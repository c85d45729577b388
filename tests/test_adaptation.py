from dataclasses import replace

import numpy as np
import pytest

from sklearn_ultrasync import SelfTrainingPredictor, load_model
from sklearn_ultrasync.adaptation import adapt_to
from sklearn_ultrasync.exceptions import RecordingWarning, UsageError
from sklearn_ultrasync.preprocessing import FrameExtractor
from tests.helpers import replace_signals


@pytest.fixture(scope="module")
def mirrored(simulated):
    """Mirrored utterances with incorrect stored offsets."""
    return [replace(utterance.flip_scanlines(), offset_ms=0.0) for utterance in simulated[:4]]


@pytest.fixture(scope="module")
def adapted_path(tmp_path_factory):
    return tmp_path_factory.mktemp("adapted") / "model.npz"


@pytest.fixture(scope="module")
def adapted_report(mirrored, adapted_path):
    """The report of the default model after its adaptation, which writes `adapted_path`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("sklearn_ultrasync.models._pipelines._MAX_FINE_TUNING_EPOCHS", 2)
        adapted = adapt_to(load_model().set_params(tolerance_ms=30), mirrored, adapted_path)
    return adapted.estimate(mirrored)


def test_adapted_model_synchronises_mirrored_utterances(adapted_report, simulated):
    assert set(adapted_report["status"]) == {"ok"}
    assert set(adapted_report["mirrored"]) == {"yes"}
    expected_ms = [utterance.offset_ms for utterance in simulated[:4]]
    np.testing.assert_allclose(adapted_report["offset_ms"], expected_ms, atol=15)


def test_adapt_to_reuses_saved_model(model, mirrored, adapted_path, adapted_report, monkeypatch):
    monkeypatch.setattr(SelfTrainingPredictor, "fit", None)
    reloaded = adapt_to(model.set_params(tolerance_ms=30), mirrored, adapted_path)
    assert reloaded.estimate(mirrored).equals(adapted_report)


@pytest.mark.usefixtures("adapted_report")
def test_adapt_to_rejects_file_adapted_from_another_model(mirrored, adapted_path):
    with pytest.raises(UsageError, match="not adapted from this model"):
        adapt_to(load_model("correlation"), mirrored, adapted_path)


def test_adapt_to_returns_start_without_pseudo_labels(model, simulated, tmp_path):
    silent = replace_signals(simulated[0], audio=np.zeros(99999))
    with pytest.warns(RecordingWarning, match="not adapted"):
        assert adapt_to(model, [silent], tmp_path / "model.npz") is model
    assert list(tmp_path.iterdir()) == []


def get_output_weights(model):
    return model.pipeline_[-1].module_.get_weights()["audio.output.weight"]


def fit_self_training_models(X, retain):
    """Return a self-trained predictor and its cross-fit models."""
    predictor = SelfTrainingPredictor(n_rounds=1, retain=retain, random_state=0)
    predictor.set_params(pipeline__embedder__max_epochs=1).fit(X)
    return [predictor, *predictor.witnesses_]


def test_retain_interpolates_weights_and_keeps_calibration(model, simulated):
    start_weights = get_output_weights(model)
    tuned_models = fit_self_training_models(simulated[:2], retain=0)
    interpolated_models = fit_self_training_models(simulated[:2], retain=0.5)
    for tuned, interpolated in zip(tuned_models, interpolated_models, strict=True):
        assert tuned.calibration_ == model.calibration_
        assert interpolated.calibration_ == model.calibration_
        tuned_weights = get_output_weights(tuned)
        assert not np.allclose(tuned_weights, start_weights, atol=1e-5)
        expected = (tuned_weights + start_weights) / 2
        np.testing.assert_allclose(get_output_weights(interpolated), expected, atol=1e-6)


def test_cross_fit_models_share_frame_extraction(model, simulated, monkeypatch):
    call_count = 0
    extract = FrameExtractor.extract

    def count_and_extract(*args):
        nonlocal call_count
        call_count += 1
        return extract(*args)

    monkeypatch.setattr(FrameExtractor, "extract", count_and_extract)
    # Dropping a frame makes signals that no earlier test has put in the cache.
    X = [replace_signals(utterance, utterance.read_frames()[:-1]) for utterance in simulated[:2]]
    expected = model.predict(X)
    model.witnesses_ = [load_model(), load_model("open")]
    np.testing.assert_array_equal(model.predict(X), expected)
    assert call_count == 2 * len(X)
