"""Matplotlib displays that follow scikit-learn's plotting API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from ..alignment import Estimate
from ..audit import get_verdict
from ..exceptions import RecordingError, import_optional
from ..predictor import OffsetPredictor
from ..utterance import Utterance
from ._traces import Traces, trace_time_map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STORED_COLOUR = "#d55e00"
_ESTIMATE_COLOUR = "#0072b2"
_FIGURE_WIDTH_INCHES = 8


class ScoreCurveDisplay:
    """The match score of the two streams as a function of the offset.

    Parameters
    ----------
    estimate : alignment.Estimate
        The estimate to plot.
    stored_ms : float, optional
        The stored offset, which is marked with a dashed line.

    Attributes
    ----------
    ax_, figure_, line_ : matplotlib objects
        Set by :meth:`plot`.
    """

    def __init__(self, estimate: Estimate, *, stored_ms: float | None = None) -> None:
        self.estimate = estimate
        self.stored_ms = stored_ms

    @classmethod
    def from_estimator(
        cls, estimator: OffsetPredictor, utterance: Utterance, *, ax: Axes | None = None
    ) -> Self:
        """Estimate the offset of one utterance and plot its score curve.

        Parameters
        ----------
        estimator : OffsetPredictor
            A fitted predictor.
        utterance : Utterance
            The recording.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default those of a new figure.

        Returns
        -------
        ScoreCurveDisplay
        """
        estimate = _compute_estimate(estimator, utterance)
        return cls(estimate, stored_ms=utterance.offset_ms).plot(ax=ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Plot the score curve, the estimate with its tolerance, and the stored offset.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default those of a new figure.

        Returns
        -------
        self
        """
        if ax is None:
            (ax,) = _make_axes(row_count=1, height_inches=3)
        estimate = self.estimate
        (self.line_,) = ax.plot(estimate.lags_ms, estimate.z.astype(float), color="0.2", lw=1.2)
        if not np.isnan(estimate.offset_ms):
            low_ms, high_ms = estimate.offset_ms + np.array(estimate.tolerance_ms)
            ax.axvspan(low_ms, high_ms, color=_ESTIMATE_COLOUR, alpha=0.12, lw=0)
            label = f"estimated: {estimate.offset_ms:.0f} ms"
            ax.axvline(estimate.offset_ms, color=_ESTIMATE_COLOUR, label=label)
        if self.stored_ms is not None:
            label = f"stored: {self.stored_ms:.0f} ms"
            ax.axvline(self.stored_ms, color=_STORED_COLOUR, ls="--", label=label)
        title = f"{estimate.status}, confidence {estimate.confidence:.3f}"
        ax.set(xlabel="Offset (ms)", ylabel="Match (z-score)", title=title)
        legend_handles, _ = ax.get_legend_handles_labels()
        if legend_handles:
            ax.legend()
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


class AlignmentDisplay:
    """Tongue motion over the spectrogram, at the stored and at the estimated offset.

    Parameters
    ----------
    traces : Traces
        The result of :func:`trace_alignment`.

    Attributes
    ----------
    axes_, figure_ : matplotlib objects
        Set by :meth:`plot`.
    """

    def __init__(self, traces: Traces) -> None:
        self.traces = traces

    @classmethod
    def from_estimator(
        cls, estimator: OffsetPredictor, utterance: Utterance, *, axes: Sequence[Axes] | None = None
    ) -> Self:
        """Estimate the offset of one utterance and plot it before and after correction.

        Parameters
        ----------
        estimator : OffsetPredictor
            A fitted predictor.
        utterance : Utterance
            The recording.
        axes : sequence of two matplotlib.axes.Axes, optional
            The axes to draw on. By default those of a new figure.

        Returns
        -------
        AlignmentDisplay
        """
        estimate = _compute_estimate(estimator, utterance)
        traces = trace_time_map(
            utterance,
            estimate.time_map,
            sound=estimate.sound,
            fan=estimate.fan,
            audio=estimate.audio,
        )
        return cls(traces).plot(axes=axes)

    def plot(self, axes: Sequence[Axes] | None = None) -> Self:
        """Plot the stored offset on the first axes and the estimate on the second.

        Parameters
        ----------
        axes : sequence of two matplotlib.axes.Axes, optional
            The axes to draw on. By default those of a new figure.

        Returns
        -------
        self
        """
        if axes is None:
            axes = _make_axes(row_count=2, height_inches=4)
        stored_ax, estimate_ax = axes
        self._plot_panel(stored_ax, self.traces.before, _STORED_COLOUR, "At the stored offset")
        self._plot_panel(
            estimate_ax, self.traces.after, _ESTIMATE_COLOUR, "At the estimated offset"
        )
        estimate_ax.set_xlabel("Audio time (s)")
        self.axes_ = axes
        self.figure_ = stored_ax.figure
        return self

    def _plot_panel(self, ax: Axes, motion: np.ndarray, colour: str, title: str) -> None:
        times_s = self.traces.times_s
        extent = (times_s[0], times_s[-1], 0, 1.05)
        ax.imshow(
            self.traces.spectrogram, "Greys", vmax=1.3, aspect="auto", origin="lower", extent=extent
        )
        ax.plot(times_s, motion, color=colour, lw=1.8)
        ax.set(yticks=[], ylabel="Tongue motion", title=title)


def _compute_estimate(estimator: OffsetPredictor, utterance: Utterance) -> Estimate:
    (estimate,) = estimator.iter_estimates([utterance])
    if estimate.status == "error":
        raise RecordingError(estimate.reason)
    _, estimate = get_verdict(utterance, estimate)
    return estimate


def _make_axes(row_count: int, height_inches: float) -> Sequence[Axes]:
    pyplot = import_optional("matplotlib.pyplot")
    figure_size = (_FIGURE_WIDTH_INCHES, height_inches)
    _, axes = pyplot.subplots(
        row_count, sharex=True, squeeze=False, figsize=figure_size, layout="constrained"
    )
    return axes[:, 0]
