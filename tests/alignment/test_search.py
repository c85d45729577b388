import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sklearn_ultrasync.alignment import (
    ReasonCode,
    SearchSettings,
    StreamPair,
    estimate_alignment,
)
from sklearn_ultrasync.audit import audit
from sklearn_ultrasync.correction import write_corrected, write_frame_times
from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.metrics import within_tolerance
from tests.helpers import estimate_one, make_video_utterance, replace_signals
from tests.streams import make_embeddings

FPS = 50
OFFSET_S = 0.4


@pytest.fixture(scope="module")
def original():
    return make_video_utterance(1000 * OFFSET_S, fps=FPS, seconds=7)


def count_embeddings(embeddings, **settings):
    """Return how often the search asks for the streams, which ignore the time scale."""
    time_scales = []

    def embed_streams(time_scale):
        time_scales.append(time_scale)
        yield [StreamPair(embeddings)]

    estimate_alignment(embed_streams, SearchSettings(**settings))
    return len(time_scales)


def test_intact_recording_is_embedded_once():
    assert count_embeddings(make_embeddings(6, 300)) == 1


@pytest.mark.parametrize(
    ("time_scale", "expected_code", "expected_text"),
    [
        (48 / 44.1, ReasonCode.SAMPLE_RATE_MIX_UP, "48 kHz sound is marked as 44.1"),
        (44.1 / 48, ReasonCode.SAMPLE_RATE_MIX_UP, "44.1 kHz sound is marked as 48"),
        (30 / 25, ReasonCode.FRAME_RATE_MIX_UP, "25 fps is marked as 30"),
        (25 / 30, ReasonCode.FRAME_RATE_MIX_UP, "30 fps is marked as 25"),
        (2, ReasonCode.FRAME_RATE_MIX_UP, "twice the true one"),
        (1 / 2, ReasonCode.FRAME_RATE_MIX_UP, "half the true one"),
    ],
)
def test_standard_rate_error_is_corrected_and_named(
    model, original, time_scale, expected_code, expected_text
):
    (estimate,) = model.iter_estimates([replace_signals(original, fps=FPS * time_scale)])
    assert estimate.status == "ok"
    assert estimate.drift == pytest.approx(time_scale - 1, abs=1e-6)
    assert estimate.offset_ms == pytest.approx(1000 * OFFSET_S, abs=25)
    assert estimate.reason_code is expected_code
    assert expected_text in estimate.reason


def test_unrelated_audio_is_not_explained_by_a_rate_error(model):
    X = make_utterances(6, 6, shape=(32, 48), fps=60, duration_s=(3, 3), random_state=4)
    mismatched = [replace(X[index], audio=X[index - 3].audio) for index in range(len(X))]
    assert {estimate.status for estimate in model.iter_estimates(mismatched)} == {"uncertain"}


def test_detect_drift_false_tries_no_other_rate(model, original):
    model.set_params(detect_drift=False)
    (estimate,) = model.iter_estimates([replace_signals(original, fps=2 * FPS)])
    assert estimate.time_map.is_constant


@pytest.mark.parametrize(
    ("stated_fps", "dropped_fraction"), [(2 * FPS, 0), (FPS * 25 / 30, 0), (FPS, 0.2)]
)
def test_frame_times_and_copy_are_synchronised(
    tmp_path, model, original, stated_fps, dropped_fraction
):
    frames = original.read_frames()
    is_kept = np.random.default_rng(0).random(len(frames)) >= dropped_fraction
    is_kept[: len(frames) // 2] = True
    write_utterances([replace_signals(original, frames[is_kept], fps=stated_fps)], tmp_path / "in")
    X = load_utterances(tmp_path / "in")
    report = audit(X, list(model.iter_estimates(X)))
    assert report["action"][0] == "correct"

    (table_path,) = write_frame_times(X, report, tmp_path / "times")["output"]
    expected_ms = 1000 * (OFFSET_S + np.flatnonzero(is_kept) / FPS)
    assert within_tolerance(expected_ms, 1000 * pd.read_csv(table_path)["time_s"]).mean() > 0.9
    write_corrected(X, report, tmp_path / "out")
    # A copy of an export has only the files that changed.
    shutil.copytree(tmp_path / "out", X[0].path.parent, dirs_exist_ok=True)
    assert estimate_one(model, X[0].path)["action"] == "keep"
