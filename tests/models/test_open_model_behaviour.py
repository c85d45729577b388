"""The bundled model ``open``, which was trained on simulated speakers alone."""

from importlib.resources import files

import pytest
from torch.utils.flop_counter import FlopCounterMode

from sklearn_ultrasync import SelfTrainingPredictor, Utterance, load_model, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.metrics import within_tolerance


@pytest.fixture
def open_model():
    return load_model("open")


@pytest.fixture(scope="module")
def report(simulated):
    return load_model("open").estimate(simulated)


def count_embedding_flops(model, utterance):
    with FlopCounterMode(display=False) as counter:
        model.pipeline_.transform([utterance])
    return counter.get_total_flops()


def test_file_is_smaller_than_5_mb():
    assert len((files("sklearn_ultrasync.models") / "open.npz").read_bytes()) < 5e6


def test_embedding_takes_no_more_flops_than_the_default_model(open_model, model, simulated):
    open_flops = count_embedding_flops(open_model, simulated[0])
    assert 0 < open_flops <= count_embedding_flops(model, simulated[0])


def test_was_trained_from_random_weights(open_model):
    assert open_model.pipeline_[-1].init is None


def test_estimates_simulated_offsets_within_tolerance(report, simulated):
    expected_ms = [utterance.offset_ms for utterance in simulated]
    assert within_tolerance(expected_ms, report["offset_ms"]).all()


def test_accepts_most_simulated_estimates(report):
    assert (report["status"] == "ok").mean() >= 0.75


def test_estimates_real_offsets_within_tolerance(open_model, data):
    assert open_model.score(load_utterances(data / "raw")) == 1


def test_rejects_mismatched_audio(open_model, simulated):
    pairs = zip(simulated[:6], simulated[6:], strict=True)
    mismatched = [Utterance(first.ultrasound, second.audio) for first, second in pairs]
    assert "ok" not in set(open_model.estimate(mismatched)["status"])


def test_fine_tuning_takes_no_more_steps_than_from_the_default_model():
    from_open = make_ultrasync_pipeline(start="open")[-1]
    from_default = make_ultrasync_pipeline(start="default")[-1]
    max_steps = from_default.max_epochs * from_default.max_batches
    assert from_open.max_epochs * from_open.max_batches <= max_steps


def test_self_training_can_start_from_it(simulated):
    adapted = SelfTrainingPredictor("open", n_rounds=1, random_state=0)
    adapted.set_params(pipeline__embedder__max_epochs=1, pipeline__embedder__max_batches=2)
    assert adapted.fit(simulated[:4]).score(simulated[4:8]) == 1
