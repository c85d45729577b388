"""The code blocks in the README and the manual run without errors."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

from sklearn_ultrasync.cli import main

PROJECT_DIRECTORY = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(r"^\.\. code-block:: (\w+)\n((?:\n|   .*\n)+)", re.MULTILINE)
COMMAND_PATTERN = re.compile(r"^ +\$ (.*)", re.MULTILINE)
PAGE_PATHS = [*PROJECT_DIRECTORY.glob("README.rst"), *sorted(PROJECT_DIRECTORY.glob("docs/*.rst"))]


def read_code_blocks(path):
    """Return the (language, code) of each code block of a page."""
    return CODE_BLOCK_PATTERN.findall(path.read_text(encoding="utf-8"))


def run_command(command):
    program, *arguments = shlex.split(command, comments=True)
    if program == "ultrasync":
        assert main(arguments) == 0, command
    elif program == "cp":  # emulated because Windows has no cp
        source, destination = arguments[-2:]
        shutil.copytree(source, destination, dirs_exist_ok=True)
    else:
        assert program == "make", command  # not run, because make runs these tests


@pytest.mark.parametrize(
    "path", [path for path in PAGE_PATHS if read_code_blocks(path)], ids=lambda path: path.name
)
def test_code_blocks_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in read_code_blocks(path):
        if language == "python":
            exec(textwrap.dedent(code), namespace)
        else:
            for command in COMMAND_PATTERN.findall(code):
                run_command(command)
