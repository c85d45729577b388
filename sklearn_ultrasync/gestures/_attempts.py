"""Locate the attempts at target phones in the audio, and classify their ultrasound frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..alignment import TimeMap
from ..datasets import CONTEXT_MS, FRAME_SHAPE, PHONE_GESTURES, ResizedFrames, match_labels
from ..exceptions import RecordingError
from ..io import Interval
from ..utterance import Utterance
from ._base import Classifier
from ._classifier import UNSURE
from ._inference import get_stored_time_map, predict_frame_probabilities
from ._phone_labels import align_phones

#: The most common substitute for each gesture, as in velar fronting and in backing.
_COMMON_SUBSTITUTES = {
    "velar": "alveolar",
    "alveolar": "velar",
    "postalveolar": "alveolar",
    "rhotic": "back vowel",
    "lateral": "back vowel",
    "front vowel": "back vowel",
    "back vowel": "front vowel",
}
#: The prior of any other gesture, relative to the target gesture and its common substitute.
_OTHER_GESTURE_PRIOR = 0.05
#: The classified part of a phone, as fractions of its duration. It excludes a stop's release.
_CORE_FRACTIONS = (0.2, 0.7)
_DEFAULT_MIN_PROBABILITY = 0.75


class Attempt(NamedTuple):
    """One attempt at a target phone.

    Attributes
    ----------
    target : str
        The ARPAbet phone in the prompt.
    start_s, end_s : float
        In seconds of audio time.
    gesture : str
        The classified gesture, or ``"unsure"``.
    probability : float
        The posterior probability of the most probable gesture.
    frame : int
        The index of the middle one of the classified frames.
    word : str
        The word that contains the phone. :func:`~sklearn_ultrasync.report.assess_gestures` sets
        it if it is known.
    """

    target: str
    start_s: float
    end_s: float
    gesture: str
    probability: float
    frame: int
    word: str = ""


def check_targets(targets: Sequence[str]) -> list[str]:
    """Validate target phones.

    Parameters
    ----------
    targets : str or sequence of str
        ARPAbet phones.

    Returns
    -------
    list of str
        The distinct targets, in order.

    Raises
    ------
    ValueError
        If there is no target, or one is not an ARPAbet phone.
    """
    phones = [targets] if isinstance(targets, str) else list(dict.fromkeys(targets))
    if not phones or not set(phones) <= set(PHONE_GESTURES):
        raise ValueError(
            f"Targets are ARPAbet phones in capitals; got {' '.join(map(str, phones))!r}. "
            f"Choose from {' '.join(sorted(PHONE_GESTURES))}."
        )
    return phones


def find_attempts(
    classifier: Classifier,
    utterance: Utterance,
    targets: Sequence[str] = ("K", "T"),
    *,
    phones: Sequence[Interval] | None = None,
    time_map: TimeMap | None = None,
    min_probability: float = _DEFAULT_MIN_PROBABILITY,
) -> list[Attempt]:
    """Find each attempt at the target phones, and classify its tongue gesture.

    The audio gives the time of an attempt, and the frames give its gesture. The target gesture and
    its common substitute have equal priors, so equal frames get the same result for a /k/ as for a
    /t/. Any other gesture has a lower prior.

    Parameters
    ----------
    classifier : classifier
        Such as ``load_model("gestures")``, or one fitted on frames from ``load_gestures``.
    utterance : Utterance
        The recording.
    targets : sequence of str, default=("K", "T")
        ARPAbet phones.
    phones : list of Interval, optional
        Phone labels in ARPAbet, IPA or UltraSuite's SAMPA. By default they are model-labelled
        from the prompt, as by :func:`align_phones`.
    time_map : alignment.TimeMap, optional
        Maps frames to audio time. By default the stored offset.
    min_probability : float, default=0.75
        Below this posterior probability the gesture is ``"unsure"``.

    Returns
    -------
    list of Attempt
        Sorted by time. Attempts without ultrasound frames are omitted.

    See Also
    --------
    sklearn_ultrasync.report.assess_gestures : Synchronises first, and takes many recordings.
    """
    targets = check_targets(targets)
    time_map = time_map or get_stored_time_map(utterance)
    if phones is None:
        phones = align_phones(utterance, time_map=time_map, quick=True)
    intervals = _select_target_phones(phones, targets, utterance.path or utterance.name)
    recording = ResizedFrames.read(utterance, FRAME_SHAPE)
    return _classify_attempts(classifier, recording, intervals, time_map, min_probability)


def _select_target_phones(
    phones: Sequence[Interval], targets: list[str], recording_name: object
) -> list[Interval]:
    """Return the phones that are targets, labelled in ARPAbet and sorted by time."""
    labels = {phone.label for phone in phones}
    try:
        (target_by_label,) = match_labels([labels], {t: t for t in targets}, "arpabet")
    except ValueError as error:
        raise RecordingError(f"{recording_name}: {error}") from error
    return sorted(
        phone._replace(label=target_by_label[phone.label])
        for phone in phones
        if phone.label in target_by_label
    )


def _classify_attempts(
    classifier: Classifier,
    recording: ResizedFrames,
    intervals: list[Interval],
    time_map: TimeMap,
    min_probability: float,
) -> list[Attempt]:
    """Combine the mean likelihood of each interval's frames with the prior for its target."""
    interval_indices = [_get_core_indices(interval, recording, time_map) for interval in intervals]
    all_indices = np.concatenate([np.empty(0, int), *interval_indices])
    probabilities = predict_frame_probabilities(classifier, recording, all_indices, CONTEXT_MS)
    # Divide out the classifier's own prior. Without that attribute it is assumed to be uniform.
    likelihoods = probabilities / getattr(classifier, "class_prior_", 1.0)

    attempts = []
    first_row = 0
    for interval, indices in zip(intervals, interval_indices, strict=True):
        if not len(indices):
            continue
        mean_likelihood = likelihoods[first_row : first_row + len(indices)].mean(axis=0)
        first_row += len(indices)
        posterior = _compute_prior(interval.label, classifier.classes_) * mean_likelihood
        probability = round(float(posterior.max() / posterior.sum()), 3)
        best_class = str(classifier.classes_[posterior.argmax()])
        attempts.append(
            Attempt(
                target=interval.label,
                start_s=interval.start,
                end_s=interval.end,
                gesture=best_class if probability >= min_probability else UNSURE,
                probability=probability,
                frame=int(indices[len(indices) // 2]),
            )
        )
    return attempts


def _get_core_indices(phone: Interval, recording: ResizedFrames, time_map: TimeMap) -> np.ndarray:
    """Return the frame indices in `_CORE_FRACTIONS` of a phone, or none if it has no frames."""
    audio_times_s = phone.start + (phone.end - phone.start) * np.array(_CORE_FRACTIONS)
    first, last = time_map.ultrasound_times(audio_times_s) * recording.fps
    if np.isnan(first) or np.isnan(last):
        return np.empty(0, int)
    return recording.get_indices_between(first, last)


def _compute_prior(target: str, classes: np.ndarray) -> np.ndarray:
    """Return the unnormalised prior (classes,). It is uniform if either gesture is not a class."""
    gesture = PHONE_GESTURES[target]
    substitute = _COMMON_SUBSTITUTES.get(gesture, gesture)
    is_expected = np.isin(classes.astype(str), [gesture, substitute])
    if is_expected.sum() != 2:
        return np.ones(len(classes))
    return np.where(is_expected, 1.0, _OTHER_GESTURE_PRIOR)
