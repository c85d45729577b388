import numpy as np
import pytest
from praatio import textgrid

from sklearn_ultrasync import Utterance
from sklearn_ultrasync.datasets import load_gestures, load_utterances
from sklearn_ultrasync.gestures import GestureClassifier, predict_intervals, write_gesture_textgrid
from sklearn_ultrasync.io import read_labels
from tests.gestures.helpers import copy_labelled_recordings
from tests.helpers import get_spoken_phones


@pytest.fixture(scope="module")
def two_class_data(simulated):
    classes = {"k": "k", "t": "t"}
    return load_gestures(simulated[4:8], classes, labels=get_spoken_phones, edge=0.5)[:2]


@pytest.fixture(scope="module", params=["gestures", None])
def two_class_classifier(request, two_class_data):
    classifier = GestureClassifier(start=request.param, n_estimators=1, random_state=0)
    return classifier.fit(*two_class_data)


def measure_velar_durations(classifier, utterances, screen):
    """Return the seconds of predicted /k/ intervals that overlap a true /k/, and of the others."""
    true_positive_s = 0.0
    false_positive_s = 0.0
    for utterance in utterances:
        velars = [phone for phone in get_spoken_phones(utterance) if phone.label == "k"]
        for start, end, label in predict_intervals(classifier, utterance, screen=screen):
            if label != "k":
                continue
            if any(velar.start < end and start < velar.end for velar in velars):
                true_positive_s += end - start
            else:
                false_positive_s += end - start
    return true_positive_s, false_positive_s


def test_screening_suppresses_false_positives(two_class_classifier, simulated):
    true_s, false_s = measure_velar_durations(two_class_classifier, simulated[:3], screen=True)
    assert true_s > 0
    assert false_s < 0.2


def test_other_phones_are_false_positives_without_screening(two_class_classifier, simulated):
    true_s, false_s = measure_velar_durations(two_class_classifier, simulated[:3], screen=False)
    assert true_s > 0
    assert false_s > 0.6


def test_silence_gets_no_label(two_class_classifier, simulated):
    frames = simulated[0].read_frames()
    silent = Utterance.from_arrays(frames, 120, np.zeros(9999), 8000, offset_ms=0)
    assert predict_intervals(two_class_classifier, silent, min_probability=0, screen=False) == []


def test_textgrid_matches_the_training_labels(corpus, simulated, tmp_path):
    utterances = load_utterances(copy_labelled_recordings(corpus, simulated, tmp_path / "01M"))
    frames, y, _ = load_gestures(utterances)
    classifier = GestureClassifier(n_estimators=1, random_state=0).fit(frames, y)
    output_path = tmp_path / "a.TextGrid"
    write_gesture_textgrid(classifier, utterances[0], output_path, min_probability=0)
    tier = textgrid.openTextgrid(str(output_path), False).getTier("gestures")
    is_correct = [
        predicted.label == label
        for start, end, label in read_labels(utterances[0].path.with_suffix(".TextGrid"))
        for predicted in tier.entries
        if predicted.start <= (start + end) / 2 < predicted.end
    ]
    assert len(is_correct) > 10
    assert np.mean(is_correct) > 0.7
