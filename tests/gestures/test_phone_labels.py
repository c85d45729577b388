import pytest

from sklearn_ultrasync import RecordingError
from sklearn_ultrasync.gestures import align_phones, write_phone_textgrid
from sklearn_ultrasync.io import read_labels
from tests.gestures.helpers import RAINBOW_PHONES_FILE, RAINBOW_PROMPT, requires_pocketsphinx
from tests.helpers import get_spoken_phones

pytestmark = requires_pocketsphinx
SIMULATED_VOWELS = {"i": "IY", "e": "EH", "a": "AA", "o": "AO", "u": "UW"}


@pytest.fixture(scope="module")
def drill(simulated):
    return simulated[4]


@pytest.fixture(scope="module")
def pronunciations(drill):
    return {
        word: " ".join(SIMULATED_VOWELS.get(letter, letter.upper()) for letter in word)
        for word in drill.prompt.split()
    }


@pytest.fixture(scope="module")
def aligned_phones(drill, pronunciations):
    return align_phones(drill, pronunciations=pronunciations)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("", "no prompt"), ("key " * 301, "at most 300 words"), ("舌", "cannot pronounce")],
    ids=["empty", "too long", "not English"],
)
def test_invalid_prompt_is_rejected(simulated, prompt, message):
    with pytest.raises(RecordingError, match=message):
        align_phones(simulated[0], prompt)


def test_pronunciation_must_be_arpabet(drill):
    with pytest.raises(ValueError, match="ARPAbet"):
        align_phones(drill, "see", pronunciations={"see": "s i:"})


def test_each_stop_overlaps_its_aligned_phone(drill, aligned_phones):
    stops = [phone for phone in get_spoken_phones(drill) if phone.label in ("k", "t")]
    assert stops
    for start, end, label in stops:
        overlapping = [phone for phone in aligned_phones if phone.start < end and start < phone.end]
        assert label.upper() in {phone.label for phone in overlapping}


def test_failed_alignment_does_not_affect_the_next(
    simulated, drill, pronunciations, aligned_phones, tmp_path
):
    with pytest.raises(RecordingError, match="not heard"):
        align_phones(simulated[1], RAINBOW_PROMPT)
    write_phone_textgrid(drill, tmp_path / "a.TextGrid", pronunciations=pronunciations)
    assert read_labels(tmp_path / "a.TextGrid") == aligned_phones


def test_real_speech_is_aligned_with_an_out_of_vocabulary_word(rainbow_utterance, data):
    expected = read_labels(data / RAINBOW_PHONES_FILE)
    actual = align_phones(rainbow_utterance, RAINBOW_PROMPT.replace("take", "tayk"))
    for reference in expected[:9]:
        start_times = [phone.start for phone in actual if phone.label == reference.label]
        assert min(abs(start - reference.start) for start in start_times) < 0.025
    assert abs(len(actual) - len(expected)) < 3
