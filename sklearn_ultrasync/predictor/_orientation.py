"""Decide whether the probe of a recording was mirrored. Nothing in the files says so."""

from functools import cache

import numpy as np
import torch

from ..alignment import Estimate
from ..nn import TONGUE_SHAPE, FacingNetwork, mean_pool, rebuild_network
from ..utterance import Utterance

#: Below this confidence in the match with the audio, the images decide.
_MIN_CONFIDENCE = 0.8
_SAMPLE_FRAMES_PER_S = 10
#: Most probes are not mirrored, so images that say little leave a recording as it is.
_PRIOR_LOG_ODDS = 1.0


def is_mirrored(utterance: Utterance, estimate: Estimate) -> bool:
    """Return whether the frames match the audio when mirrored, or else whether they look so."""
    if estimate.mirrored is not None and estimate.confidence >= _MIN_CONFIDENCE:
        return bool(estimate.mirrored)
    return _compute_root_first_log_odds(utterance) < 0


@torch.inference_mode()
def _compute_root_first_log_odds(utterance: Utterance) -> float:
    stride = max(1, round(utterance.fps / _SAMPLE_FRAMES_PER_S))
    blocks = utterance.ultrasound.iter_blocks()
    pooled = np.concatenate([mean_pool(block[::stride], TONGUE_SHAPE[1:]) for block in blocks])
    frames = torch.from_numpy(pooled)
    samples = torch.stack([frames, frames.mean(dim=0).expand_as(frames)], dim=1)
    return float(_load_facing_network().compute_log_odds(samples).mean())


@cache
def _load_facing_network() -> FacingNetwork:
    from .. import load_model  # at call time, because the model files contain predictors

    weights = load_model("gestures").facing_.get_weights()
    return rebuild_network(FacingNetwork, {"bias": _PRIOR_LOG_ODDS}, weights)
