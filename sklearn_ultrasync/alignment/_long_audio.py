"""Find the candidate positions of a silent clip in hours of audio.

An FFT cross-correlation proposes a few positions, and the full search scores each of them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from ._confidence import PEAK_WIDTH_MS
from ._estimates import Candidate
from ._hmm import MAX_DRIFT
from ._scoring import SearchSettings, get_best_scores, score_stream_pair, select_estimate
from ._similarity import Embeddings, StreamPair, detrend_sequence

#: A clip is correlated in windows this long, which drift hardly blurs.
_WINDOW_S = 8.0
_MAX_WINDOW_COUNT = 4
_MIN_WINDOWS_PER_FFT = 8
_FFT_BATCH_SIZE = 64
#: The syllable rate identifies a position. Higher frequencies are left to the full search.
_MAX_FREQUENCY_HZ = 8.0

_MAX_CANDIDATE_COUNT = 6
#: The full search covers this distance around a peak, plus the largest drift.
_SEARCH_RADIUS_S = 0.75
#: The audio excerpt extends this far past the search range on both sides.
_AUDIO_MARGIN_S = 2.0
#: It also extends by this fraction of the clip's duration at the end, in case frames were lost.
_TAIL_FRACTION = 0.25
#: Another stream pair is scored at a position if its peak reaches this fraction of the highest.
_MIN_RELATIVE_PEAK_HEIGHT = 0.8
#: Hours of speech contain many partial matches that a few breaks can join. Each break therefore
#: has this additional cost in log odds, and drift has half of it.
_EXTRA_BREAK_COST = 4.0
#: If a clip exceeds this log Bayes factor anywhere, its own audio is unlikely to give less than
#: this fraction of it, and such candidates have this cost in log odds.
_STRONG_LOG_BAYES_FACTOR = 20.0
_WEAK_CANDIDATE_FRACTION = 1 / 3
_WEAK_CANDIDATE_COST = 5.0


class _Peak(NamedTuple):
    height: float
    offset_s: float
    pair_index: int


class LongAudioIndex:
    """The low-pass spectra of one long channel, for cross-correlation by overlap-save.

    The direct correlation in ``_similarity`` takes time proportional to frames times lags, which
    is too slow when every audio step is a lag.

    Parameters
    ----------
    vectors : ndarray of shape (n_steps, n_features)
        The audio embeddings.
    audible : ndarray of shape (n_steps,)
        False where the audio is digital zero or a beep.
    rate : float
        Audio embeddings per second.
    """

    def __init__(self, vectors: np.ndarray, audible: np.ndarray, rate: float) -> None:
        self.rate = rate
        self._window_size = round(_WINDOW_S * rate)
        self._fft_size = 1 << (_MIN_WINDOWS_PER_FFT * self._window_size).bit_length()
        self._bin_count = round(_MAX_FREQUENCY_HZ * self._fft_size / rate)
        self._hop_size = self._fft_size - self._window_size
        # A clip may start before the audio, so the lags start one window early.
        end_padding = self._window_size + -(len(vectors) + self._window_size) % self._hop_size
        detrended = detrend_sequence(vectors, rate, audible)
        padded = np.pad(detrended, ((self._window_size, end_padding), (0, 0)))
        blocks = sliding_window_view(padded, self._fft_size, axis=0)[:: self._hop_size]
        self._spectra = [
            self._compute_spectrum(torch.tensor(blocks[start : start + _FFT_BATCH_SIZE]))
            for start in range(0, len(blocks), _FFT_BATCH_SIZE)
        ]

    def find_peaks(
        self, clip: Embeddings, peak_count: int, min_distance_s: float
    ) -> list[tuple[float, float]]:
        """Correlate the clip's windows of highest energy with the whole channel.

        Parameters
        ----------
        clip : Embeddings
            With one view. Its audio is not used.
        peak_count : int
            The number of peaks for each window.
        min_distance_s : float
            The radius of non-maximum suppression.

        Returns
        -------
        list of (float, float)
            The height of each peak, and the clip's offset in seconds.
        """
        (ultrasound,) = clip.ultrasound
        ultrasound = detrend_sequence(ultrasound, clip.rate)
        window_count = math.ceil(len(ultrasound) / int(_WINDOW_S * clip.rate))
        windows = np.array_split(np.arange(len(ultrasound)), window_count)
        windows.sort(key=lambda frames: -np.square(ultrasound[frames]).sum())
        radius = round(min_distance_s * self.rate)
        peaks = []
        for frames in windows[:_MAX_WINDOW_COUNT]:
            correlation = self._correlate_window(ultrasound[frames], clip.ratio)
            for _ in range(peak_count):
                lag = int(correlation.argmax())
                offset_s = (lag - self._window_size) / self.rate - frames[0] / clip.rate
                peaks.append((float(correlation[lag]), offset_s))
                correlation[max(lag - radius, 0) : lag + radius] = -np.inf
        return peaks

    def _correlate_window(self, ultrasound: np.ndarray, ratio: int) -> np.ndarray:
        template = torch.zeros(ultrasound.shape[1], self._fft_size)
        template[:, : ratio * len(ultrasound) : ratio] = torch.from_numpy(ultrasound).T
        kernels = self._compute_spectrum(template).conj_physical()
        cross_spectra = []
        for batch in self._spectra:  # (n_blocks, n_features, n_bins)
            total = torch.zeros_like(batch[:, 0])
            for feature_spectra, kernel in zip(batch.unbind(dim=1), kernels, strict=True):
                total.addcmul_(feature_spectra, kernel)
            cross_spectra.append(total)
        correlations = torch.fft.irfft(torch.cat(cross_spectra), self._fft_size)
        return correlations[:, : self._hop_size].flatten().numpy()

    def _compute_spectrum(self, signals: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfft(signals)[..., : self._bin_count].contiguous()


def find_candidates(
    pairs: Sequence[StreamPair], audio_indexes: Mapping[str, LongAudioIndex], search: SearchSettings
) -> list[Candidate]:
    """Estimate a clip's time map at each of its best positions.

    Parameters
    ----------
    pairs : sequence of StreamPair
        Each fan and orientation of the clip, with each channel of the long audio.
    audio_indexes : mapping of str to LongAudioIndex
        By channel name.
    search : SearchSettings
        The settings. The range and the listed offsets are ignored.

    Returns
    -------
    list of Candidate
        The most likely first, with offsets relative to the start of the long audio.
    """
    radius_s = _SEARCH_RADIUS_S + MAX_DRIFT * pairs[0].embeddings.seconds
    peaks = []
    for pair_index, pair in enumerate(pairs):
        index = audio_indexes[pair.channel]
        for height, offset_s in index.find_peaks(pair.embeddings, _MAX_CANDIDATE_COUNT, radius_s):
            peaks.append(_Peak(height, offset_s, pair_index))

    candidates = []
    for _ in range(_MAX_CANDIDATE_COUNT):
        if not peaks:
            break
        highest = max(peaks)
        nearby = [peak for peak in peaks if abs(peak.offset_s - highest.offset_s) <= radius_s]
        peaks = [peak for peak in peaks if peak not in nearby]
        max_gap = (1 - _MIN_RELATIVE_PEAK_HEIGHT) * abs(highest.height)
        pair_indices = {p.pair_index for p in nearby if highest.height - p.height <= max_gap}
        selected_pairs = [pairs[pair_index] for pair_index in sorted(pair_indices)]
        candidate = _score_candidate(selected_pairs, highest.offset_s, radius_s, search)
        if candidate is not None:
            candidates.append(candidate)
    return _merge_candidates(penalise_weak_candidates(candidates))


def _score_candidate(
    pairs: list[StreamPair], centre_s: float, radius_s: float, search: SearchSettings
) -> Candidate | None:
    """Run the full search on an excerpt around `centre_s`. Return None if it is too short."""
    clip = pairs[0].embeddings
    end_s = centre_s + radius_s + _AUDIO_MARGIN_S + (1 + _TAIL_FRACTION) * clip.seconds
    first_step = max(0, round((centre_s - radius_s - _AUDIO_MARGIN_S) * clip.audio_rate))
    steps = slice(first_step, max(round(end_s * clip.audio_rate), first_step + 1))
    excerpt_start_ms = 1000 * first_step / clip.audio_rate
    low_ms = 1000 * (centre_s - radius_s) - excerpt_start_ms
    high_ms = 1000 * (centre_s + radius_s) - excerpt_start_ms
    search = replace(
        search, range_ms=(low_ms, high_ms), candidates_ms=None, expect_other_takes=True
    )
    pair_scores = [score_stream_pair(pair.slice_audio(steps), search) for pair in pairs]
    estimate = select_estimate(pair_scores, search)
    if np.isnan(estimate.offset_ms):
        return None

    best = get_best_scores(pair_scores)
    if estimate.time_map.is_constant:
        in_peak = np.abs(best.lags_ms - estimate.offset_ms) <= PEAK_WIDTH_MS
        log_bayes_factor = float(special.logsumexp(best.log_bayes_factor[in_peak]))
    else:
        log_bayes_factor = best.log_score
    log_bayes_factor -= np.log(clip.audio_rate)  # From a sum over lags to an integral over seconds.
    complexity_cost = _EXTRA_BREAK_COST * len(estimate.breaks)
    if estimate.drift:
        complexity_cost += _EXTRA_BREAK_COST / 2
    # assign_clips accounts for other takes, so their factor is removed from the confidence.
    timing_confidence = estimate.confidence / max(best.path_result.same_take_probability, 1e-3)
    estimate = estimate.shift_clock(excerpt_start_ms)
    return Candidate(
        estimate=estimate,
        start_s=estimate.offset_ms / 1000,
        log_bayes_factor=float(log_bayes_factor - complexity_cost),
        other_take_log_bayes_factor=float(log_bayes_factor + best.path_result.other_take_log_ratio),
        timing_confidence=min(timing_confidence, 1.0),
    )


def penalise_weak_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """Penalise weak candidates if the clip has a strong one, even if that is another take."""
    highest = max((candidate.log_bayes_factor for candidate in candidates), default=0.0)
    if highest <= _STRONG_LOG_BAYES_FACTOR:
        return candidates
    penalised = []
    for candidate in candidates:
        log_bayes_factor = candidate.log_bayes_factor
        if log_bayes_factor < _WEAK_CANDIDATE_FRACTION * highest:
            log_bayes_factor -= _WEAK_CANDIDATE_COST
        penalised.append(candidate._replace(log_bayes_factor=log_bayes_factor))
    return penalised


def _merge_candidates(candidates: list[Candidate]) -> list[Candidate]:
    """Sort by evidence, drop duplicates, and share the evidence for another take."""
    distinct: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.log_bayes_factor):
        offset_ms = candidate.estimate.offset_ms
        if all(abs(offset_ms - other.estimate.offset_ms) > PEAK_WIDTH_MS for other in distinct):
            distinct.append(candidate)
    # Candidates that overlap by half cover the same audio, which is another take for all or none.
    merged = []
    for candidate in distinct:
        radius_s = distinct[0].estimate.seconds[0] / 2
        overlapping = [o for o in distinct if abs(o.start_s - candidate.start_s) <= radius_s]
        highest = max(other.other_take_log_bayes_factor for other in overlapping)
        merged.append(candidate._replace(other_take_log_bayes_factor=highest))
    return merged
