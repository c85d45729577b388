"""Evaluation of a model on recordings whose offsets are known."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from .alignment import Estimate, TimeMap, check_stored_offset
from .audit import audit
from .datasets import shift_utterances
from .exceptions import RecordingError, RecordingWarning
from .metrics import breakdown, times_are_right
from .model_selection import paper_split, paper_subset
from .predictor import OffsetPredictor, bin_offsets
from .preprocessing import PairSampler
from .utterance import Utterance
from .validation import check_utterances, get_true_offsets

__all__ = ["evaluate", "paper_tables", "run_paper_experiment"]


class _VerdictOutcome(NamedTuple):
    """The verdict on one stored offset, and whether following it gives incorrect frame times."""

    action: str
    is_harmful: bool


def evaluate(
    model: OffsetPredictor,
    X: Sequence[Utterance],
    *,
    n_folds: int | None = None,
    n_shifts: int = 3,
    random_state: int | np.random.RandomState | None = 0,
) -> pd.DataFrame:
    """Estimate randomly shifted copies of correctly synchronised recordings.

    Parameters
    ----------
    model : OffsetPredictor
        Without `n_folds` it must be fitted, and on other speakers than those in `X`.
    X : list of Utterance
        Utterances that are unreadable, or have no speech or no trusted offset, are skipped.
    n_folds : int, optional
        Cross-validate a clone of `model` in this many folds, grouped by speaker.
    n_shifts : int, default=3
        The number of shifted copies of each utterance.
    random_state : int or RandomState, default=0
        The seed of the shifts.

    Returns
    -------
    pandas.DataFrame
        The columns of ``estimate`` for each copy, where ``stored_ms`` is the true offset, with its
        ``group`` and ``type``. Pass them to :func:`~sklearn_ultrasync.metrics.breakdown`.
        Each copy gets two verdicts: one with the true offset stored, and one with 0. ``settled``
        is the fraction of them that are ``keep`` or ``correct``, and ``harmed`` is the number of
        those that result in incorrect frame times.
    """
    utterances = _select_usable_utterances(check_utterances(X))
    tables = []
    for fitted_model, test_utterances in _fit_folds(model, utterances, n_folds):
        trials = shift_utterances(test_utterances * n_shifts, random_state=random_state)
        estimates = fitted_model.pool(trials, list(fitted_model.iter_estimates(trials)))
        tables.append(_make_trial_table(trials, estimates))
    return pd.concat(tables, ignore_index=True)


def _select_usable_utterances(X: list[Utterance]) -> list[Utterance]:
    non_speech_types = PairSampler().exclude_types
    usable_utterances = []
    for utterance, offset_ms in zip(X, get_true_offsets(X), strict=True):
        if np.isnan(offset_ms) or utterance.type in non_speech_types:
            continue
        try:
            utterance.audio.read()
        except RecordingError:
            continue
        usable_utterances.append(utterance)
    if not usable_utterances:
        raise ValueError("No recording is readable and has speech and a trusted offset.")
    skipped_count = len(X) - len(usable_utterances)
    if skipped_count:
        message = f"{skipped_count} recordings without usable speech or offset are left out."
        warnings.warn(message, RecordingWarning, stacklevel=3)
    return usable_utterances


def _fit_folds(
    model: OffsetPredictor, X: list[Utterance], n_folds: int | None
) -> Iterator[tuple[OffsetPredictor, list[Utterance]]]:
    """Yield the fitted model and the test utterances of each fold."""
    if n_folds is None:
        yield model, X
        return
    groups = [utterance.group for utterance in X]
    speaker_count = len(set(groups))
    if not 2 <= n_folds <= speaker_count:
        raise ValueError(
            f"{n_folds} folds by speaker cannot be made of {speaker_count} speakers. Use "
            "fewer folds, say which folders are speakers, or evaluate a fitted model."
        )
    for train_indices, test_indices in GroupKFold(n_folds).split(X, groups=groups):
        fitted_model = clone(model).fit([X[index] for index in train_indices])
        yield fitted_model, [X[index] for index in test_indices]


def _make_trial_table(trials: list[Utterance], estimates: list[Estimate]) -> pd.DataFrame:
    """Return the rows of :func:`evaluate`. The report's columns ignore the stored offsets."""
    true_offsets_ms = get_true_offsets(trials)
    actions = []
    settled_fractions = []
    harm_counts = []
    for estimate, true_ms in zip(estimates, true_offsets_ms, strict=True):
        true_outcome = _evaluate_verdict(estimate, stored_ms=true_ms, true_ms=true_ms)
        zero_outcome = _evaluate_verdict(estimate, stored_ms=0.0, true_ms=true_ms)
        outcomes = [true_outcome, zero_outcome]
        actions.append(true_outcome.action)
        settled_fractions.append(np.mean([outcome.action != "check" for outcome in outcomes]))
        harm_counts.append(sum(outcome.is_harmful for outcome in outcomes))
    table = audit([replace(trial, offset_ms=None) for trial in trials], estimates)
    return table.assign(
        stored_ms=true_offsets_ms,
        change_ms=table["offset_ms"] - true_offsets_ms,
        action=actions,
        settled=settled_fractions,
        harmed=harm_counts,
        group=[trial.group for trial in trials],
        type=[trial.type for trial in trials],
    )


def _evaluate_verdict(estimate: Estimate, *, stored_ms: float, true_ms: float) -> _VerdictOutcome:
    action, checked_estimate = check_stored_offset(stored_ms, estimate)
    if action == "check":
        return _VerdictOutcome(action, is_harmful=False)
    time_map = checked_estimate.time_map if action == "correct" else TimeMap(stored_ms)
    ultrasound_duration_s = checked_estimate.seconds[0]
    frame_times_s = np.linspace(0, ultrasound_duration_s)
    true_times_ms = true_ms + 1000 * frame_times_s
    mapped_times_ms = 1000 * time_map.audio_times(frame_times_s)
    return _VerdictOutcome(action, is_harmful=not times_are_right(true_times_ms, mapped_times_ms))


def run_paper_experiment(model: OffsetPredictor, X: Sequence[Utterance]) -> pd.DataFrame:
    """Fit a clone of `model` on the paper's split of UltraSuite and predict its test set.

    Parameters
    ----------
    model : OffsetPredictor
        The predictor to clone.
    X : list of Utterance
        The recordings of the datasets UXTD, UXSSD and UPX.

    Returns
    -------
    pandas.DataFrame
        ``dataset``, ``speaker``, ``session``, ``type``, ``true_ms`` and ``predicted_ms`` of each
        test utterance, for :func:`paper_tables`.
    """
    split = paper_split(X)
    if any(len(indices) == 0 for indices in split):
        raise ValueError(
            "The paper's training, validation and test speakers were not all found. Give the "
            "folder that holds core-uxtd, core-uxssd and core-upx."
        )
    X_train = [X[index] for index in split.train]
    X_validation = [X[index] for index in split.validation]
    X_test = [X[index] for index in split.test]

    validation_indices = len(X_train) + np.arange(len(X_validation))
    fitted_model = clone(model).fit(X_train + X_validation, embedder__validation=validation_indices)
    # The candidate offsets come from the training set alone.
    fitted_model.training_bins_ms_ = bin_offsets(get_true_offsets(X_train))
    return pd.DataFrame(
        {
            "dataset": [utterance.dataset for utterance in X_test],
            "speaker": [utterance.speaker for utterance in X_test],
            "session": [utterance.session for utterance in X_test],
            "type": [utterance.type for utterance in X_test],
            "true_ms": get_true_offsets(X_test),
            "predicted_ms": fitted_model.predict(X_test),
        }
    )


def paper_tables(predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return Tables 2-4 of Eshky et al. (2019).

    Parameters
    ----------
    predictions : pandas.DataFrame
        The result of :func:`run_paper_experiment`.

    Returns
    -------
    dict of str to pandas.DataFrame
        The :func:`~sklearn_ultrasync.metrics.breakdown` of each table, by its title.
    """
    subsets = []
    for row in predictions.itertuples():
        _, subset = paper_subset(row.dataset, row.speaker, row.session)
        subsets.append(subset)
    groups_by_title = {
        "Table 2: by dataset and type": predictions[["dataset", "type"]],
        "Table 3: by type": predictions["type"],
        "Table 4: by test set": subsets,
    }
    return {
        title: breakdown(predictions["true_ms"], predictions["predicted_ms"], by=groups)
        for title, groups in groups_by_title.items()
    }
