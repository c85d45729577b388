import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.validation import check_number, check_option, check_pair


def is_accepted(check, value, *args, **kwargs):
    try:
        check(SimpleNamespace(parameter=value), "parameter", *args, **kwargs)
    except ValueError:
        return False
    return True


@given(st.floats() | st.sampled_from([0, 1, np.nan, np.inf]))
def test_number_is_accepted_only_within_bounds(value):
    assert is_accepted(check_number, value) == (0 < value < np.inf)
    assert is_accepted(check_number, value, low=0) == (0 <= value < np.inf)
    assert is_accepted(check_number, value, low=0, high=1) == (0 <= value <= 1)
    assert is_accepted(check_pair, (0, value), low=0, high=1) == (0 <= value <= 1)


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (np.int64(2), {"integer": True}, True),
        (2.0, {"integer": True}, False),
        ("2", {}, False),
        (None, {}, False),
        (None, {"optional": True}, True),
    ],
)
def test_number_type_is_checked(value, options, expected):
    assert is_accepted(check_number, value, **options) == expected


def test_number_error_names_parameter_bounds_and_value():
    message = "n_mels must be an integer of at least 8 and at most 64; got 65."
    with pytest.raises(ValueError, match=re.escape(message)):
        check_number(SimpleNamespace(n_mels=65), "n_mels", low=8, high=64, integer=True)


@pytest.mark.parametrize(
    ("value", "expected"),
    [("auto", True), (True, True), (np.True_, True), (1, False), ("other", False), (None, False)],
)
def test_option_must_be_listed(value, expected):
    assert is_accepted(check_option, value, ("auto", True, False)) == expected
