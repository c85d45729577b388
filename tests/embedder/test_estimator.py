import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
import sklearn
import skorch
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from sklearn_ultrasync import (
    MFCCWindower,
    OffsetPredictor,
    PairSampler,
    UltrasoundDecimator,
    UltraSyncEmbedder,
    load_model,
    make_ultrasync_pipeline,
    nn,
)
from sklearn_ultrasync.datasets import make_utterances
from sklearn_ultrasync.metrics import best_constant
from tests.helpers import make_quick_pipeline

NARROW = {"embedder__module__width": 8}


def serialise_weights(model):
    return pickle.dumps(model.pipeline_[-1].module_)


def serialise_global_random_states():
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))


@pytest.fixture(scope="module")
def paper_pipeline(simulated):
    steps = [
        ("decimator", UltrasoundDecimator(shape=(36, 44))),
        ("windower", MFCCWindower()),
        ("sampler", PairSampler()),
        ("embedder", UltraSyncEmbedder(max_epochs=2)),
    ]
    return Pipeline(steps).fit(simulated[:8])


def test_validation_set_is_one_whole_speaker(paper_pipeline, simulated):
    speakers = [utterance.speaker for utterance in simulated[:8]]
    indices = paper_pipeline[-1].validation_index_
    assert len({speakers[index] for index in indices}) == 1
    assert speakers.count(speakers[indices[0]]) == len(indices)


def test_skorch_net_records_a_falling_loss(paper_pipeline):
    net = paper_pipeline[-1].net_
    assert isinstance(net, skorch.NeuralNet)
    assert net.history[-1, "train_loss"] < net.history[0, "train_loss"]


def test_pipeline_has_no_predict(paper_pipeline):
    assert not hasattr(paper_pipeline, "predict")


def test_pipeline_score_works_with_metadata_routing(paper_pipeline, simulated):
    X = simulated[:2]
    with sklearn.config_context(enable_metadata_routing=True):
        expected = paper_pipeline[-1].score(paper_pipeline[:-1].transform(X))
        assert paper_pipeline.score(X) == expected


def test_transform_needs_no_offset(paper_pipeline, simulated):
    (embeddings,) = paper_pipeline.transform([replace(simulated[0], offset_ms=None)])
    assert embeddings.audio.shape[1] == 64


@pytest.mark.parametrize(
    ("recipe", "params"),
    [
        ("fast", {"embedder__max_epochs": 10}),
        ("paper", {"decimator__shape": (36, 44), "embedder__max_epochs": 8}),
    ],
)
def test_training_generalises_to_unseen_speakers(recipe, params):
    X = make_utterances(n_utterances=36, n_speakers=12, shape=(40, 88), random_state=0)
    X_train = [utterance for utterance in X if utterance.speaker <= "sim08"]
    X_test = [utterance for utterance in X if utterance.speaker > "sim08"]
    model = OffsetPredictor(make_ultrasync_pipeline(recipe, random_state=0).set_params(**params))
    assert model.fit(X_train).score(X_test) >= 0.9
    # This is the accuracy on pairs. Chance is 0.5, or 0.03 for the fast recipe.
    assert model.pipeline_.score(X_test) > 0.6

    # Neither an untrained network nor a constant offset reaches those scores.
    model.set_params(pipeline__embedder__max_epochs=0).fit(X_train)
    assert model.score(X_test) <= 0.5
    assert model.pipeline_.score(X_test) < 0.55
    _, constant_score = best_constant([utterance.offset_ms for utterance in X_test])
    assert constant_score <= 0.5


def test_seed_determines_the_model_and_global_random_state_is_unchanged(simulated):
    def fit_and_serialise(seed):
        model = OffsetPredictor(make_quick_pipeline(seed=seed, **NARROW)).fit(simulated[:2])
        return pickle.dumps((model.pipeline_[-1].module_, model.calibration_))

    random_states = serialise_global_random_states()
    expected = fit_and_serialise(seed=0)
    assert fit_and_serialise(seed=0) == expected
    assert fit_and_serialise(seed=1) != expected
    load_model()
    assert serialise_global_random_states() == random_states


def test_calibration_embeds_only_held_out_speakers(simulated, monkeypatch):
    original_fit = UltraSyncEmbedder.fit
    original_embed = UltraSyncEmbedder.embed
    embedded_speakers = set()

    def fit(self, X, *args):
        self.speakers_ = {X.features[index].utterance.speaker for index in X.utterance_index}
        return original_fit(self, X, *args)

    def embed(self, features):
        assert features.utterance.speaker not in self.speakers_
        embedded_speakers.add(features.utterance.speaker)
        return original_embed(self, features)

    monkeypatch.setattr(UltraSyncEmbedder, "fit", fit)
    monkeypatch.setattr(UltraSyncEmbedder, "embed", embed)
    X = simulated[:6]
    OffsetPredictor(make_quick_pipeline(1, **NARROW)).fit(X)
    assert embedded_speakers == {utterance.speaker for utterance in X}


def test_interrupted_fit_stays_unfitted_and_resumes_its_checkpoint(
    simulated, tmp_path, monkeypatch
):
    model = OffsetPredictor(
        make_quick_pipeline(4, embedder__batch_size=2, embedder__max_batches=5, **NARROW),
        calibrate=False,
    )
    expected_weights = serialise_weights(clone(model).fit(simulated))
    model.set_params(pipeline__embedder__checkpoint=tmp_path)
    original_forward = nn.ShiftLoss.forward
    interrupted_batch = 12
    batch_count = 0

    def forward(*args):
        nonlocal batch_count
        batch_count += 1
        if batch_count == interrupted_batch:
            raise KeyboardInterrupt
        return original_forward(*args)

    monkeypatch.setattr(nn.ShiftLoss, "forward", forward)
    with pytest.raises(KeyboardInterrupt):
        model.fit(simulated)
    with pytest.raises(NotFittedError):
        model.predict(simulated)

    assert serialise_weights(model.fit(simulated)) == expected_weights
    resumed_batch_count = batch_count - interrupted_batch

    model.set_params(pipeline__embedder__lr=0.02).fit(simulated)  # must ignore the checkpoint
    restarted_batch_count = batch_count - interrupted_batch - resumed_batch_count
    assert 0 < resumed_batch_count < restarted_batch_count


def test_initial_weights_survive_clone(model, simulated):
    pipeline = make_ultrasync_pipeline(start=model, random_state=0)
    tuned = clone(OffsetPredictor(pipeline, calibrate=False))
    tuned.set_params(pipeline__embedder__max_epochs=0).fit(simulated[:2])
    assert serialise_weights(tuned) == serialise_weights(model)
    # It has the default calibration, which can move a peak by one rounding step.
    np.testing.assert_allclose(tuned.predict(simulated), model.predict(simulated), atol=0.11)


def test_fine_tuning_does_not_modify_the_initial_model(model, simulated):
    initial_weights = serialise_weights(model)
    tuned = OffsetPredictor(make_ultrasync_pipeline(start=model, random_state=0), calibrate=False)
    tuned.set_params(pipeline__embedder__max_epochs=1).fit(simulated[:2])
    assert serialise_weights(model) == initial_weights
    assert serialise_weights(tuned) != initial_weights


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_model_trained_on_a_gpu_is_stored_on_the_cpu(simulated):
    model = OffsetPredictor(make_quick_pipeline(10, embedder__device="cuda")).fit(simulated)
    assert b"cuda:" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).score(simulated) > 0.8
