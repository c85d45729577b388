"""Fit a Calibration to recordings whose offsets are known."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ._confidence import (
    DEFAULT_CALIBRATIONS,
    MISMATCH_PRIOR,
    Calibration,
    compute_log_overlap_prior,
    compute_offset_prior,
    compute_overlap_normaliser,
    is_in_range,
    saturate_log_bayes_factor,
)
from ._scoring import SearchSettings, score_stream_pair
from ._similarity import Embeddings, StreamPair

_MAX_EXCERPT_COUNT = 600
_MAX_EXCERPTS_PER_RECORDING = 20
_MIN_EXCERPT_S = 0.7
_MAX_EXCERPT_S = 8.0
_MAX_AUDIO_MARGIN_S = 1.5
#: Labels have errors of their own, so a lag this close to a label counts as correct.
_LABEL_TOLERANCE_MS = 80.0
_MISLABEL_PROBABILITY = 1e-4
#: Excerpts of one recording overlap, so this many count as one independent observation.
_EXCERPTS_PER_OBSERVATION = 4
#: The default `match` and `noise` have the weight of this many excerpts.
_PRIOR_EXCERPT_COUNT = 10
#: The standard deviation of the normal prior on the log of `caution`.
_LOG_CAUTION_PRIOR_STD = 0.25
_CAUTION_BOUNDS = (0.9, 6.0)


class _ExcerptScores(NamedTuple):
    """The statistics of all excerpts on one grid of lags."""

    similarity: np.ndarray  # (n_excerpts, n_lags)
    weight: np.ndarray  # (n_excerpts, n_lags)
    noise: np.ndarray  # (n_excerpts, 1)
    log_prior: np.ndarray  # (n_excerpts, n_lags)
    is_true_lag: np.ndarray  # (n_excerpts, n_lags)
    is_mismatched: np.ndarray  # (n_excerpts, 1)


def fit_calibration(examples: Iterable[tuple[Embeddings, float]], rule: str) -> Calibration | None:
    """Fit the parameters of the likelihood.

    Whole recordings are nearly always estimated correctly and do not constrain the fit. It
    therefore uses excerpts of many lengths, a third of them with another recording's audio.

    Parameters
    ----------
    examples : iterable of (Embeddings, float)
        Recordings of speakers that the embedder was not trained on, with true offsets in ms.
    rule : {"covariance", "distance", "canonical"}
        See :func:`score_lags`.

    Returns
    -------
    Calibration or None
        None if no recording is long enough.
    """
    default = DEFAULT_CALIBRATIONS[rule]
    excerpts = list(_sample_excerpts(list(examples), np.random.default_rng(0)))
    if not excerpts:
        return None
    scores = _score_excerpts(excerpts, SearchSettings(calibration=default, detect_drift=False))

    correlations = scores.similarity / np.maximum(scores.weight, 1e-9)
    true_correlations = np.where(scores.is_true_lag, correlations, 0).max(axis=1)
    match = _shrink_median(true_correlations[scores.is_true_lag.any(axis=1)], default.match)
    noise = _shrink_median(scores.noise[:, 0], default.noise)

    def compute_negative_log_posterior(caution: float) -> float:
        log_loss = _compute_log_loss(Calibration(match, noise, caution), scores)
        penalty = 0.5 * (np.log(caution / default.caution) / _LOG_CAUTION_PRIOR_STD) ** 2
        return float(log_loss / _EXCERPTS_PER_OBSERVATION + penalty)

    optimum = optimize.minimize_scalar(
        compute_negative_log_posterior, bounds=_CAUTION_BOUNDS, options={"xatol": 0.02}
    )
    return Calibration(match, noise, round(float(optimum.x), 2), rule)


def _shrink_median(values: np.ndarray, prior_value: float) -> float:
    """Return the median of `values`, shrunk towards `prior_value` if there are few."""
    data_weight = len(values) / (len(values) + _PRIOR_EXCERPT_COUNT)
    median = np.median(values) if len(values) else 0
    return round(float(data_weight * median + (1 - data_weight) * prior_value), 4)


def _compute_log_loss(calibration: Calibration, scores: _ExcerptScores) -> float:
    """Return the summed negative log posterior of each excerpt's true hypothesis."""
    log_bayes_factors = calibration.compute_log_bayes_factor(
        scores.similarity, scores.weight, scores.noise
    )
    lag_log_joint = saturate_log_bayes_factor(log_bayes_factors) + scores.log_prior
    mismatch_log_joint = np.full(scores.is_mismatched.shape, np.log(MISMATCH_PRIOR))
    posterior = special.softmax(np.hstack([lag_log_joint, mismatch_log_joint]), axis=1)
    is_true = np.hstack([scores.is_true_lag, scores.is_mismatched])
    return -np.log((posterior * is_true).sum(axis=1) + _MISLABEL_PROBABILITY).sum()


def _score_excerpts(
    excerpts: list[tuple[Embeddings, float]], search: SearchSettings
) -> _ExcerptScores:
    all_scores = [score_stream_pair(StreamPair(embeddings), search) for embeddings, _ in excerpts]
    lags_ms = all_scores[0].lags_ms  # The grid depends on a recording's frame rate.
    resampled = []
    for scores in all_scores:
        statistics = scores.statistics
        curves = (statistics.similarity, statistics.weight, statistics.overlap_s)
        resampled.append([np.interp(lags_ms, scores.lags_ms, curve) for curve in curves])
    similarity, weight, overlap_s = np.transpose(resampled, (1, 0, 2))

    range_mask = is_in_range(lags_ms, search.range_ms)
    log_prior = np.log((1 - MISMATCH_PRIOR) * compute_offset_prior(lags_ms, search.range_ms))
    log_prior = log_prior + np.array([compute_log_overlap_prior(row) for row in overlap_s])
    log_prior -= np.log([[compute_overlap_normaliser(row, range_mask)] for row in overlap_s])
    true_offsets_ms = np.array([[offset_ms] for _, offset_ms in excerpts])
    return _ExcerptScores(
        similarity=similarity,
        weight=weight,
        noise=np.array([[scores.statistics.noise] for scores in all_scores]),
        log_prior=log_prior,
        is_true_lag=np.abs(lags_ms - true_offsets_ms) < _LABEL_TOLERANCE_MS,
        is_mismatched=np.isnan(true_offsets_ms),
    )


def _sample_excerpts(
    examples: list[tuple[Embeddings, float]], rng: np.random.Generator
) -> Iterator[tuple[Embeddings, float]]:
    """Yield excerpts with their offsets, which are NaN for mismatched audio."""
    for index, (embeddings, offset_ms) in enumerate(examples):
        embeddings = replace(embeddings, ultrasound=embeddings.ultrasound[:1])
        audio_duration_s = len(embeddings.audio) / embeddings.audio_rate
        start_s = max(0.0, -offset_ms / 1000)
        end_s = min(embeddings.seconds, audio_duration_s - offset_ms / 1000)
        if end_s - start_s <= _MIN_EXCERPT_S:
            continue
        excerpt_count = min(_MAX_EXCERPTS_PER_RECORDING, _MAX_EXCERPT_COUNT // len(examples))
        for excerpt_index in range(excerpt_count):
            excerpt, excerpt_offset_ms = _sample_excerpt(embeddings, offset_ms, start_s, end_s, rng)
            if excerpt_index % 3 == 2 and len(examples) > 1:
                other, _ = examples[(index + rng.integers(1, len(examples))) % len(examples)]
                first_step = int(rng.integers(max(1, len(other.audio) - len(excerpt.audio))))
                other = other.cut(slice(None), slice(first_step, first_step + len(excerpt.audio)))
                yield replace(excerpt, audio=other.audio, audible=other.audible), np.nan
            else:
                yield excerpt, excerpt_offset_ms


def _sample_excerpt(
    embeddings: Embeddings, offset_ms: float, start_s: float, end_s: float, rng: np.random.Generator
) -> tuple[Embeddings, float]:
    """Return a random excerpt between two ultrasound times, and its offset in ms."""
    duration_s = np.exp(rng.uniform(np.log(_MIN_EXCERPT_S), np.log(_MAX_EXCERPT_S)))
    duration_s = min(duration_s, end_s - start_s)
    first_frame = int((start_s + rng.random() * (end_s - start_s - duration_s)) * embeddings.rate)
    frames = slice(first_frame, first_frame + int(duration_s * embeddings.rate))

    audio_start_s = offset_ms / 1000 + first_frame / embeddings.rate
    margins_s = rng.uniform(-0.2 * duration_s, _MAX_AUDIO_MARGIN_S, 2)
    before_s, after_s = margins_s.clip(-_MAX_AUDIO_MARGIN_S)
    first_step = max(0, int((audio_start_s - before_s) * embeddings.audio_rate))
    end_step = int((audio_start_s + duration_s + after_s) * embeddings.audio_rate)
    excerpt = embeddings.cut(frames, slice(first_step, end_step))
    return excerpt, 1000 * (audio_start_s - first_step / embeddings.audio_rate)
