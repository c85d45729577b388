"""``ultrasync review``: serve the review page until the user interrupts the command."""

import threading
import time
import webbrowser
from argparse import Namespace
from contextlib import suppress

from ..report import summarise
from ..review import Review, serve
from ._arguments import (
    adapt_if_requested,
    get_report_options,
    get_separator,
    load_predictor,
    load_recordings,
    locale_uses_decimal_comma,
)
from ._output import print_message


def run_review(arguments: Namespace) -> bool:
    """Run the command. It returns True, or raises."""
    model = load_predictor(arguments).set_params(pool_sessions=not arguments.no_pooling)
    X = load_recordings(arguments)
    separator = get_separator(arguments)
    if separator is None and not arguments.output.exists() and locale_uses_decimal_comma():
        separator = ";"
    review = Review(
        adapt_if_requested(model, X, arguments),
        X,
        arguments.output,
        progress=True,
        separator=separator,
        options=get_report_options(arguments, X),
    )
    with review, serve(review, arguments.port) as url, suppress(KeyboardInterrupt):
        if not arguments.no_browser:
            # webbrowser.open blocks if the browser is a terminal program.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        print_message(summarise(review.report))
        print_message(f"The page is at {url}")
        print_message("Leave this window open. When you have finished, press Ctrl+C here.")
        while True:
            time.sleep(1)
    location = review.save_warning or f"Your decisions are in {arguments.output}."
    print_message(f"\n{location} Run the same command to go on.")
    return True
