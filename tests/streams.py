"""Synthetic embedding sequences with a known time map, to test alignment without a network."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sklearn_ultrasync.alignment import (
    Embeddings,
    SearchSettings,
    StreamPair,
    TimeMap,
    score_stream_pair,
    select_estimate,
)

RATE = 50
SIGNAL_RATE = 200


def make_signal(duration_s, seed):
    """Return unit-power vectors at `SIGNAL_RATE`, with the bandwidth of tongue movement."""
    noise = np.random.default_rng(seed).normal(size=(round(duration_s * SIGNAL_RATE), 12))
    vectors = gaussian_filter1d(noise, 6, axis=0)
    return vectors / np.sqrt((vectors**2).sum(axis=1).mean())


def sample_ultrasound(signal, times_s, seed, match=0.62):
    """Sample `signal` at `times_s` with correlation `match`. Times outside it get only noise."""
    steps = np.rint(np.nan_to_num(times_s, nan=-1) * SIGNAL_RATE).astype(int)
    in_bounds = (steps >= 0) & (steps < len(signal))
    noise = make_signal(len(steps) / RATE, seed + 10_000)[:: SIGNAL_RATE // RATE]
    correlation = match * in_bounds[:, None]
    return correlation * signal[steps * in_bounds] + np.sqrt(1 - correlation**2) * noise


def combine_streams(ultrasound, signal):
    audio = signal[:: SIGNAL_RATE // RATE]
    return Embeddings(ultrasound[None], audio, np.ones(len(audio), bool), float(RATE))


def make_embeddings(duration_s, time_map=0.0, *, seed=0, match=0.62):
    """Return `duration_s` of ultrasound and its audio. `time_map` may be an offset in ms."""
    time_map = time_map if isinstance(time_map, TimeMap) else TimeMap(time_map)
    times_s = time_map.audio_times(np.arange(round(duration_s * RATE)) / RATE)
    signal = make_signal(np.nanmax(times_s) + 1, seed)
    return combine_streams(sample_ultrasound(signal, times_s, seed, match), signal)


def estimate_alignment(embeddings, **settings):
    search = SearchSettings(**settings)
    return select_estimate([score_stream_pair(StreamPair(embeddings), search)], search)


def simulate_estimate(duration_s, time_map=0.0, *, seed=0, match=0.62, **settings):
    embeddings = make_embeddings(duration_s, time_map, seed=seed, match=match)
    return estimate_alignment(embeddings, **settings)
