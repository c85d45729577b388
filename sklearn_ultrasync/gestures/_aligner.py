"""Forced alignment of a prompt to its audio, with PocketSphinx.

A finite-state grammar allows repeated and skipped words, and one filler word for each phone absorbs
speech that is not in the prompt.
"""

import tempfile
import threading
from collections.abc import Iterator, Mapping
from itertools import count, product, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage

from ..datasets import PHONE_GESTURES
from ..exceptions import RecordingError, import_optional
from ..io import Interval
from ._spelling import guess_pronunciations, is_isolated_consonant, split_words
from ._voice_activity import SAMPLE_RATE_HZ, STEPS_PER_S, detect_active_steps, split_steps

if TYPE_CHECKING:
    from pocketsphinx import Decoder

_MAX_WORD_COUNT = 300
_MAX_DURATION_S = 600

#: Transition probabilities of the grammar. They are small to balance the acoustic likelihoods.
_REPEAT_WORD_PROBABILITY = 1e-20
_RESTART_PROMPT_PROBABILITY = 1e-20
_SKIP_WORD_PROBABILITY = 1e-50
_DECODER_SETTINGS = {
    "fillprob": 1e-4,  # the probability of each filler word
    "beam": 1e-75,  # wide enough for the transition probabilities above
    "pbeam": 1e-75,
    "wbeam": 1e-60,
    "bestpath": False,
    "warp_params": "1.1",  # lowers children's formants, because the model was trained on adults
    "loglevel": "FATAL",
}
#: Selecting fewer Gaussians, and only at every third step, takes a third of the time.
_QUICK_DECODER_SETTINGS = {"ds": 3, "topn": 2}
_SILENCE_FILLERS = {"<s>": "SIL", "</s>": "SIL", "<sil>": "SIL", "[NOISE]": "+NSN+"}
_PHONE_FILLERS = {f"[{phone}]": phone for phone in PHONE_GESTURES}
#: Velar fronting and backing. A word is aligned as produced, and labelled with its target phones.
_SUBSTITUTION_PATTERNS = ({"K": "T", "G": "D", "NG": "N"}, {"T": "K", "D": "G"})

#: A pause of this duration ends a turn.
_MIN_TURN_PAUSE_S = 0.15
#: A turn is kept if the prompt's words make up this fraction of its speech.
_MIN_PROMPT_FRACTION = 0.5
#: Alignment fails unless this fraction of the prompt's distinct words is found.
_MIN_FOUND_WORD_FRACTION = 0.5
#: A filler is kept if more than this fraction of its steps is active.
_MIN_FILLER_ACTIVE_FRACTION = 0.5
#: The steps of silence that are decoded on each side of active audio.
_SILENCE_MARGIN_STEPS = 15
_PEAK_AMPLITUDE_INT16 = 20000

_thread_state = threading.local()


class AlignedWord(NamedTuple):
    """A word and its ARPAbet phones, with times in seconds of audio."""

    start: float
    end: float
    label: str
    phones: list[Interval]


#: Consecutive words without a pause of `_MIN_TURN_PAUSE_S`.
Turn = list[AlignedWord]


class _Target(NamedTuple):
    """The prompt word and the target phones that a dictionary entry represents."""

    word: str
    phones: list[str]


class _DecodedPhone(NamedTuple):
    start_step: int
    stop_step: int
    label: str


class _DecodedWord(NamedTuple):
    entry: str
    phones: list[_DecodedPhone]


class _Transition(NamedTuple):
    from_state: int
    to_state: int
    probability: float
    entry: str


def align_words(
    audio: np.ndarray,
    prompt: str,
    recording_name: object,
    pronunciations: Mapping[str, str],
    quick: bool,
) -> list[Turn]:
    """Return the prompt's words in each turn of speech, for `audio` at `SAMPLE_RATE_HZ`."""
    words = split_words(prompt)
    if not words:
        raise RecordingError(
            f"{recording_name}: there is no prompt, and no file of phone labels beside it."
        )
    if len(words) > _MAX_WORD_COUNT or len(audio) > _MAX_DURATION_S * SAMPLE_RATE_HZ:
        raise RecordingError(
            f"{recording_name}: at most {_MAX_WORD_COUNT} words and {_MAX_DURATION_S} s can be "
            "aligned at once."
        )
    is_active = detect_active_steps(audio)
    if not is_active.any():
        raise RecordingError(f"{recording_name}: the audio holds no speech.")

    decoder = _get_decoder(quick)
    entry_by_word: dict[str, str] = {}
    target_by_entry: dict[str, _Target] = {}
    for word in dict.fromkeys(words):
        variants = _get_pronunciations(decoder, word, pronunciations.get(word))
        if not variants:
            raise RecordingError(
                f"{recording_name}: the aligner cannot pronounce a word of the prompt. Write "
                "numbers as words; for other languages, put a TextGrid of phones beside the "
                "recording."
            )
        targets = _add_dictionary_entries(decoder, word, variants)
        entry_by_word[word] = next(iter(targets))
        target_by_entry |= targets

    entries = [entry_by_word[word] for word in words]
    aligned = _align_active_audio(decoder, audio, is_active, entries)
    turns = [
        _relabel_turn(turn, target_by_entry)
        for turn in _split_turns(aligned)
        if _compute_prompt_fraction(turn) >= _MIN_PROMPT_FRACTION
    ]
    found_words = {word.label for turn in turns for word in turn}
    if len(found_words) < _MIN_FOUND_WORD_FRACTION * len(entry_by_word):
        raise RecordingError(
            f"{recording_name}: the prompt was not heard in the sound. The aligner knows English "
            "only; for other speech, put a TextGrid of phones beside the recording."
        )
    return turns


def _get_decoder(quick: bool) -> Decoder:
    """Return this thread's cached decoder, because loading its dictionary is slow."""
    decoders = vars(_thread_state).setdefault("decoders", {})
    if quick not in decoders:
        decoders[quick] = _create_decoder(quick)
    return decoders[quick]


def _create_decoder(quick: bool) -> Decoder:
    pocketsphinx = import_optional("pocketsphinx")
    settings = _DECODER_SETTINGS | _QUICK_DECODER_SETTINGS if quick else _DECODER_SETTINGS
    fillers = _SILENCE_FILLERS | _PHONE_FILLERS
    with tempfile.TemporaryDirectory() as directory:
        filler_path = Path(directory, "fillers")
        lines = [f"{entry} {phone}\n" for entry, phone in fillers.items()]
        filler_path.write_text("".join(lines), encoding="ascii")
        return pocketsphinx.Decoder(lm=None, fdict=str(filler_path), **settings)


def _get_pronunciations(decoder: Decoder, word: str, override: str | None) -> list[str]:
    """Return `override`, or else the dictionary's pronunciations, or else rule-based ones."""
    if override is not None:
        phones = override.upper().split()
        if not phones or not set(phones) <= set(PHONE_GESTURES):
            raise ValueError(
                f"pronunciations[{word!r}] must be ARPAbet phones, as 'K IY'; got {override!r}."
            )
        return [" ".join(phones)]
    if is_isolated_consonant(word):
        return guess_pronunciations(word)
    lookups = map(decoder.lookup_word, _iter_variant_names(word))
    return list(takewhile(bool, lookups)) or guess_pronunciations(word)


def _add_dictionary_entries(
    decoder: Decoder, word: str, pronunciations: list[str]
) -> dict[str, _Target]:
    """Add a word's pronunciations, and their variants under each substitution pattern.

    Return the target of each entry. In a grammar, the first entry matches all of them.
    """
    target_by_production = {pronunciation: pronunciation for pronunciation in pronunciations}
    for substitutions, target in product(_SUBSTITUTION_PATTERNS, pronunciations):
        production = " ".join(substitutions.get(phone, phone) for phone in target.split())
        target_by_production.setdefault(production, target)

    # The decoder is reused, so the name includes the phones to avoid collisions between calls.
    base_entry = "/".join([word, *pronunciations]).replace(" ", "_")
    entries = _iter_variant_names(base_entry)
    target_by_entry = {}
    for entry, (production, target) in zip(entries, target_by_production.items(), strict=False):
        if not decoder.lookup_word(entry):
            decoder.add_word(entry, production, False)
        target_by_entry[entry] = _Target(word, target.split())
    return target_by_entry


def _iter_variant_names(entry: str) -> Iterator[str]:
    """Yield PocketSphinx's names for alternative pronunciations: "a", "a(2)", "a(3)" and so on."""
    yield entry
    for number in count(2):
        yield f"{entry}({number})"


def _align_active_audio(
    decoder: Decoder, audio: np.ndarray, is_active: np.ndarray, entries: list[str]
) -> list[AlignedWord]:
    """Decode the audio without its long pauses, in which the decoder would insert words."""
    is_decoded = ndimage.maximum_filter1d(is_active, 2 * _SILENCE_MARGIN_STEPS + 1)
    original_steps = np.flatnonzero(is_decoded)
    words = []
    for word in _decode_words(decoder, split_steps(audio)[original_steps].ravel(), entries):
        phones = [phone for phone in word.phones if phone.start_step < len(original_steps)]
        if not phones:
            continue
        phone_steps = [original_steps[phone.start_step : phone.stop_step] for phone in phones]
        active_fraction = is_active[np.concatenate(phone_steps)].mean()
        min_fraction = _MIN_FILLER_ACTIVE_FRACTION if word.entry in _PHONE_FILLERS else 0
        if active_fraction > min_fraction:
            intervals = [
                _make_interval(steps, phone.label)
                for steps, phone in zip(phone_steps, phones, strict=True)
            ]
            words.append(AlignedWord(intervals[0].start, intervals[-1].end, word.entry, intervals))
    return words


def _make_interval(steps: np.ndarray, label: str) -> Interval:
    """Return the interval of the longest run of `steps`, which can span a removed pause."""
    run_starts = np.flatnonzero(np.diff(steps) > 1) + 1
    run = max(np.split(steps, run_starts), key=len)
    return Interval(int(run[0]) / STEPS_PER_S, int(run[-1] + 1) / STEPS_PER_S, label)


def _decode_words(decoder: Decoder, audio: np.ndarray, entries: list[str]) -> list[_DecodedWord]:
    """Find the word sequence in a first pass, and its phone boundaries in a second."""
    grammar = decoder.create_fsg("prompt", 0, len(entries), _make_transitions(entries))
    decoder.add_fsg("prompt", grammar)
    decoder.activate_search("prompt")
    gain = _PEAK_AMPLITUDE_INT16 / np.abs(audio).max()
    pcm = (audio * gain).astype("<i2").tobytes()
    _run_decoder(decoder, pcm)
    try:
        decoder.set_alignment()
        _run_decoder(decoder, pcm)
    except RuntimeError:  # no path through the grammar matches the audio
        return []

    words = []
    for word in decoder.get_alignment():
        if word.name not in _SILENCE_FILLERS:
            phones = [
                _DecodedPhone(phone.start, phone.start + phone.duration, phone.name)
                for phone in word
            ]
            words.append(_DecodedWord(word.name, phones))
    return words


def _make_transitions(entries: list[str]) -> list[_Transition]:
    """Return the grammar, in which state i means that i words of the prompt have been spoken.

    It has no epsilon transitions, because those corrupt the phone alignment.
    """
    final_state = len(entries)
    transitions = [_Transition(final_state, 1, _RESTART_PROMPT_PROBABILITY, entries[0])]
    for state, entry in enumerate(entries):
        transitions.append(_Transition(state, state + 1, 1.0, entry))
        transitions.append(_Transition(state + 1, state + 1, _REPEAT_WORD_PROBABILITY, entry))
        if state > 0:
            transitions.append(_Transition(state - 1, state + 1, _SKIP_WORD_PROBABILITY, entry))
    if final_state > 1:  # skip the last word
        transitions.append(
            _Transition(final_state - 2, final_state, _SKIP_WORD_PROBABILITY, entries[-2])
        )
    return transitions


def _run_decoder(decoder: Decoder, pcm: bytes) -> None:
    decoder.reinit_feat()  # resets the noise estimate of the previous recording
    decoder.start_utt()
    decoder.process_raw(pcm, full_utt=True)
    decoder.end_utt()


def _split_turns(words: list[AlignedWord]) -> list[Turn]:
    turns: list[Turn] = []
    for word in words:
        if not turns or word.start - turns[-1][-1].end >= _MIN_TURN_PAUSE_S:
            turns.append([])
        turns[-1].append(word)
    return turns


def _compute_prompt_fraction(turn: Turn) -> float:
    """Return the fraction of a turn's speech that is prompt words, as opposed to fillers."""
    durations_s = [word.end - word.start for word in turn]
    is_prompt_word = [word.label not in _PHONE_FILLERS for word in turn]
    return float(np.average(is_prompt_word, weights=durations_s))


def _relabel_turn(turn: Turn, target_by_entry: dict[str, _Target]) -> Turn:
    """Drop the fillers, and label each other word with its prompt word and target phones."""
    relabelled = []
    for word in turn:
        if word.label not in target_by_entry:
            continue
        target = target_by_entry[word.label]
        phones = [
            phone._replace(label=target_phone)
            for phone, target_phone in zip(word.phones, target.phones, strict=False)
        ]
        relabelled.append(word._replace(label=target.word, phones=phones))
    return relabelled
