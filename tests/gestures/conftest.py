import pytest

from sklearn_ultrasync import load_model
from sklearn_ultrasync.datasets import make_gestures
from tests.gestures.helpers import load_rainbow_utterance


@pytest.fixture(scope="package")
def bundled_classifier():
    return load_model("gestures")


@pytest.fixture(scope="package")
def gesture_data():
    """Frames, classes and speakers of four simulated speakers."""
    return make_gestures(240, 4, random_state=0)


@pytest.fixture(scope="package")
def rainbow_utterance(data, tmp_path_factory):
    return load_rainbow_utterance(data, tmp_path_factory.mktemp("rainbow"))
