"""The routes of one recording: its metadata, its media and its decision."""

from pathlib import Path
from typing import Any

import flask

from ..audit import Decision
from ..editing import find_clip_intervals
from ..io import Interval, get_recorder
from ..report import has_varying_offset
from ._candidates import Candidate, convert_to_decision, list_candidates, list_proposed_drifts
from ._editing_routes import create_editing_routes
from ._json import encode_time_map, get_json_field, get_json_time_map, get_query_number
from ._media import MediaReader
from ._review import Review

_MIN_AUDIO_WINDOW_S = 0.01
_MAX_AUDIO_WINDOW_S = 15.0


def create_recording_routes(review: Review) -> flask.Blueprint:
    """Return the routes, whose URL prefix must have the parameter ``index``."""
    routes = flask.Blueprint("recording", __name__)
    routes.register_blueprint(create_editing_routes(review))

    def make_reader(index: int) -> MediaReader:
        return MediaReader(review.X[index], review.rows[index])

    @routes.before_request
    def check_index() -> None:
        path_parameters = flask.request.view_args or {}
        if path_parameters["index"] >= len(review.X):
            flask.abort(404)

    @routes.get("")
    def get_metadata(index: int) -> dict[str, Any]:
        evidence = review.get_evidence(index)
        try:
            media_metadata = make_reader(index).get_metadata()
            return evidence | media_metadata | _describe_timing(review, index, evidence)
        except ValueError as error:
            return evidence | {"error": str(error)}

    @routes.get("/frames/<int(max=100000):chunk_index>")
    def get_frames(index: int, chunk_index: int) -> flask.Response:
        content = make_reader(index).encode_frame_chunk(chunk_index)
        return flask.Response(content, mimetype="application/octet-stream")

    @routes.get("/audio")
    def get_audio(index: int) -> dict[str, Any]:
        start_s, end_s = _get_audio_window()
        return make_reader(index).encode_audio(start_s, end_s)

    @routes.post("/speaker-activity")
    def detect_speaker_activity(index: int) -> list[Interval]:
        start_s, end_s = _get_audio_window()
        time_map = get_json_time_map()
        try:
            reader = make_reader(index)
            return reader.detect_speaker_activity(review.model, start_s, end_s, time_map)
        except ValueError:  # silent audio or frozen frames, which the row's reason reports
            return []

    @routes.post("/decision")
    def save_decision(index: int) -> dict[str, Any]:
        """With a time map, ``decision`` is the kind of its candidate."""
        text = get_json_field("decision", str)
        revision = get_json_field("revision", str | None)
        decision: Decision = text
        if get_json_field("time_map", dict | None) is not None:
            candidate = Candidate(text, get_json_time_map())
            decision = convert_to_decision(review.X[index], review.rows[index], candidate)
        review.decide(index, decision, revision=revision)
        return summarise_row(review, index)

    return routes


def summarise_row(review: Review, index: int) -> dict[str, Any]:
    """Return the fields of a row of the page's list."""
    is_varying = has_varying_offset(review.rows[index])
    return review.get_summary(index) | {"has_varying_offset": is_varying}


def _describe_timing(review: Review, index: int, evidence: dict[str, Any]) -> dict[str, Any]:
    """Return the time maps and rates to offer, with all times on the audio source's clock."""
    utterance = review.X[index]
    row = review.rows[index]
    candidates, initial_index = list_candidates(utterance, row, evidence["rivals"])
    timing = {
        "candidates": [
            {"kind": kind, "time_map": encode_time_map(time_map)} for kind, time_map in candidates
        ],
        "initial_candidate_index": initial_index,
        "proposed_drifts": [
            {"kind": kind, "drift": drift} for kind, drift in list_proposed_drifts(utterance, row)
        ],
        "recorder": _describe_recorder(review, index),
    }
    if "curve" in evidence:
        file_start_ms = 1000 * utterance.audio.get_file_start(row["audio"])
        lags_ms = [lag_ms + file_start_ms for lag_ms in evidence["curve"]["lags"]]
        timing["curve"] = evidence["curve"] | {"lags": lags_ms}
    return timing


def _describe_recorder(review: Review, index: int) -> dict[str, Any] | None:
    recorder = get_recorder(review.X[index])
    if recorder is None:
        return None
    intervals = find_clip_intervals(index, review.X, review.rows)
    return {
        "files": [
            {"name": Path(path).name, "start_s": start_s}
            for path, start_s in recorder.file_start_times.items()
        ],
        "other_clips": [
            {"name": Path(review.rows[other]["path"]).name, "start_s": start_s, "end_s": end_s}
            for other, (start_s, end_s) in intervals.items()
        ],
    }


def _get_audio_window() -> tuple[float, float]:
    start_s = get_query_number("start_s")
    end_s = get_query_number("end_s")
    if not _MIN_AUDIO_WINDOW_S <= end_s - start_s <= _MAX_AUDIO_WINDOW_S:
        flask.abort(
            400,
            f"end_s - start_s must be between {_MIN_AUDIO_WINDOW_S:g} and "
            f"{_MAX_AUDIO_WINDOW_S:g}; got {end_s - start_s:g}.",
        )
    return start_s, end_s
