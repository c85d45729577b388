from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import MFCCWindower, PairSampler, UltrasoundDecimator
from sklearn_ultrasync.datasets import load_utterances, make_utterances
from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.nn import IGNORED
from tests.helpers import make_quick_pipeline, replace_signals

FRAME_RATE = 24.3
AUDIO_STEP_RATE = 97.2
FRAME_COLUMN = 1
AUDIO_STEP_COLUMN = 2


def make_features(X):
    return MFCCWindower().transform(UltrasoundDecimator().transform(X))


@pytest.fixture(scope="module")
def anonymised(simulated):
    """An utterance whose audio is digital zero from 1 s to 2 s."""
    audio = simulated[0].read_audio()
    audio[22050:44100] = 0
    return replace_signals(simulated[0], audio=audio)


@given(st.integers(0, 1000))
def test_positives_are_aligned_and_negatives_are_a_derangement(simulated, seed):
    X = simulated[:2]
    pairs = PairSampler(random_state=seed).fit_transform(make_features(X))
    for index, utterance in enumerate(X):
        in_utterance = pairs.utterance_index == index
        positives = pairs.table[in_utterance & (pairs.labels == 1)]
        negatives = pairs.table[in_utterance & (pairs.labels == 0)]
        frame_starts = positives[:, FRAME_COLUMN]
        step_starts = positives[:, AUDIO_STEP_COLUMN]
        assert set(np.diff(frame_starts)) == {5}
        offsets_s = step_starts / AUDIO_STEP_RATE - frame_starts / FRAME_RATE
        np.testing.assert_allclose(offsets_s, utterance.offset_ms / 1000, atol=0.006)
        assert sorted(negatives[:, AUDIO_STEP_COLUMN]) == sorted(step_starts)
        assert (negatives[:, AUDIO_STEP_COLUMN] != step_starts).all()


def test_mixed_geometries_give_equal_window_shapes():
    X = [
        *make_utterances(1, 1, fps=81.5, shape=(64, 842), duration_s=(1, 1), random_state=0),
        *make_utterances(1, 1, fps=122.5, shape=(63, 256), duration_s=(1, 1), random_state=0),
    ]
    pairs = PairSampler().fit_transform(make_features(X))
    assert set(pairs.utterance_index) == {0, 1}
    for inputs, _ in (pairs[0], pairs[-1]):
        assert inputs["ultrasound"].shape == (5, 63, 138)
        assert inputs["audio"].shape == (20, 13)


def test_excluded_untrusted_and_unreadable_utterances_give_no_pairs(simulated, export):
    export.write_bytes(b"")
    usable = simulated[0]
    X = [
        replace(usable, type="E"),
        replace(usable, type="xsil"),
        replace(usable, trusted=False),
        replace(usable, offset_ms=None),
        *load_utterances(export),
        usable,
    ]
    with pytest.warns(RecordingWarning, match="Left out of training"):
        assert set(PairSampler().transform(make_features(X)).utterance_index) == {5}


def test_shuffle_skips_windows_with_digital_zero(anonymised):
    pairs = PairSampler().transform(make_features([anonymised]))
    starts_s = pairs.table[:, AUDIO_STEP_COLUMN] / AUDIO_STEP_RATE
    assert len(starts_s) > 4
    assert not ((starts_s > 0.82) & (starts_s < 1.97)).any()


def test_shifts_mask_frames_with_digital_zero(anonymised):
    pairs = make_quick_pipeline()[:-1].fit_transform([anonymised])
    masked_count = 0
    for row in range(len(pairs)):
        inputs, labels = pairs[row]
        labelled_steps = 2 * labels[labels != IGNORED]
        assert inputs["audio"][labelled_steps].sum(dim=1).all()
        masked_count += int((labels == IGNORED).sum())
    assert masked_count > 10
