"""Tokenise prompts, and convert graphemes to phonemes for words outside the dictionary."""

import re
import unicodedata
from itertools import islice, product

#: The phones of each grapheme in drills such as "aka", "eetee" or "shoo". "/" separates variants.
_GRAPHEME_PHONES = {
    "tch": "CH", "dge": "JH", "igh": "AY",
    "ch": "CH", "sh": "SH", "zh": "ZH", "th": "TH/DH", "ph": "F", "wh": "W", "ng": "NG",
    "nk": "NG K", "ck": "K", "qu": "K W",
    "ee": "IY", "ea": "IY", "oo": "UW", "ai": "EY", "ay": "EY", "oa": "OW", "oi": "OY", "oy": "OY",
    "ou": "AW/UW", "ow": "AW/OW", "au": "AO", "aw": "AO", "ie": "IY/AY",
    "aa": "AA", "ah": "AA", "eh": "EH", "ih": "IH", "oh": "OW", "uh": "AH", "er": "ER", "ur": "ER",
    "a": "AA/AE", "e": "EH/IY", "i": "IY/IH", "o": "OW/AA", "u": "UW/AH",
    "b": "B", "c": "K", "d": "D", "f": "F", "g": "G", "h": "HH", "j": "JH", "k": "K", "l": "L",
    "m": "M", "n": "N", "p": "P", "q": "K", "r": "R", "s": "S", "t": "T", "v": "V", "w": "W",
    "x": "K S", "y": "Y", "z": "Z",
}  # fmt: skip
#: Context-dependent rewrite rules, applied in order before the lookup.
_REWRITE_RULES = (
    (r"'", ""),
    (r"([^aeiou])\1+", r"\1"),
    (r"^kn", "n"),
    (r"^wr", "r"),
    (r"c(?=[eiy])", "s"),
    (r"(?<=[^aeiou])y(?![aeiou])", "i"),
    (r"(?<=[aeiou][^aeiou])e$", ""),
)
_GRAPHEME_PATTERN = re.compile("|".join(sorted(_GRAPHEME_PHONES, key=len, reverse=True)))
_WORD_PATTERN = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_REPEAT_COUNT_PATTERN = re.compile(r"\b(x ?\d+|\d+ ?x|\d+ times)\b")
_NUMBER_WORDS = {
    "0": "zero", "1": "one", "2": "two", "3": "three", "4": "four", "5": "five",
    "6": "six", "7": "seven", "8": "eight", "9": "nine", "10": "ten",
}  # fmt: skip
_MAX_PRONUNCIATIONS = 8


def split_words(prompt: str) -> list[str]:
    """Split a prompt into normalised words.

    Parameters
    ----------
    prompt : str
        The text that the speaker was asked to say.

    Returns
    -------
    list of str
        In lower case, without accents or a repeat count such as "x10". Numbers up to 10 are
        spelled out.

    Examples
    --------
    >>> split_words("Don't count 2 cafés! x10")
    ["don't", 'count', 'two', 'cafes']
    """
    text = unicodedata.normalize("NFKD", prompt.lower())
    text = "".join(character for character in text if not unicodedata.combining(character))
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = text.replace("\N{MULTIPLICATION SIGN}", " x")
    text = _REPEAT_COUNT_PATTERN.sub(" ", text)
    return [_NUMBER_WORDS.get(word, word) for word in _WORD_PATTERN.findall(text)]


def guess_pronunciations(word: str) -> list[str]:
    """Return a word's likely ARPAbet pronunciations, or none if it has non-English letters.

    Examples
    --------
    >>> guess_pronunciations("eekee")
    ['IY K IY']
    >>> guess_pronunciations("k")
    ['K', 'K AH']
    """
    if not re.fullmatch(r"[a-z']+", word):
        return []
    for pattern, replacement in _REWRITE_RULES:
        word = re.sub(pattern, replacement, word)
    graphemes = _GRAPHEME_PATTERN.findall(word)
    variants = [_GRAPHEME_PHONES[grapheme].split("/") for grapheme in graphemes]
    combinations = islice(product(*variants), _MAX_PRONUNCIATIONS)
    pronunciations = [" ".join(phones) for phones in combinations]
    if is_isolated_consonant(word):
        pronunciations += [f"{pronunciation} AH" for pronunciation in pronunciations]
    return pronunciations


def is_isolated_consonant(word: str) -> bool:
    """Return whether a word, such as "k" or "sh", denotes a phone and not the name of a letter."""
    return word in _GRAPHEME_PHONES and word[0] not in "aeiou"
