"""The routes that edit and measure the time map of a recording. They save nothing."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import flask

from .. import editing
from ..time_map import TimeMap
from ._json import encode_time_map, get_json_field, get_json_number, get_json_time_map
from ._review import Review

#: The number of recordings whose embeddings stay in memory.
_MATCHER_CACHE_SIZE = 3

#: Each function takes a time map, and the named fields of the request.
_OPERATIONS: dict[str, tuple[Callable[..., TimeMap], tuple[str, ...]]] = {
    "add_break": (editing.add_break, ("at_s",)),
    "move_break": (editing.move_break, ("break_index", "at_s")),
    "remove_break": (editing.remove_break, ("break_index", "keep_later")),
    "shift_segment": (editing.shift_segment, ("segment_index", "shift_ms")),
    "shift_time_map": (editing.shift_time_map, ("shift_ms",)),
}
#: The same for the methods of the recording's StreamMatcher.
_SEARCH_OPERATIONS: dict[str, tuple[Callable[..., TimeMap], tuple[str, ...]]] = {
    "fit_segment": (editing.StreamMatcher.fit_segment, ("segment_index",)),
    "fit_drift": (editing.StreamMatcher.fit_drift, ("drift",)),
    "place_clip": (editing.StreamMatcher.place_clip, ("near_s",)),
}
#: The parameters that are not finite floats.
_PARAMETER_TYPES = {"break_index": int, "segment_index": int, "keep_later": bool}


def create_editing_routes(review: Review) -> flask.Blueprint:
    """Return the routes, whose URL prefix must have the parameter ``index``."""
    routes = flask.Blueprint("editing", __name__)

    @lru_cache(maxsize=_MATCHER_CACHE_SIZE)
    def get_matcher(index: int) -> tuple[editing.StreamMatcher, threading.Lock]:
        """The lock keeps concurrent requests from embedding the same recording twice."""
        return editing.StreamMatcher(review.model, review.X[index]), threading.Lock()

    @routes.post("/edits/<name>")
    def edit_time_map(index: int, name: str) -> dict[str, Any]:
        if name not in _OPERATIONS | _SEARCH_OPERATIONS:
            flask.abort(404)
        function, parameter_names = (_OPERATIONS | _SEARCH_OPERATIONS)[name]
        time_map = get_json_time_map()
        parameters = {each: _get_parameter(each) for each in parameter_names}
        if name in _OPERATIONS:
            return encode_time_map(function(time_map, **parameters))
        matcher, lock = get_matcher(index)
        with lock:
            return encode_time_map(function(matcher, time_map, **parameters))

    @routes.post("/match")
    def measure_match(index: int) -> dict[str, Any]:
        time_map = get_json_time_map()
        matcher, lock = get_matcher(index)
        with lock:
            times_s, match = matcher.compute_match_curve(time_map)
        return {
            "step_s": times_s[1] if len(times_s) > 1 else 1.0,
            "match": [None if math.isnan(value) else round(value, 2) for value in match.tolist()],
        }

    return routes


def _get_parameter(name: str) -> Any:
    if name in _PARAMETER_TYPES:
        return get_json_field(name, _PARAMETER_TYPES[name])
    return get_json_number(name)
