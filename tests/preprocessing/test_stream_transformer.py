import pickle

import numpy as np
import pytest
import torch
from scipy.io import wavfile
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_ultrasync import (
    OffsetPredictor,
    StreamTransformer,
    load_model,
    make_ultrasync_pipeline,
    nn,
    save_model,
)
from sklearn_ultrasync.embedder import embed_long_audio, embed_recording
from sklearn_ultrasync.io import Recorder
from tests.helpers import Narrow, make_quick_pipeline, replace_signals
from tests.training.helpers import hash_weights, make_small_pipeline


def make_step(function, stream="ultrasound", **kw_args):
    return StreamTransformer(FunctionTransformer(function, kw_args=kw_args), stream)


def subtract_previous_row(rows):
    return np.diff(rows, axis=0, prepend=rows[:1])


def insert_steps(pipeline, *steps):
    pipeline.steps[2:2] = [(f"extra{index}", step) for index, step in enumerate(steps)]
    return pipeline


class SquareRootNetwork(torch.nn.Module):
    audio_hop = 2
    embed_ultrasound = embed_audio = None

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(40, 4)

    def forward(self, ultrasound, audio):
        return self.layer(audio.sqrt())


@pytest.fixture(scope="module")
def features(simulated):
    return make_quick_pipeline()[:2].fit_transform(simulated[:3])


@pytest.fixture(scope="module")
def signed_model(simulated):
    """A model of frame gradients and standardised log-mel spectra."""
    log_mel = make_pipeline(FunctionTransformer(np.log), StandardScaler())
    steps = make_step(np.gradient, axis=0), StreamTransformer(log_mel, "audio")
    pipeline = insert_steps(make_quick_pipeline(8, embedder__module__width=32), *steps)
    return OffsetPredictor(pipeline, calibrate=False).fit(simulated[:8])


def test_default_network_learns_from_signed_streams(signed_model, simulated):
    assert signed_model.score(simulated[8:]) == 1


def test_mirrored_frames_are_transformed_after_mirroring(simulated):
    pipeline = make_small_pipeline(make_step(np.cumsum, axis=1)).fit(simulated[:1])
    recorded, mirrored = pipeline.transform([simulated[0], simulated[0].flip_scanlines()])
    np.testing.assert_allclose(recorded.ultrasound[1], mirrored.ultrasound[0], atol=1e-3)


def test_long_audio_is_transformed(signed_model, simulated, tmp_path):
    wavfile.write(tmp_path / "recorder.wav", 22050, simulated[0].read_audio())
    recorder = Recorder.open([tmp_path / "recorder.wav"])
    (item,) = signed_model.pipeline_[:4].transform(simulated[:1])
    (channel,) = embed_long_audio(signed_model.embedder_, item, recorder).values()
    expected = embed_recording(signed_model.embedder_, item).audio
    np.testing.assert_allclose(channel.vectors.values[: len(expected)], expected, atol=1e-4)


def test_model_file_and_pickle_preserve_predictions(signed_model, simulated, tmp_path):
    save_model(signed_model, tmp_path / "model.npz")
    expected = signed_model.predict(simulated[8:10])
    for copy in (load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(signed_model))):
        np.testing.assert_array_equal(copy.predict(simulated[8:10]), expected)


def test_fine_tuning_keeps_the_fitted_transformer(signed_model, simulated):
    pipeline = clone(make_ultrasync_pipeline(start=signed_model))
    pipeline.set_params(embedder__max_epochs=0).fit(simulated[9:10])
    (actual,) = pipeline.transform(simulated[:1])
    (expected,) = signed_model.pipeline_.transform(simulated[:1])
    np.testing.assert_array_equal(actual.audio, expected.audio)


def test_identity_gives_the_model_of_the_plain_pipeline(simulated):
    steps = make_step(None), make_step(None, "audio")
    expected = hash_weights(make_small_pipeline().fit(simulated[:2])[-1])
    assert hash_weights(make_small_pipeline(*steps).fit(simulated[:2])[-1]) == expected


def test_paper_network_takes_log_mel_and_frame_differences(simulated):
    pipeline = make_ultrasync_pipeline("paper").set_params(
        decimator__shape=(36, 36), windower__features="mel", embedder__max_epochs=1
    )
    insert_steps(pipeline, make_step(np.log, "audio"), make_step(subtract_previous_row))
    model = OffsetPredictor(pipeline, calibrate=False).fit(simulated[:1])
    assert np.isfinite(model.predict(simulated[:1])).all()


def test_training_free_method_takes_principal_components(simulated):
    steps = StreamTransformer(PCA(20, random_state=0)), make_step(np.log, "audio")
    model = OffsetPredictor(insert_steps(make_ultrasync_pipeline("correlation"), *steps))
    assert model.set_params(calibrate=False).fit(simulated[:4]).score(simulated[:4]) == 1


def test_scaler_is_fitted_on_all_rows_of_a_small_corpus(features):
    items = StreamTransformer(StandardScaler(), "audio").fit_transform(features)
    values = np.concatenate([item.audio().values for item in items])
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-4)


def test_sample_of_a_large_corpus_is_bounded(features, monkeypatch):
    monkeypatch.setattr(
        "sklearn_ultrasync.preprocessing._stream_transformer._MAX_SAMPLE_VALUES", 120 * 40
    )
    for copy_count in (1, 10):
        step = StreamTransformer(StandardScaler(), "audio").fit(features * copy_count)
        assert step.transformer_.n_samples_seen_ == 120


def test_unflattened_frames_are_images(features):
    step = StreamTransformer(FunctionTransformer(lambda x: x[:, :8, 4:]), flatten=False)
    (item,) = step.fit_transform(features[:1])
    expected = features[0].ultrasound().values[:, :8, 4:]
    np.testing.assert_array_equal(item.ultrasound().values, expected)
    assert str(expected.shape) in repr(item)


def test_training_and_prediction_read_equal_streams(features):
    for function in (lambda x: x + 1, lambda x: x + 2):  # two keys, although the names are equal
        (item,) = make_step(function, "audio").fit_transform(features[:1])
        expected = function(features[0].audio().values)
        for training in (True, True, False):  # the second call reads the cache
            np.testing.assert_array_equal(item.audio(training=training).values, expected)


def test_parameters_change_cache_and_checkpoint_keys(features, simulated, tmp_path):
    keys = {features[0].get_cache_keys()}
    for with_mean in (True, False, True):
        step = StreamTransformer(StandardScaler(with_mean=with_mean), "audio")
        pipeline = make_small_pipeline(step, embedder__checkpoint=tmp_path, embedder__max_epochs=1)
        keys.add(pipeline.fit(simulated[:1])[:3].transform(simulated[:1])[0].get_cache_keys())
    assert len(keys) == 3
    assert len(list(tmp_path.iterdir())) == 2


def test_silence_is_masked_before_the_transformer(simulated):
    audio = simulated[0].read_audio().copy()
    audio[22050:44100] = 0
    X = [replace_signals(simulated[0], audio=audio)]
    outputs = []
    for steps in ([], [make_step(np.log, "audio")]):
        pipeline = make_small_pipeline(*steps).fit(X)
        with nn.use_seed(0):
            labels = [label.numpy() for _, label in pipeline[:-1].transform(X)]
        outputs.append((labels, pipeline.transform(X)[0].audible))
    np.testing.assert_equal(*outputs)
    assert not outputs[1][1].all()


@pytest.mark.parametrize(
    ("step", "module", "message"),
    [
        (StreamTransformer(PCA(8)), nn.GatedNetwork, "GatedNetwork needs images"),
        (make_step(np.log, "audio"), Narrow, "Narrow has signed_audio=False"),
        (make_step(np.log, "audio"), SquareRootNetwork, "output is not finite"),
        (StreamTransformer(PCA(8), "audio"), SquareRootNetwork, "cannot take .* of shape"),
        (make_step(np.diff, axis=0), nn.GatedNetwork, "Keep the number of rows"),
        (make_step(lambda x: x * np.nan), nn.GatedNetwork, "not finite numbers"),
        (make_step(None, "video"), nn.GatedNetwork, "stream must be one of"),
        (StreamTransformer(np.log), nn.GatedNetwork, "Wrap a function"),
    ],
)
def test_unusable_output_is_rejected_before_training(simulated, step, module, message):
    pipeline = insert_steps(make_quick_pipeline(0, embedder__module=module), step)
    with pytest.raises((TypeError, ValueError), match=message):
        pipeline.fit(simulated[:1])


def test_step_before_its_extractor_is_rejected(simulated):
    with pytest.raises(TypeError, match="Put an MFCCWindower before"):
        make_small_pipeline(make_step(None, "audio"), index=1).fit(simulated[:1])
