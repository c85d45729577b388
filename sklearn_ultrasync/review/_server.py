"""The HTTP server of the review page: access control, static files and the report's routes.

A request identifies a recording by its index, so no request can name a file to read.
"""

import hmac
import logging
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from ..exceptions import UsageError
from ..report import PAGE_PARTS, STATES, DecisionConflict, should_suggest_adaptation
from ._export import BackgroundExporter
from ._json import get_json_field
from ._recording_routes import create_recording_routes, summarise_row
from ._review import Review

_LOOPBACK_ADDRESS = "127.0.0.1"
_THREAD_COUNT = 6  # a browser's limit on concurrent requests to one host
_MAX_REQUEST_BYTES = 200_000  # a time map with thousands of breaks

#: On Windows, the mimetypes module reads the registry, whose entries are often wrong.
_MIME_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_STATIC_DIRECTORY = Path(__file__).parent / "static"
_STATIC_FILES = {
    path.name: path
    for path in (*PAGE_PARTS, *_STATIC_DIRECTORY.iterdir())
    if path.suffix in _MIME_TYPES
}
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FORBIDDEN_MESSAGE = (
    "Open the address that ultrasync review printed in the terminal. It is new each time."
)


@contextmanager
def serve(review: Review, port: int = 0) -> Iterator[str]:
    """Serve the review page for the duration of a ``with`` block.

    The server listens on loopback only. It responds only under the URL that it yields, which
    contains a new random token.

    Parameters
    ----------
    review : Review
        A review whose ``with`` block has been entered.
    port : int, default=0
        The TCP port. By default any free one.

    Yields
    ------
    str
        The URL to open in a browser.
    """
    token = secrets.token_urlsafe(24)
    socket_map: dict[int, waitress.wasyncore.dispatcher] = {}
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # queued requests are normal
    try:
        server = waitress.create_server(
            _create_app(review, token),
            socket_map,
            host=_LOOPBACK_ADDRESS,
            port=port,
            threads=_THREAD_COUNT,
        )
    except (OSError, OverflowError) as error:
        raise UsageError(f"Port {port} cannot be used: {error}. Choose another.") from error
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{_LOOPBACK_ADDRESS}:{server.effective_port}/{token}/"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(socket_map))
        thread.join()


def _create_app(review: Review, token: str) -> flask.Flask:
    """Return the application, which accepts only same-origin local requests under ``/token/``."""
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def check_access() -> None:
        request = flask.request
        port = request.environ["SERVER_PORT"]
        host = request.headers.get("Host")
        request_token = request.path.split("/")[1]
        is_local_host = host in (f"{_LOOPBACK_ADDRESS}:{port}", f"localhost:{port}")
        is_same_origin = request.headers.get("Origin") in (None, f"http://{host}")
        has_token = hmac.compare_digest(request_token.encode(), token.encode())
        if not (is_local_host and is_same_origin and has_token):
            flask.abort(403, _FORBIDDEN_MESSAGE)

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> flask.Response:
        return flask.Response(error.description, error.code, mimetype="text/plain")

    @app.errorhandler(OSError)
    @app.errorhandler(ValueError)
    def handle_library_error(error: Exception) -> flask.Response:
        status = 409 if isinstance(error, DecisionConflict) else 422
        return flask.Response(str(error).encode(errors="replace"), status, mimetype="text/plain")

    app.register_blueprint(_create_report_routes(review), url_prefix=f"/{token}")
    app.register_blueprint(
        create_recording_routes(review), url_prefix=f"/{token}/recordings/<int:index>"
    )
    return app


def _create_report_routes(review: Review) -> flask.Blueprint:
    routes = flask.Blueprint("report", __name__)
    exporter = BackgroundExporter(review)

    @routes.get("/")
    @routes.get("/<name>")
    def get_static_file(name: str = "review.html") -> flask.Response:
        if name not in _STATIC_FILES:
            flask.abort(404)
        path = _STATIC_FILES[name]
        return flask.Response(path.read_bytes(), mimetype=_MIME_TYPES[path.suffix])

    @routes.get("/rows")
    def get_rows() -> dict[str, Any]:
        is_adapted = bool(review.model.witnesses_)
        return {
            "version": review.version,
            "rows": [summarise_row(review, index) for index in review.get_queue()],
            "states": STATES,
            "report_path": os.path.abspath(review.path),
            "output_directory": str(review.get_default_output_directory()),
            "suggest_adaptation": should_suggest_adaptation(review.rows) and not is_adapted,
        }

    @routes.get("/status")
    def get_status() -> dict[str, Any]:
        error_message = ""
        try:
            review.refresh()
        except (OSError, ValueError) as error:
            error_message = str(error)
        return {
            "version": review.version,
            "export_status": exporter.get_status(),
            "error": error_message,
            "warning": review.save_warning,
        }

    @routes.post("/apply")
    def start_export() -> dict[str, Any]:
        # Windows Explorer's "Copy as path" adds double quotes.
        text = get_json_field("output_directory", str).strip().strip('"')
        if not text:
            flask.abort(400, "Name a folder.")
        output_directory = review.path.parent / os.path.expanduser(text)
        exporter.start(os.path.abspath(output_directory))
        return {}

    return routes
