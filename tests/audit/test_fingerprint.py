"""A fingerprint depends on a recording's content and timing, and not on its location."""

import shutil
from dataclasses import replace

from sklearn_ultrasync.audit import compute_fingerprint
from sklearn_ultrasync.datasets import load_utterances


def test_fingerprint_is_equal_for_a_copy(export, tmp_path):
    (original,) = load_utterances(export)
    (copy,) = load_utterances(shutil.copytree(export.parent, tmp_path / "copy"))
    assert len(compute_fingerprint(original)) == 12
    assert compute_fingerprint(copy) == compute_fingerprint(original)


def test_fingerprint_depends_on_the_stored_offset(export):
    (original,) = load_utterances(export)
    shifted = replace(original, offset_ms=original.offset_ms + 1)
    assert compute_fingerprint(shifted) != compute_fingerprint(original)


def test_fingerprint_is_empty_if_a_file_is_missing(export):
    (utterance,) = load_utterances(export)
    export.unlink()
    assert compute_fingerprint(utterance) == ""
