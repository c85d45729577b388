"""Plots and preview videos of a synchronisation. Plots need matplotlib (the ``plot`` extra)."""

from ._displays import AlignmentDisplay, ScoreCurveDisplay
from ._preview import write_preview
from ._traces import (
    Traces,
    compute_motion,
    compute_spectrogram,
    normalise_peak,
    trace_alignment,
    trace_time_map,
)

__all__ = [
    "AlignmentDisplay",
    "ScoreCurveDisplay",
    "Traces",
    "compute_motion",
    "compute_spectrogram",
    "normalise_peak",
    "trace_alignment",
    "trace_time_map",
    "write_preview",
]
