"""Translate English phones between ARPAbet, IPA and SAMPA, and map them to tongue gestures."""

# ruff: noqa: RUF001
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

ALPHABETS = ("arpabet", "ipa", "sampa")


class _Phone(NamedTuple):
    """The gesture of a phone, and its space-separated symbols in IPA and UltraSuite's SAMPA."""

    gesture: str
    ipa: str
    sampa: str


#: Keyed by ARPAbet symbol.
_PHONES = {
    "K": _Phone("velar", "k", "k"),
    "G": _Phone("velar", "g \N{LATIN SMALL LETTER SCRIPT G}", "g"),
    "NG": _Phone("velar", "ŋ", "N"),
    "T": _Phone("alveolar", "t", "t"),
    "D": _Phone("alveolar", "d", "d"),
    "N": _Phone("alveolar", "n", "n"),
    "S": _Phone("alveolar", "s", "s"),
    "Z": _Phone("alveolar", "z", "z"),
    "L": _Phone("lateral", "l ɫ", "l 5"),
    "SH": _Phone("postalveolar", "ʃ", "S"),
    "ZH": _Phone("postalveolar", "ʒ", "Z"),
    "CH": _Phone("postalveolar", "tʃ ʧ", "tS"),
    "JH": _Phone("postalveolar", "dʒ ʤ", "dZ"),
    "R": _Phone("rhotic", "r ɹ ɻ", "r r\\"),
    "ER": _Phone("rhotic", "ɝ ɚ", "3` @`"),
    "IY": _Phone("front vowel", "i", "i"),
    "IH": _Phone("front vowel", "ɪ", "I"),
    "EY": _Phone("front vowel", "e eɪ ej", "e eI"),
    "EH": _Phone("front vowel", "ɛ", "E"),
    "AE": _Phone("front vowel", "æ a", "{ a"),
    "Y": _Phone("front vowel", "j", "j"),
    "AA": _Phone("back vowel", "ɑ ɒ", "A Q"),
    "AO": _Phone("back vowel", "ɔ", "O"),
    "OW": _Phone("back vowel", "o oʊ əʊ ow", "o oU @U"),
    "UH": _Phone("back vowel", "ʊ", "U"),
    "UW": _Phone("back vowel", "u ʉ", "u }"),
    "W": _Phone("back vowel", "w ʍ", "w W"),
    "AH": _Phone("other", "ə ʌ ɐ ɜ", "@ V 3 @@"),
    "AY": _Phone("other", "aɪ ʌɪ aj", "aI ae VI"),
    "AW": _Phone("other", "aʊ aw", "aU"),
    "OY": _Phone("other", "ɔɪ ɔj", "OI"),
    "P": _Phone("other", "p", "p"),
    "B": _Phone("other", "b", "b"),
    "M": _Phone("other", "m", "m"),
    "F": _Phone("other", "f", "f"),
    "V": _Phone("other", "v", "v"),
    "TH": _Phone("other", "θ", "T"),
    "DH": _Phone("other", "ð", "D"),
    "HH": _Phone("other", "h", "h"),
}

#: The tongue gesture of each ARPAbet phone.
PHONE_GESTURES = {name: phone.gesture for name, phone in _PHONES.items()}

#: For each alphabet, the ARPAbet phone of each symbol.
_SYMBOL_TABLES = {
    "arpabet": {name: name for name in _PHONES},
    "ipa": {symbol: name for name, phone in _PHONES.items() for symbol in phone.ipa.split()},
    "sampa": {symbol: name for name, phone in _PHONES.items() for symbol in phone.sampa.split()},
    # TIMIT's convention, in which "y" is not a vowel and "ae" is not a diphthong.
    "lower-case arpabet": {name.lower(): name for name in _PHONES},
}
#: Diacritics of stress, length and aspiration, which do not change the place of articulation.
_DIACRITICS = {
    "arpabet": re.compile(r"(?<=[A-Z]{2})[012]$"),
    "ipa": re.compile("[ˈˌːˑ:ʰ\u0300-\u036f]"),
    "sampa": re.compile(r"""["%:=]|_h$"""),
    "lower-case arpabet": re.compile(r"(?<=[a-z]{2})[012]$"),
}


def to_arpabet(symbol: str, alphabet: str) -> str | None:
    """Return the ARPAbet phone for a symbol, or None if the alphabet has no such English phone.

    Parameters
    ----------
    symbol : str
        Marks of stress, length and aspiration are ignored.
    alphabet : {"arpabet", "ipa", "sampa"}
        UltraSuite's symbols are ``"sampa"``.

    Returns
    -------
    str or None
        The phone, without a digit for stress.

    Examples
    --------
    >>> to_arpabet("S", "sampa"), to_arpabet("S", "arpabet"), to_arpabet("ʃ", "ipa")
    ('SH', 'S', 'SH')
    """
    return _SYMBOL_TABLES[alphabet].get(_strip_diacritics(symbol, alphabet))


def match_labels(
    files: Sequence[Collection[str]], classes: Mapping[str, Any] | None, alphabet: str | None
) -> list[dict[str, str]]:
    """Match the labels of each file to the keys of `classes`, translating between alphabets.

    Parameters
    ----------
    files : sequence of collection of str
        The labels of each file. Each file's alphabet is detected.
    classes : dict or None
        With None, a label maps to itself, or to its ARPAbet phone if the files differ in alphabet.
    alphabet : {"arpabet", "ipa", "sampa"} or None
        The alphabet of the keys of `classes`. With None it is detected.

    Returns
    -------
    list of dict
        For each file, a map from label to key. Labels that match no key are omitted.
    """
    if alphabet not in (None, *ALPHABETS):
        raise ValueError(f"alphabet must be one of {ALPHABETS}; got {alphabet!r}.")
    file_alphabets = _detect_file_alphabets(files)
    if classes is not None:
        key_alphabets = [alphabet] if alphabet else _detect_alphabets(map(str, classes))
        return [
            _match_labels(labels, label_alphabets, classes, key_alphabets)
            for labels, label_alphabets in zip(files, file_alphabets, strict=True)
        ]
    common_alphabets = set(_SYMBOL_TABLES).intersection(*file_alphabets)
    if common_alphabets:
        return [{label: label for label in labels} for labels in files]
    return [
        {label: _translate_symbol(label, label_alphabets) for label in labels}
        for labels, label_alphabets in zip(files, file_alphabets, strict=True)
    ]


def _strip_diacritics(symbol: str, alphabet: str) -> str:
    return _DIACRITICS[alphabet].sub("", unicodedata.normalize("NFD", symbol.strip()))


def _detect_alphabets(symbols: Iterable[str]) -> list[str]:
    """Return the alphabets that contain the largest number of the distinct symbols."""
    distinct_symbols = set(symbols)
    match_counts = {
        alphabet: sum(to_arpabet(symbol, alphabet) is not None for symbol in distinct_symbols)
        for alphabet in _SYMBOL_TABLES
    }
    max_count = max(match_counts.values())
    return [alphabet for alphabet, count in match_counts.items() if count == max_count]


def _detect_file_alphabets(files: Sequence[Collection[str]]) -> list[list[str]]:
    """Return each file's candidate alphabets. The labels of all files together break ties."""
    corpus_alphabets = _detect_alphabets(label for labels in files for label in labels)
    file_alphabets = []
    for labels in files:
        candidates = _detect_alphabets(labels)
        preferred = [alphabet for alphabet in candidates if alphabet in corpus_alphabets]
        file_alphabets.append(preferred or candidates)
    return file_alphabets


def _match_labels(
    labels: Collection[str],
    label_alphabets: list[str],
    classes: Mapping[str, Any],
    key_alphabets: list[str],
) -> dict[str, str]:
    """Return the key of `classes` for each label of one file that matches a key."""
    common_alphabets = [alphabet for alphabet in key_alphabets if alphabet in label_alphabets]
    # Keys such as "S" and "T" can be ARPAbet or SAMPA, so never match them to SAMPA literally.
    keys_are_ambiguous = "arpabet" in key_alphabets and "arpabet" not in common_alphabets
    if common_alphabets and not keys_are_ambiguous:
        keys = {
            label: label if label in classes else _strip_diacritics(label, common_alphabets[0])
            for label in labels
        }
        return {label: key for label, key in keys.items() if key in classes}

    key_by_phone: dict[str, str] = {}
    for key in classes:
        first_key = key_by_phone.setdefault(_translate_symbol(str(key), key_alphabets), key)
        if classes[first_key] != classes[key]:
            raise ValueError(
                f"{first_key!r} and {key!r} are one phone in translation. Write classes= in the "
                f"alphabet of the labels, which is {label_alphabets[0]}."
            )
    phones = {label: _translate_symbol(label, label_alphabets) for label in labels}
    return {label: key_by_phone[phone] for label, phone in phones.items() if phone in key_by_phone}


def _translate_symbol(symbol: str, alphabets: list[str]) -> str:
    """Return the ARPAbet phone of a symbol, or else a string that is not an ARPAbet phone."""
    translations = {}
    for alphabet in alphabets:
        phone = to_arpabet(symbol, alphabet)
        if phone:
            translations[alphabet] = phone
    phones = set(translations.values())
    if len(phones) > 1:
        choices = " but ".join(f"{phone} in {name}" for name, phone in translations.items())
        raise ValueError(
            f"{symbol!r} is {choices}, and nothing tells which is meant. For the keys of "
            "classes=, pass alphabet='arpabet' or 'sampa'; in a file, write it in IPA."
        )
    if phones:
        return phones.pop()
    return f"/{symbol}/" if symbol in _PHONES else symbol
