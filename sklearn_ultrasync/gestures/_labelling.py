"""Segment a whole utterance into intervals labelled by gesture."""

import os
import warnings
from itertools import groupby
from typing import Any

import numpy as np
from scipy import ndimage

from ..alignment import TimeMap
from ..datasets import CONTEXT_MS, FRAME_SHAPE, PHONE_GESTURES, ResizedFrames, match_labels
from ..io import Interval, write_textgrid
from ..utterance import Utterance
from ._base import Classifier
from ._inference import get_bundled_model, get_stored_time_map, predict_frame_probabilities
from ._phone_labels import get_audio_duration
from ._voice_activity import SAMPLE_RATE_HZ, STEPS_PER_S, detect_speech_steps

_STEP_S = 0.02
_SMOOTHING_S = 0.015
#: Screening keeps a label only where the bundled model gives its gesture this probability.
_MIN_SCREENING_PROBABILITY = 0.3
_OTHER_CLASS = "other"
_NO_CLASS_INDEX = -1


def predict_intervals(
    classifier: Classifier,
    utterance: Utterance,
    *,
    min_probability: float = 0.6,
    shape: tuple[int, int] = FRAME_SHAPE,
    context_ms: tuple[float, ...] | None = CONTEXT_MS,
    time_map: TimeMap | None = None,
    screen: bool = True,
) -> list[Interval]:
    """Classify a synchronised utterance every 20 ms, and merge adjacent equal labels.

    Pauses get no label. Nor do phones that the classifier has no class for: see `screen`.

    Parameters
    ----------
    classifier : classifier
        Fitted, with ``predict_proba``.
    utterance : Utterance
        The recording.
    min_probability : float, default=0.6
        Frames with a lower probability, after smoothing over 15 ms, get no label.
    shape, context_ms
        As given to :func:`~sklearn_ultrasync.datasets.load_gestures` for training.
    time_map : alignment.TimeMap, optional
        Maps frames to audio time. By default the stored offset.
    screen : bool, default=True
        A classifier without a class ``"other"`` assigns one of its classes to every phone. So keep
        its label only where the bundled model also detects that class's gesture, which is known
        from the class's name (a gesture or a phone) or from a ``GestureClassifier``'s training.

    Returns
    -------
    list of Interval
        In seconds of audio time.

    See Also
    --------
    write_gesture_textgrid, find_attempts
    """
    time_map = time_map or get_stored_time_map(utterance)
    recording = ResizedFrames.read(utterance, shape)
    speech_mask = detect_speech_steps(utterance.read_audio(SAMPLE_RATE_HZ))
    is_speech = speech_mask[:: round(_STEP_S * STEPS_PER_S)]
    edges_s = np.arange(len(is_speech) + 1) * _STEP_S
    edges_s = edges_s.clip(max=get_audio_duration(utterance)).round(5)
    centres_s = edges_s[:-1] + _STEP_S / 2
    nearest_frames = np.rint(time_map.ultrasound_times(centres_s) * recording.fps)
    is_valid = is_speech & (nearest_frames >= 0) & (nearest_frames < len(recording.frames))
    indices = nearest_frames[is_valid].astype(int)

    probabilities = predict_frame_probabilities(classifier, recording, indices, context_ms)
    probabilities = _smooth_valid_steps(probabilities, is_valid)
    class_indices = probabilities.argmax(axis=1)
    is_labelled = is_valid & (probabilities.max(axis=1) >= min_probability)

    class_names = [str(name) for name in classifier.classes_]
    if screen and _OTHER_CLASS not in class_names:
        gesture_mask = _make_gesture_mask(class_names, getattr(classifier, "gestures_", {}))
        if shape != FRAME_SHAPE:
            recording = ResizedFrames.read(utterance, FRAME_SHAPE)
        bundled = get_bundled_model("gestures")
        gesture_probabilities = predict_frame_probabilities(bundled, recording, indices, CONTEXT_MS)
        support = _smooth_valid_steps(gesture_probabilities @ gesture_mask.T, is_valid)
        predicted_support = support[np.arange(len(class_indices)), class_indices]
        is_labelled &= predicted_support >= _MIN_SCREENING_PROBABILITY

    class_indices[~is_labelled] = _NO_CLASS_INDEX
    return _merge_steps(class_indices, edges_s, class_names)


def write_gesture_textgrid(
    classifier: Classifier, utterance: Utterance, path: str | os.PathLike[str], **options: Any
) -> None:
    """Write the result of :func:`predict_intervals` as a TextGrid as long as the audio.

    Parameters
    ----------
    classifier : classifier
        Fitted, with ``predict_proba``.
    utterance : Utterance
        The recording.
    path : path-like
        The output file. An existing file is never replaced.
    **options
        Passed to :func:`predict_intervals`.
    """
    intervals = predict_intervals(classifier, utterance, **options)
    write_textgrid(path, intervals, get_audio_duration(utterance))


def _smooth_valid_steps(values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Expand (valid steps, columns) to all steps, and smooth by normalised convolution."""
    expanded = np.zeros((len(is_valid), values.shape[1]))
    expanded[is_valid] = values
    sigma_steps = _SMOOTHING_S / _STEP_S
    weighted_sums = ndimage.gaussian_filter1d(expanded, sigma_steps, axis=0)
    weights = ndimage.gaussian_filter1d(is_valid.astype(float), sigma_steps)
    return weighted_sums / np.where(is_valid, weights, 1)[:, None]


def _make_gesture_mask(class_names: list[str], learned_gestures: dict[str, str]) -> np.ndarray:
    """Return a mask (classes, bundled gestures). A class of unknown gesture matches them all."""
    bundled_gestures = get_bundled_model("gestures").classes_
    mask = np.ones((len(class_names), len(bundled_gestures)), bool)
    unknown_classes = []
    for index, class_name in enumerate(class_names):
        gesture = _get_named_gesture(class_name) or learned_gestures.get(class_name)
        if gesture:
            mask[index] = bundled_gestures == gesture
        else:
            unknown_classes.append(class_name)
    if unknown_classes:
        message = (
            f"The gestures of the classes {unknown_classes} are unknown, so they may be found in "
            "other phones. Name them for a gesture or a phone, or train with "
            f"load_gestures(other={_OTHER_CLASS!r})."
        )
        warnings.warn(message, UserWarning, stacklevel=3)
    return mask


def _get_named_gesture(class_name: str) -> str | None:
    """Return the gesture of a class that is named for a gesture or a phone, and else None."""
    if class_name in PHONE_GESTURES.values():
        return class_name
    (phone_by_label,) = match_labels([{class_name}], PHONE_GESTURES, "arpabet")
    phone = phone_by_label.get(class_name)
    return PHONE_GESTURES[phone] if phone else None


def _merge_steps(
    class_indices: np.ndarray, edges_s: np.ndarray, class_names: list[str]
) -> list[Interval]:
    """Return one interval for each run of steps with the same class."""
    intervals = []
    start = 0
    for class_index, run in groupby(class_indices):
        stop = start + len(list(run))
        if class_index != _NO_CLASS_INDEX and edges_s[start] < edges_s[stop]:
            label = class_names[class_index]
            intervals.append(Interval(float(edges_s[start]), float(edges_s[stop]), label))
        start = stop
    return intervals
