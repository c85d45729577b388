"""Displays, previews and traces show the timing that they are given."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from sklearn_ultrasync.plotting import (
    AlignmentDisplay,
    ScoreCurveDisplay,
    trace_alignment,
    write_preview,
)
from tests.correction.helpers import make_lossy_recording
from tests.helpers import estimate_one


def test_displays_show_the_estimated_offset(model, simulated):
    true_offset_ms = simulated[0].offset_ms
    wrong = replace(simulated[0], offset_ms=true_offset_ms + 300)
    lags, z = ScoreCurveDisplay.from_estimator(model, wrong).line_.get_data()
    assert lags[z.argmax()] == pytest.approx(true_offset_ms, abs=20)
    display = AlignmentDisplay.from_estimator(model, wrong)
    plotted = display.axes_[1].lines[0].get_ydata()
    assert np.nanmean(np.abs(plotted - trace_alignment(simulated[0], true_offset_ms).before)) < 0.05
    assert np.nanmean(np.abs(plotted - display.traces.before)) > 0.1
    plt.close("all")


def test_previews_and_traces_follow_the_time_map(tmp_path, model):
    utterance, time_map, original = make_lossy_recording(52)
    fields = {"drift": time_map.drift, "breaks": time_map.breaks}
    write_preview(utterance, tmp_path / "a.mp4", 400, **fields)
    row = estimate_one(model, tmp_path / "a.mp4")
    assert row["action"] == "keep"
    assert abs(row["offset_ms"]) < 20
    traces = trace_alignment(utterance, 400, max_seconds=9, **fields)
    expected = trace_alignment(original, 400, max_seconds=9)
    times = traces.times_s + 0.5 * (traces.times_s > 5.4)
    assert (
        np.nanmean(np.abs(traces.after - np.interp(times, expected.times_s, expected.after))) < 0.06
    )
    assert np.isnan(traces.after[(times > 2.82) & (times < 3.37)]).all()
