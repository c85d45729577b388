# ruff: noqa: RUF001
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.datasets import PHONE_GESTURES
from sklearn_ultrasync.gestures import split_words
from sklearn_ultrasync.gestures._spelling import guess_pronunciations


@given(st.text("aeiouybcdghknqstwx' 12é×舌", max_size=30))
def test_pronunciations_contain_only_arpabet_phones(prompt):
    for word in split_words(prompt):
        for pronunciation in guess_pronunciations(word):
            assert set(pronunciation.split()) <= set(PHONE_GESTURES)


@pytest.mark.parametrize(
    ("word", "expected"),
    [("aka", "AA K AA"), ("ootoo", "UW T UW"), ("kuh", "K AH"), ("sh", "SH"), ("cim", "S IH M")],
)
def test_drill_word_is_pronounced_by_rule(word, expected):
    assert expected in guess_pronunciations(word)
