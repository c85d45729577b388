"""Rebuild the list of personal names that are withheld from prompts.

Needs the package Faker and an English word list, such as that of Debian's package wamerican::

    python -m scripts.make_name_list /usr/share/dict/american-english
"""

import argparse
import importlib
import pkgutil
import unicodedata
from importlib.metadata import distribution
from pathlib import Path

OUTPUT_PATH = Path(__file__).parents[1] / "sklearn_ultrasync/io/aaa/names.txt"
PROVIDER_PACKAGE = "faker.providers.person"
NATIVE_ENGLISH_LOCALES = ("en_GB", "en_IE", "en_NZ", "en_US")
MIN_NAME_LENGTH = 3  # shorter ones are syllables, such as Ka and Li
MIN_CASE_INSENSITIVE_LENGTH = 4  # shorter ones are nonsense words, such as ada and asa
HEADER = """\
Personal names. scripts/make_name_list.py writes this file.
A capitalised entry can also be an ordinary word, so it counts only where it is capitalised.
The names are from Faker, under this licence:
"""


def load_names(locale: str, *prefixes: str) -> set[str]:
    """Return the Latin one-word names, in lower case, of the lists that start with `prefixes`."""
    provider = importlib.import_module(f"{PROVIDER_PACKAGE}.{locale}").Provider
    names: set[str] = set()
    for attribute, values in vars(provider).items():
        if attribute.startswith(prefixes) and isinstance(values, tuple | list | dict):
            names.update(unicodedata.normalize("NFC", name).lower() for name in values)
    latin_names = {name for name in names if unicodedata.normalize("NFD", name)[:1].isascii()}
    return {name for name in latin_names if name.isalpha() and len(name) >= MIN_NAME_LENGTH}


def select_entries(dictionary_words: set[str]) -> list[str]:
    """Return the lines of the list. `dictionary_words` are ordinary English words."""
    package = importlib.import_module(PROVIDER_PACKAGE)
    world_names: set[str] = set()
    for module in pkgutil.iter_modules(package.__path__):
        world_names |= load_names(module.name, "first_names", "last_names", "first_romanized")
    english_given_names: set[str] = set()
    for locale in NATIVE_ENGLISH_LOCALES:
        english_given_names |= load_names(locale, "first_names")
    common_names = load_names("en_US", "first_names") | load_names("en_GB", "first_", "last_")

    # An ordinary word stays only if it is a common name too: Rose and Smith, but not Cat or Key.
    names = (world_names - dictionary_words) | common_names
    unambiguous_names = {
        name
        for name in english_given_names - dictionary_words
        if len(name) >= MIN_CASE_INSENSITIVE_LENGTH
    }
    return [name if name in unambiguous_names else name.capitalize() for name in sorted(names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary", type=Path, help="a file with one English word on each line")
    words = parser.parse_args().dictionary.read_text(encoding="utf-8").split()
    entries = select_entries({word for word in words if word.islower()})
    licence = distribution("faker").read_text("licenses/LICENSE.txt")
    comments = [f"# {line}".rstrip() for line in f"{HEADER}\n{licence}".splitlines()]
    OUTPUT_PATH.write_text("\n".join([*comments, *entries, ""]), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
