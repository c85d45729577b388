"""Classify tongue gestures in frames, after Xu et al. (2017), and in attempts at a phone."""

from ._attempts import Attempt, check_targets, find_attempts
from ._baselines import (
    AugmentedClassifier,
    DCTFeatures,
    EigenTongues,
    GaborFeatures,
    augment_frames,
    compare_methods,
    make_baseline,
    paper_methods,
)
from ._classifier import UNSURE, GestureClassifier
from ._inference import load_classifier
from ._labelling import predict_intervals, write_gesture_textgrid
from ._phone_labels import align_phones, align_prompt, get_audio_duration, write_phone_textgrid
from ._spelling import split_words

__all__ = [
    "UNSURE",
    "Attempt",
    "AugmentedClassifier",
    "DCTFeatures",
    "EigenTongues",
    "GaborFeatures",
    "GestureClassifier",
    "align_phones",
    "align_prompt",
    "augment_frames",
    "check_targets",
    "compare_methods",
    "find_attempts",
    "get_audio_duration",
    "load_classifier",
    "make_baseline",
    "paper_methods",
    "predict_intervals",
    "split_words",
    "write_gesture_textgrid",
    "write_phone_textgrid",
]
