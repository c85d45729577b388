# ruff: noqa: RUF001
import pytest

from sklearn_ultrasync.datasets import match_labels

#: The same eight phones in each alphabet.
LABELS = {
    "arpabet": ["S", "IY1", "N", "SH", "IH0", "NG", "TH", "T"],
    "lower case": ["s", "iy", "n", "sh", "ih", "ng", "th", "t"],
    "ipa": ["s", "iː", "n", "ʃ", "ɪ", "ŋ", "θ", "tʰ"],
    "sampa": ["s", "i:", "n", "S", "I", "N", "T", "t"],
}
AMBIGUOUS_CLASSES = {"S": 1, "N": 2}


@pytest.mark.parametrize("alphabet", LABELS)
@pytest.mark.parametrize(
    ("classes", "key_by_index"),
    [
        ({"S": 1, "N": 2, "NG": 3}, {0: "S", 2: "N", 5: "NG"}),
        ({"ʃ": 1, "t": 2}, {3: "ʃ", 7: "t"}),
        ({"s": 1, "S": 2, "N": 3}, {0: "s", 3: "S", 5: "N"}),
    ],
    ids=["arpabet keys", "ipa keys", "sampa keys"],
)
def test_labels_match_keys_across_alphabets(alphabet, classes, key_by_index):
    labels = LABELS[alphabet]
    expected = {labels[index]: key for index, key in key_by_index.items()}
    assert match_labels([labels], classes, None) == [expected]


def test_ambiguous_keys_are_rejected():
    with pytest.raises(ValueError, match="'S' is S in arpabet but SH in sampa"):
        match_labels([LABELS["sampa"]], AMBIGUOUS_CLASSES, None)


@pytest.mark.parametrize(
    ("alphabet", "expected"), [("arpabet", {"s": "S", "n": "N"}), ("sampa", {"S": "S", "N": "N"})]
)
def test_alphabet_resolves_ambiguous_keys(alphabet, expected):
    assert match_labels([LABELS["sampa"]], AMBIGUOUS_CLASSES, alphabet) == [expected]


def test_ambiguous_file_takes_the_alphabet_of_the_other_files():
    assert match_labels([LABELS["sampa"], ["S"]], {"SH": 1}, None)[1] == {"S": "SH"}


def test_files_in_mixed_alphabets_are_translated_to_arpabet():
    key_maps = match_labels(list(LABELS.values()), None, None)
    expected = ["S", "IY", "N", "SH", "IH", "NG", "TH", "T"]
    assert [list(key_map.values()) for key_map in key_maps] == [expected] * len(LABELS)
