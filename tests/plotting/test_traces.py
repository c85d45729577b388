from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import Break
from sklearn_ultrasync.plotting import compute_motion, trace_alignment


@given(step_index=st.integers(10, 39), fps=st.floats(20, 120))
def test_motion_peaks_at_a_step_change(step_index, fps):
    frames = np.zeros((50, 4, 4), np.uint8)
    frames[step_index:] = 100
    assert compute_motion(frames, fps).argmax() in (step_index - 1, step_index)


def test_excerpt_is_limited_to_max_seconds(simulated):
    traces = trace_alignment(simulated[0], 0, max_seconds=1)
    assert np.ptp(traces.times_s) == pytest.approx(1, abs=0.1)


def test_excerpt_shows_the_speech_after_a_break(simulated):
    utterance = simulated[0]
    loudest = trace_alignment(utterance, utterance.offset_ms, max_seconds=0.5)
    break_s = loudest.times_s[-1] - utterance.offset_ms / 1000
    breaks = [Break(break_s, 200)]
    traces = trace_alignment(utterance, utterance.offset_ms, breaks=breaks, max_seconds=0.5)
    assert traces.times_s[0] >= loudest.times_s[-1]


def test_trace_at_a_missing_stored_offset_is_nan(simulated):
    traces = trace_alignment(replace(simulated[0], offset_ms=None), simulated[0].offset_ms)
    assert np.isnan(traces.before).all()
    assert np.isfinite(traces.after).any()
