"""Recognise a line that could be a person's name, without rejecting ordinary prompts.

Case alone cannot tell Jane from the German noun Augen, so single words are looked up in a list of
names. A single name that is not listed, and a name later in a sentence, are not recognised.
"""

import re
import unicodedata
from functools import cache
from importlib.resources import files

_ALPHABETIC_WORD = re.compile(r"[^\W\d_]+")
_NON_NAME_PREFIXES = tuple("=+@/<")
_NAME_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "la", "le", "van", "von"}
_SENTENCE_STARTS = {"a", "an", "i", "the"}
_MAX_UNLISTED_NAME_WORDS = 3


def resembles_name(line: str) -> bool:
    """Return whether `line` could be a name or start with a full name.

    Examples
    --------
    >>> [resembles_name(line) for line in ("Jane", "jane doe", "Rose", "Xq Zyx")]
    [True, True, True, True]
    >>> [resembles_name(line) for line in ("Cat", "Augen", "rose", "Jane has a cat")]
    [False, False, False, False]
    """
    all_words = _ALPHABETIC_WORD.findall(unicodedata.normalize("NFC", line))
    words = [word for word in all_words if word not in _NAME_PARTICLES]
    if not words or line.startswith(_NON_NAME_PREFIXES):
        return False
    if len(words) == 1:
        return _is_listed_name(words[0])
    if not all(word[0].isupper() for word in words[:2]):
        return len(words) == 2 and any(word.lower() in _load_names() for word in words)
    if any(map(_is_listed_name, words[:2])):
        return True
    is_capitalised = all(word[0].isupper() for word in words)
    is_sentence = words[0].lower() in _SENTENCE_STARTS or len(words) > _MAX_UNLISTED_NAME_WORDS
    return is_capitalised and not is_sentence


def _is_listed_name(word: str) -> bool:
    names = _load_names()
    return word.lower() in names or (word[0].isupper() and word.capitalize() in names)


@cache
def _load_names() -> frozenset[str]:
    """Return the names. One that can also be an ordinary word is capitalised; others are not."""
    lines = files().joinpath("names.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(line for line in lines if not line.startswith("#"))
