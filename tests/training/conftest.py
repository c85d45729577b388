import signal

import pytest

from tests.training.helpers import make_pairs


@pytest.fixture(scope="package")
def pairs(simulated):
    return make_pairs(simulated[:6])


@pytest.fixture
def interrupt_handlers():
    """Map SIGINT and SIGTERM to KeyboardInterrupt, as the command line does.

    A shell starts background jobs with SIGINT ignored.
    """
    original_handlers = {
        signal_number: signal.signal(signal_number, signal.default_int_handler)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    yield
    for signal_number, handler in original_handlers.items():
        signal.signal(signal_number, handler)
