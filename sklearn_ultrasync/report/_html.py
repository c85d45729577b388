"""Self-contained HTML pages for a report and for gesture attempts, and the data that they plot."""

import base64
import io
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

from ..alignment import Estimate, format_clock_time
from ..audit import ReadOnlyRow, audit, find_alternative_offsets, get_resolved_time_map
from ..datasets import PHONE_GESTURES
from ..exceptions import RecordingError
from ..gestures import UNSURE
from ..io import get_recorder, make_scan_conversion_matrix, write_atomically
from ..metrics import TOLERANCE_MS
from ..nn import mean_pool
from ..plotting import trace_time_map
from ..time_map import TimeMap
from ..utterance import Utterance
from ._attempts import CAUTION, Assessment, select_row_streams
from ._summary import (
    SIGN_CONVENTION,
    STATES,
    compute_worst_change_ms,
    format_explanation,
    format_headline,
    get_state,
    get_tip_side,
    should_suggest_adaptation,
)

type JsonObject = dict[str, Any]

_STATIC_DIRECTORY = Path(__file__).parent / "static"
#: The style sheet and the script that the report page and the review page share.
PAGE_PARTS = (_STATIC_DIRECTORY / "parts.css", _STATIC_DIRECTORY / "parts.js")
_REPORT_GENERATOR_TAG = '<meta name="generator" content="sklearn-ultrasync">'
_ATTEMPTS_GENERATOR_TAG = '<meta name="generator" content="sklearn-ultrasync gestures">'
_HEAD_CHARACTERS = 300

_MAX_CURVE_POINTS = 400
#: The score axis runs from the bottom value to at least the top value.
_AXIS_BOTTOM_Z = -3.0
_MIN_AXIS_TOP_Z = 6.0
_OFFSET_CURVE_POINTS = 200
_NAN_CODE = 255
_SPECTROGRAM_GAMMA = 1.7  # lightens background noise
_SPECTROGRAM_MAX_DARKNESS = 215  # of 255, so that a line over the loudest audio stays visible

_FRAME_HEIGHT_PIXELS = 160
_MAX_SCANLINE_SAMPLES = 192
_FRAME_JPEG_QUALITY = 70
_WHITE_QUANTILE = 0.999
_get_scan_conversion_matrix = lru_cache(maxsize=8)(make_scan_conversion_matrix)


def write_html(
    X: Sequence[Utterance],
    estimates: Sequence[Estimate],
    path: str | os.PathLike[str],
    *,
    n_jobs: int | None = None,
    report: pd.DataFrame | None = None,
) -> None:
    """Write a page with each recording's score curve and its motion over the spectrogram.

    Uncertain recordings come first. The page loads no external resource, and prints all rows.

    Parameters
    ----------
    X : list of Utterance
        The recordings.
    estimates : list of alignment.Estimate
        From :func:`synchronise`.
    path : path-like
        The file to write.
    n_jobs : int, optional
        The number of parallel workers that read the recordings.
    report : pandas.DataFrame, optional
        From :func:`synchronise`, so that the page shows its decisions.

    See Also
    --------
    sklearn_ultrasync.review.Review : A page that also plays recordings and saves decisions.
    """
    if report is None:
        report = audit(X, estimates)
    rows = report.to_dict("records")
    page_rows = Parallel(n_jobs)(
        delayed(_build_page_row)(utterance, estimate, row)
        for utterance, estimate, row in zip(X, estimates, rows, strict=True)
    )
    tolerances_ms = (estimate.tolerance_ms for estimate in estimates if len(estimate.z))
    recorder = get_recorder(X[0]) if X else None
    page = _render_template(
        "page.html",
        recorder_paths=list(recorder.file_start_times) if recorder else [],
        rows=page_rows,
        states=list(STATES.items()),
        sign=SIGN_CONVENTION,
        tolerance=next(tolerances_ms, TOLERANCE_MS),
        adapt=should_suggest_adaptation(rows),
    )
    _write_page(path, page)


def _build_page_row(utterance: Utterance, estimate: Estimate, row: ReadOnlyRow) -> JsonObject:
    page_row = build_evidence(utterance, estimate, row)
    page_row.update(is_clip=bool(row["audio"]), conflict=row.get("conflict", ""))
    try:
        time_map = get_resolved_time_map(row, utterance.fps)
        if time_map is not None:
            page_row |= _describe_time_map(time_map, row["stored_ms"], utterance)
        traces = trace_time_map(
            utterance,
            time_map or TimeMap(np.nan),
            sound=row["sound"],
            fan=row["fan"],
            audio=row["audio"],
        )
    except RecordingError:  # the row's reason names the cause
        return page_row
    return page_row | {
        "times": traces.times_s[[0, -1]].round(2).tolist(),
        "spectrogram": encode_spectrogram(traces.spectrogram),
        "before": _encode_series(traces.before),
        "after": _encode_series(traces.after),
    }


def _describe_time_map(time_map: TimeMap, stored_ms: float, utterance: Utterance) -> JsonObject:
    """Return the offset, the worst error and, if the offset varies, its curve over time."""
    duration_s = utterance.ultrasound.duration
    reference_ms = float(np.nan_to_num(stored_ms))
    fields: JsonObject = {
        "resolved_ms": time_map.offset_ms,
        "worst_error_ms": abs(compute_worst_change_ms(time_map, reference_ms, duration_s)),
    }
    if time_map.is_constant:
        return fields
    times_s = np.linspace(0, duration_s, _OFFSET_CURVE_POINTS)
    changes_ms = 1000 * (time_map.audio_times(times_s) - times_s) - time_map.offset_ms
    low_ms = np.nanmin(changes_ms, initial=0)
    high_ms = np.nanmax(changes_ms, initial=0)
    fields["variation"] = {
        "duration_s": duration_s,
        "range_ms": [low_ms, high_ms],
        "series": _encode_series((changes_ms - low_ms) / max(high_ms - low_ms, 1)),
        "break_times_s": [each.at_s for each in time_map.breaks],
    }
    return fields


def build_evidence(utterance: Utterance, estimate: Estimate, row: ReadOnlyRow) -> JsonObject:
    """Return what the report page and the review page both show for one recording.

    Parameters
    ----------
    utterance : Utterance
        The recording.
    estimate : alignment.Estimate
        Its estimate.
    row : mapping
        Its report row.

    Returns
    -------
    dict
        JSON values: cells of `row`, its ``state``, ``headline`` and ``reason``, alternative offsets
        under ``rivals``, and the score ``curve`` if there is one.
    """
    evidence = {name: row[name] for name in ("path", "prompt", "confidence", "sound", "decision")}
    for name in ("stored_ms", "offset_ms"):
        evidence[name] = None if np.isnan(row[name]) else row[name]
    evidence.update(
        state=get_state(row),
        headline=format_headline(row, utterance),
        reason=format_explanation(row),
        rivals=find_alternative_offsets(utterance, estimate, row["offset_ms"], row["audio"]),
    )
    plotted_estimate = _select_nearest_candidate(estimate, row)
    if len(plotted_estimate.z) > 1:
        evidence["curve"] = _encode_score_curve(plotted_estimate)
    return evidence


def _select_nearest_candidate(estimate: Estimate, row: ReadOnlyRow) -> Estimate:
    """Return the candidate nearest the row's offset in a recorder's file, or else `estimate`."""
    candidates = [each.estimate for each in estimate.places if each.estimate.audio == row["audio"]]
    return min(
        candidates,
        key=lambda candidate: abs(candidate.offset_ms - row["offset_ms"]),
        default=estimate,
    )


def _encode_score_curve(estimate: Estimate) -> JsonObject:
    scores = estimate.z.astype(float)
    step = int(np.ceil(len(scores) / _MAX_CURVE_POINTS))
    scores = np.maximum.reduceat(scores, np.arange(0, len(scores), step))  # preserves the peaks
    axis_height = max(_MIN_AXIS_TOP_Z, scores.max()) - _AXIS_BOTTOM_Z
    return {
        "lags": estimate.lags_ms[[0, -1]].tolist(),
        "z": _encode_series((scores - _AXIS_BOTTOM_Z) / axis_height),
        "zero": round(-_AXIS_BOTTOM_Z / axis_height, 3),
    }


def _encode_series(values: np.ndarray) -> str:
    """Quantise values from 0 to 1, or NaN, to a byte each, and return them in Base64."""
    codes = np.rint((_NAN_CODE - 1) * values.astype(float).clip(0, 1))
    codes = np.nan_to_num(codes, nan=_NAN_CODE).astype(np.uint8)
    return base64.b64encode(codes.tobytes()).decode()


def encode_spectrogram(spectrogram: np.ndarray, quality: int = 50) -> str:
    """Encode a spectrogram as an image, with low frequencies at the bottom.

    Parameters
    ----------
    spectrogram : ndarray of shape (bands, columns)
        Values from 0 to 1.
    quality : int, default=50
        The JPEG quality.

    Returns
    -------
    str
        A ``data:`` URL.
    """
    pixels = 255 - _SPECTROGRAM_MAX_DARKNESS * spectrogram[::-1] ** _SPECTROGRAM_GAMMA
    return _encode_jpeg_url(pixels, quality, optimize=True)


def _encode_jpeg_url(pixels: np.ndarray, quality: int, optimize: bool = False) -> str:
    buffer = io.BytesIO()
    image = Image.fromarray(pixels.astype(np.uint8))
    image.save(buffer, "JPEG", quality=quality, optimize=optimize)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_attempts_page(assessment: Assessment, path: str | os.PathLike[str]) -> None:
    """Write a page with the counts of each recording session and a frame of each attempt.

    It contains no script, and loads no external resource.

    Parameters
    ----------
    assessment : Assessment
        From :func:`assess_gestures`.
    path : path-like
        The file to write.
    """
    sessions = []
    for name, indices in assessment.sessions().items():
        counts = assessment.counts(indices)
        if counts:
            cards = _iter_attempt_cards(assessment, indices)
            sessions.append({"name": name, "counts": counts, "cards": cards})
    page = _render_template(
        "attempts.html",
        sessions=sessions,
        skipped=assessment.skipped,
        caution=CAUTION,
        expected=PHONE_GESTURES,
        unsure=UNSURE,
    )
    _write_page(path, page)


def _iter_attempt_cards(assessment: Assessment, indices: Sequence[int]) -> Iterator[JsonObject]:
    for index in indices:
        attempts = assessment.findings[index].attempts
        if not attempts:
            continue
        row = assessment.report.iloc[index]
        utterance = select_row_streams(assessment.X[index], row)
        image_urls = _render_frames(utterance, {attempt.frame for attempt in attempts})
        for attempt in attempts:
            yield attempt._asdict() | {
                "recording": utterance.name,
                "prompt": utterance.prompt,
                "tip_side": get_tip_side(row),
                "start_time": _format_audio_time(row, attempt.start_s),
                "image_url": image_urls[attempt.frame],
            }


def _format_audio_time(row: ReadOnlyRow, time_s: float) -> str:
    return format_clock_time(time_s) if row["audio"] else f"{time_s:.2f} s"


def _render_frames(utterance: Utterance, frame_indices: set[int]) -> dict[int, str]:
    """Scan-convert the frames at `frame_indices`, and return a ``data:`` URL for each."""
    all_frames = (frame for block in utterance.ultrasound.iter_blocks() for frame in block)
    frames = np.array(
        [frame.copy() for index, frame in enumerate(all_frames) if index in frame_indices]
    )
    _, scanline_count, sample_count = frames.shape
    shape = (scanline_count, min(sample_count, _MAX_SCANLINE_SAMPLES))
    frames = mean_pool(frames, shape)
    sector = utterance.ultrasound.sector
    matrix, image_shape = _get_scan_conversion_matrix(sector, shape, _FRAME_HEIGHT_PIXELS)
    gain = 255 / max(np.quantile(frames, _WHITE_QUANTILE), 1)
    image_urls = {}
    for index, frame in zip(sorted(frame_indices), frames, strict=True):
        pixels = (gain * (matrix @ frame.ravel())).clip(0, 255)
        image_urls[index] = _encode_jpeg_url(pixels.reshape(image_shape), _FRAME_JPEG_QUALITY)
    return image_urls


def _render_template(name: str, **context: object) -> str:
    loader = jinja2.FileSystemLoader(_STATIC_DIRECTORY)
    return jinja2.Environment(loader=loader, autoescape=True).get_template(name).render(context)


def _write_page(path: str | os.PathLike[str], page: str) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def is_report_page(path: Path) -> bool:
    """Return whether an existing file is empty or was written by :func:`write_html`."""
    head = _read_head(path)
    return not head or _REPORT_GENERATOR_TAG in head


def is_attempts_page(path: Path) -> bool:
    """Return whether an existing file was written by :func:`write_attempts_page`."""
    return _ATTEMPTS_GENERATOR_TAG in _read_head(path)


def _read_head(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD_CHARACTERS)
