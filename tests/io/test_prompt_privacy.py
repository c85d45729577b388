"""A client's name in a prompt file reaches no output."""

import csv
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.io import format_prompt, read_prompt
from sklearn_ultrasync.io.aaa import read_prompt_bytes
from tests.helpers import hash_files, run_cli

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")

TIMESTAMP = "22/05/2019 12:35:56"
NAMES = [
    "Jane Doe",
    "Doe, Jane",
    "JANE DOE",
    "Jane van Doe",
    "Jane O'Doe",
    "Client: Jane",
    "Zoë Doe",
]
PROMPTS = ["cat", "say cat again", "Augen", "007   na", "The cat, again"]
OTHER_LINES = ["age 7", "22/05/2019", "7", "", "born 01/02/2012 in Leith", "Session 2"]
CLIENTS = ["", "P01,", "S01, pilot", ", Pilot1", ",", "P01", "UPX_01F_BL2", "smith, j", "Al Client"]


def write_prompt_file(directory, prompt, client, encoding="utf-8"):
    path = directory / "a.txt"
    path.write_bytes(f"{prompt}\r\n{TIMESTAMP}\r\n{client}".encode(encoding))
    return path


@pytest.mark.parametrize(
    "prompt",
    [
        *PROMPTS,
        *["Cat", "KEY", "ball", "rose", "asa", "/k/", "1 2 3", "la", "päivä", "猫", "I Spy"],
        *["Tom cat", "Kenny drank a tiny tin of coke", "THE CAT SAT", "packing Hague top guy"],
    ],
)
def test_prompt_is_read_under_any_client_line(tmp_path, prompt):
    for client in CLIENTS:
        assert read_prompt(write_prompt_file(tmp_path, prompt, client)) == prompt, client


@pytest.mark.parametrize(
    "name",
    [
        *[name for name in NAMES if ":" not in name],
        *["Jane", "JANE", "jane", "Jane1", "Rose", "Smith", "Priya", "Müller", "Zoe\u0308"],
        *["jane doe", "J. Smith", "Mary-Jane", "Jane Doe, age 7", "Xq Zyx", "Jane_Doe"],
    ],
)
def test_name_is_withheld_under_any_client_line(tmp_path, name):
    for client in CLIENTS:
        path = write_prompt_file(tmp_path, name, client)
        with pytest.warns(RecordingWarning) as caught:
            assert read_prompt(path) == "", client
        expected = f"{path}: its first line could be a name, so it is not used as the prompt."
        assert str(caught[0].message) == expected


def test_padding_and_no_break_spaces_are_ignored(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(b"a\xa0cat\0\r\n22\xa0May\xa02019 12:35:56\0\r\nP01,\r\n\x1a")
    assert read_prompt(path) == "a cat"
    assert read_prompt_bytes(path) == b"a\xa0cat"


@pytest.mark.parametrize("client", ["Zyx,", "S01, zyx", "cat"])
def test_unlisted_name_is_withheld_if_the_last_line_reveals_it(tmp_path, client):
    assert read_prompt(write_prompt_file(tmp_path, "Zyx", client)) == ""


@pytest.mark.parametrize(
    ("encoding", "expected_encoding"),
    [("cp1252", "cp1252"), ("utf-8", "utf-8"), ("utf-8-sig", "utf-8"), ("utf-16", "utf-8")],
)
def test_formatted_prompt_keeps_its_bytes(tmp_path, encoding, expected_encoding):
    prompt = read_prompt_bytes(write_prompt_file(tmp_path, "päivä", "P01,", encoding))
    expected = "päivä\r\n02/01/2000 00:00:03\r\n0,".encode(expected_encoding)
    assert format_prompt(prompt, datetime(2000, 1, 2, 0, 0, 3)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Jane Doe\nage 7",
        f"Jane Doe\n{TIMESTAMP}\nsay cat",
        f"Jane\n{TIMESTAMP}\ncat",
        f"Jane Doe\nsay cat\n{TIMESTAMP}",
        f"Client: Jane Doe\n{TIMESTAMP}",
        f"cat\t{TIMESTAMP}\tJane Doe\ndog\t{TIMESTAMP}\tJane Doe",
        f"Jane\n{TIMESTAMP}\nJane,",
        f"Jane Doe\n{TIMESTAMP}\nP01,",
    ],
)
def test_client_name_reaches_no_output(export, tmp_path, capsys, text):
    export.with_suffix(".txt").write_text(text)
    output_directory = tmp_path / "out"
    assert (
        run_cli(
            "sync",
            export,
            "--output",
            output_directory / "r.csv",
            "--html",
            output_directory / "r.html",
        )
        == 0
    )
    assert not any(b"Jane" in path.read_bytes() for path in hash_files(output_directory))
    assert "Jane" not in str(capsys.readouterr())


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*NAMES, *PROMPTS, *OTHER_LINES, *[TIMESTAMP] * 8]), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r", "\t"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_read_prompt_returns_only_unambiguous_prompts(
    tmp_path_factory, lines, line_separator, encoding
):
    path = tmp_path_factory.getbasetemp() / "prompt.txt"
    path.write_bytes(line_separator.join(lines).encode(encoding))
    lines = [line for line in lines if line]
    prompt = read_prompt(path)
    if prompt:
        assert lines[:2] == [prompt, TIMESTAMP]
        assert len(lines) <= 3
        assert prompt not in [*NAMES, *lines[2:]]
    elif line_separator != "\t" and len(lines) == 3 and lines[1] == TIMESTAMP:
        assert lines[0] not in PROMPTS or lines[2] not in NAMES


def test_real_prompts_are_read(data):
    paths = [path for path in data.glob("[mr]*/*.txt") if not path.name.endswith("US.txt")]
    assert len(paths) == 6
    for path in paths:
        assert read_prompt(path) == path.read_text().splitlines()[0]


def test_real_sentences_are_not_withheld(data, tmp_path):
    with (data / "recordings.csv").open(encoding="utf-8") as file:
        prompts = {row["prompt"] for row in csv.DictReader(file)} - {""}
    assert len(prompts) > 10
    for prompt in prompts:
        assert read_prompt(write_prompt_file(tmp_path, prompt, "P01,")) == prompt
