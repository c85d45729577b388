"""Validate the fields of the current request, and convert time maps to and from JSON."""

import math
from types import UnionType
from typing import Any

import flask
import numpy as np

from ..time_map import Break, TimeMap


def get_json_field(name: str, expected_type: type | UnionType) -> Any:
    """Return a field of the request's body, or abort with status 400."""
    body = flask.request.get_json()
    if not isinstance(body, dict):
        flask.abort(400, f"The request body must be a JSON object; got {body!r}.")
    value = body.get(name)
    if not isinstance(value, expected_type):
        flask.abort(400, f"{name} must be of type {expected_type}; got {value!r}.")
    return value


def get_json_number(name: str) -> float:
    """Return a finite number from the request's body."""
    return _check_finite(name, get_json_field(name, int | float))


def get_query_number(name: str) -> float:
    """Return a finite number from the request's query string."""
    return _check_finite(name, flask.request.args.get(name, type=float))


def get_json_time_map() -> TimeMap:
    """Return the field ``time_map`` of the request's body."""
    fields = get_json_field("time_map", dict)
    offset_ms = _check_finite("offset_ms", fields.get("offset_ms"))
    drift = _check_finite("drift", fields.get("drift"))
    if not -1 < drift <= 1:
        flask.abort(400, f"drift must be greater than -1 and at most 1; got {drift}.")
    try:
        breaks = tuple(
            Break(_check_finite("at_s", at_s), _check_finite("jump_ms", jump_ms))
            for at_s, jump_ms in fields.get("breaks")
        )
    except TypeError, ValueError:
        flask.abort(400, f"breaks must be pairs of numbers; got {fields.get('breaks')!r}.")
    return TimeMap(offset_ms, drift, breaks)


def encode_time_map(time_map: TimeMap) -> dict[str, Any]:
    """Return the fields of a time map, and its segments with finite bounds, as JSON requires."""
    return {
        "offset_ms": time_map.offset_ms,
        "drift": time_map.drift,
        "breaks": time_map.breaks,
        "segments": np.nan_to_num(time_map.get_segments()).tolist(),
    }


def _check_finite(name: str, value: object) -> float:
    if not (isinstance(value, int | float) and math.isfinite(value)):
        flask.abort(400, f"{name} must be a finite number; got {value!r}.")
    return float(value)
