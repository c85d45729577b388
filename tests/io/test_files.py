"""Text decoding, and the libraries that importing the package loads."""

import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.io import read_text


@given(st.text("ab 1,=\r\nŋʃθɹ猫é"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_text_round_trips(tmp_path_factory, text, encoding):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_bytes(text.encode(encoding))
    assert read_text(path)[0] == text


@given(st.text("ab 1,=\r\néü“€£"))
def test_cp1252_text_round_trips(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_bytes(f"Füße {text}".encode("cp1252"))
    assert read_text(path)[0] == f"Füße {text}"


def test_format_libraries_are_imported_lazily():
    code = "import sys, sklearn_ultrasync.io; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "PIL", "praatio", "pydicom"} & set(modules)
