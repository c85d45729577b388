"""Access control and input validation of the review server."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

DECISION_ROUTE = "recordings/0/decision"
DISCARD = {"decision": "discard"}
TIME_MAP = {"offset_ms": 0, "drift": 0, "breaks": []}


@pytest.fixture
def url(start_server, export, report_path):
    """The URL of a review of one recording. The test fails if the report changes."""
    url = urlsplit(start_server(export).url)
    expected_report = report_path.read_bytes()
    yield url
    assert report_path.read_bytes() == expected_report


def request_status(url, route, body=None, headers=None):
    """Return the HTTP status of a request. `route` is under the token unless it starts with /."""
    path = route if route.startswith("/") else url.path + route
    headers = {"Content-Type": "application/json"} | (headers or {})
    connection = http.client.HTTPConnection(url.netloc)
    if body is None:
        connection.request("GET", path, headers=headers)
    else:
        connection.request("POST", path, json.dumps(body), headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_only_loopback_host_names_are_accepted(url):
    assert url.hostname == "127.0.0.1"
    assert request_status(url, "rows") == 200
    assert request_status(url, "rows", headers={"Host": f"localhost:{url.port}"}) == 200
    assert request_status(url, "rows", headers={"Host": f"other.example:{url.port}"}) == 403


def test_request_without_the_token_is_forbidden(url):
    truncated_token_path = url.path[:-2] + "/"
    for path in ("/", "/rows", truncated_token_path, "/%C3%A9/"):
        assert request_status(url, path) == 403, path
    assert request_status(url, f"/{DECISION_ROUTE}", DISCARD) == 403


def test_cross_origin_decision_is_rejected(url):
    assert request_status(url, DECISION_ROUTE, DISCARD, {"Origin": "http://other.example"}) == 403
    assert request_status(url, DECISION_ROUTE, DISCARD, {"Content-Type": "text/plain"}) == 415


def test_invalid_decision_is_rejected(url):
    assert request_status(url, DECISION_ROUTE, {"decision": "=1+1"}) == 422
    assert request_status(url, DECISION_ROUTE, {"decision": 1}) == 400
    assert request_status(url, DECISION_ROUTE, ["discard"]) == 400


def test_invalid_time_map_is_rejected(url):
    invalid_fields = [{"offset_ms": "1"}, {"drift": -1}, {"breaks": [[1]]}, {"breaks": None}]
    for fields in invalid_fields:
        body = {"decision": "own", "time_map": TIME_MAP | fields}
        assert request_status(url, DECISION_ROUTE, body) == 400, fields


def test_time_map_outside_the_audio_is_rejected(url):
    body = {"decision": "own", "time_map": TIME_MAP | {"offset_ms": 50_000}}
    assert request_status(url, DECISION_ROUTE, body) == 422


def test_invalid_edit_is_rejected(url):
    route = "recordings/0/edits/shift_segment"
    body = {"time_map": TIME_MAP, "segment_index": 0, "shift_ms": 20}
    assert request_status(url, route, body) == 200
    assert request_status(url, route, body | {"segment_index": 1}) == 422
    assert request_status(url, route, body | {"shift_ms": float("nan")}) == 400
    assert request_status(url, "recordings/0/edits/unknown", body) == 404
    assert request_status(url, "recordings/1/edits/shift_segment", body) == 404


def test_other_files_and_recordings_are_not_found(url, report_path):
    file_routes = ["x.csv", "../report.csv", "..%2F_server.py", report_path.as_posix().lstrip("/")]
    for route in (*file_routes, "recordings/1", "recordings/-1"):
        assert request_status(url, route) == 404, route


def test_audio_window_must_be_finite_and_short(url):
    assert request_status(url, "recordings/0/audio?start_s=0&end_s=1") == 200
    for query in ("start_s=0&end_s=9999", "start_s=nan&end_s=1", ""):
        assert request_status(url, f"recordings/0/audio?{query}") == 400, query
