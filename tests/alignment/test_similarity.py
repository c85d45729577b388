import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.alignment import SCORING_RULES, Embeddings, score_lags


@given(
    st.integers(2, 300),
    st.integers(2, 90),
    st.integers(1, 4),
    st.integers(-120, 100),
    st.sampled_from(SCORING_RULES),
)
def test_score_lags_equals_reference_loop(frame_count, step_count, ratio, first_lag, rule):
    rng = np.random.default_rng(frame_count)
    ultrasound = rng.normal(size=(2, frame_count, 3))
    audio = rng.normal(size=(step_count, 3))
    audible = rng.random(step_count) < 0.8
    audible[:2] = True
    embeddings = Embeddings(ultrasound, audio, audible, 1000.0, ratio)
    curve = score_lags(embeddings, first_lag, first_lag + 30, rule)

    if rule != "distance":
        ultrasound = ultrasound - ultrasound.mean(axis=1, keepdims=True)
        ultrasound /= np.sqrt((ultrasound**2).sum(axis=2).mean(axis=1))[:, None, None]
        audio = audio - audio[audible].mean(axis=0)
        audio /= np.sqrt((audio[audible] ** 2).sum(axis=1).mean())
    divisor = max(1, min(frame_count, step_count // ratio))
    for lag, scores in zip(np.rint(curve.offsets_ms).astype(int), curve.scores.T, strict=True):
        steps = ratio * np.arange(frame_count) + lag
        is_paired = np.isin(steps, np.flatnonzero(audible))
        left = ultrasound[:, is_paired]
        right = audio[steps[is_paired]]
        if not is_paired.any():
            expected = -np.inf
        elif rule == "distance":
            expected = -np.linalg.norm(left - right, axis=2).mean(axis=1)
        elif rule == "covariance":
            expected = (left * right).sum(axis=(1, 2)) / divisor
        else:
            expected = np.linalg.norm(left.transpose(0, 2, 1) @ right, axis=(1, 2)) / divisor
        np.testing.assert_allclose(scores, expected, atol=1e-3)
