import numpy as np
import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.editing import StreamMatcher, add_break
from tests.correction.helpers import make_lossy_recording
from tests.helpers import make_video_utterance, replace_signals

#: The true time map of make_lossy_recording: frames are lost, and later audio.
TRUE_BREAKS = (Break(2.39, 600), Break(4.4, -500))


@pytest.fixture(scope="module")
def matcher():
    utterance, time_map, _ = make_lossy_recording()
    assert time_map.breaks == TRUE_BREAKS
    return StreamMatcher(load_model(), utterance)


def test_match_is_low_after_a_missed_break(matcher):
    times_s, match = matcher.compute_match_curve(TimeMap(400))
    assert np.nanmean(match[times_s < 2]) > 0.7
    assert np.nanmean(match[(times_s > 2.8) & (times_s < 4.2)]) < 0.35


@pytest.mark.parametrize("error_s", [-0.5, 0.5])
def test_new_break_is_located_where_frames_were_lost(matcher, error_s):
    rough = add_break(TimeMap(400, breaks=(Break(4.4, 100),)), 2.39 + error_s)
    fitted = matcher.fit_segment(rough, 1)
    assert fitted.offset_ms == 400
    assert fitted.breaks[0].at_s == pytest.approx(2.39, abs=0.2)
    assert fitted.breaks[0].jump_ms == pytest.approx(600, abs=25)
    assert fitted.breaks[1].at_s == 4.4


def test_new_break_is_located_where_audio_was_lost(matcher):
    fitted = matcher.fit_segment(add_break(TimeMap(400, breaks=TRUE_BREAKS[:1]), 4.0), 2)
    assert fitted.breaks[0] == TRUE_BREAKS[0]
    assert fitted.breaks[1].at_s == pytest.approx(4.4, abs=0.2)
    assert fitted.breaks[1].jump_ms == pytest.approx(-500, abs=25)


def test_offset_is_found_at_a_chosen_rate(model):
    utterance = replace_signals(make_video_utterance(400, seconds=8), fps=60)
    fitted = StreamMatcher(model, utterance).fit_drift(TimeMap(1500), drift=0.2)
    assert fitted.drift == 0.2
    assert fitted.offset_ms == pytest.approx(400, abs=25)
