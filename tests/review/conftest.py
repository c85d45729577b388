from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import pytest

from sklearn_ultrasync.datasets import load_utterances, make_utterances, write_utterances
from sklearn_ultrasync.review import Review, serve
from tests.helpers import SCRIPT_INJECTION


class ReviewServer(NamedTuple):
    url: str
    review: Review


@pytest.fixture(scope="session")
def utterances():
    return make_utterances(5, 5, shape=(32, 48), fps=50, duration_s=(3, 3), random_state=4)


@pytest.fixture
def input_directory(tmp_path, utterances):
    """Three recordings with mismatched audio, one with a wrong offset, and one without audio."""
    mismatched = [
        replace(utterance, audio=utterances[4].audio, prompt=SCRIPT_INJECTION)
        for utterance in utterances[:3]
    ]
    shifted = replace(utterances[3], offset_ms=utterances[3].offset_ms + 590)
    paths = write_utterances([*mismatched, shifted, utterances[4]], tmp_path / "input")
    paths[-1].with_suffix(".wav").unlink()
    return tmp_path / "input"


@pytest.fixture
def report_path(tmp_path):
    return tmp_path / "report.csv"


@pytest.fixture
def start_server(model, report_path):
    """A function that serves a review of the recordings at a path until the test ends."""
    with ExitStack() as stack:

        def start_server(path, **load_options):
            X = load_utterances(path, **load_options)
            review = stack.enter_context(Review(model, X, report_path))
            return ReviewServer(stack.enter_context(serve(review)), review)

        yield start_server
