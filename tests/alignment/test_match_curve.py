import numpy as np
import pytest

from sklearn_ultrasync.alignment import (
    Break,
    StreamPair,
    TimeMap,
    compute_match_curve,
    find_segment_offset,
)
from tests.streams import make_embeddings

TRUE_MAP = TimeMap(300, 0, (Break(5, 400),))


@pytest.fixture(scope="module")
def stream_pairs():
    unrelated = make_embeddings(10, TRUE_MAP, match=0)
    return [StreamPair(unrelated), StreamPair(make_embeddings(10, TRUE_MAP))]


def test_match_is_high_along_true_map(stream_pairs):
    _, match = compute_match_curve(stream_pairs, TRUE_MAP)
    assert np.nanmedian(match) > 0.8


def test_match_falls_after_missed_break(stream_pairs):
    times_s, match = compute_match_curve(stream_pairs, TimeMap(300))
    assert match[times_s < 4.5].mean() > 0.8
    assert match[times_s > 5.5].mean() < 0.25


def test_match_is_nan_without_audio(stream_pairs):
    times_s, match = compute_match_curve(stream_pairs, TimeMap(300, 0, (Break(5, -1000),)))
    assert np.isnan(match[(times_s >= 5) & (times_s < 6)]).all()


@pytest.mark.parametrize(
    ("start_s", "end_s", "expected_ms"), [(0, 5, 0), (5, 10, 400), (20, 30, 0)]
)
def test_segment_offset_is_shift_to_true_map(stream_pairs, start_s, end_s, expected_ms):
    shift_ms = find_segment_offset(stream_pairs, TimeMap(300), start_s, end_s, reach_s=1)
    assert shift_ms == pytest.approx(expected_ms, abs=15)
