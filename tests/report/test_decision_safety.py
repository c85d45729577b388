"""Random sequences of what users do to a project lose no decision or note."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from sklearn_ultrasync.report import apply_report, open_project, read_report
from tests.report.clinic import (
    ACTIONS,
    RECORDINGS,
    Clinic,
    Spreadsheet,
    rename_recording,
    write_recording,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TIME_MAP = "offset 120.5 ms | drift +0.5% | jump +100 ms at 0.5 s"
prompts = st.sampled_from(list(RECORDINGS))
decisions = st.sampled_from(["discard", "estimate", "stored", "150", TIME_MAP, ""])


@dataclass
class Expected:
    """What is known about one recording, independently of the report."""

    path: Path  # relative to the recordings
    action: str
    files: dict = field(default_factory=dict)
    version: int = 0
    decisions: list = field(default_factory=lambda: [""])
    notes: list = field(default_factory=list)

    @property
    def is_in_data_set(self):
        decision = self.decisions[-1]
        return decision != "discard" if decision else self.action != "check"


class ProjectMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.parent = Path(tempfile.mkdtemp()).resolve()
        self.clinic = Clinic.create(self.parent / "0")
        self.numbers = count(10)
        self.expected = {}
        for prompt, action in zip(RECORDINGS, ACTIONS, strict=True):
            path = self.clinic.get_path(prompt).relative_to(self.clinic.recordings)
            self.expected[prompt] = Expected(path, action)
            self.expected[prompt].files = self.read_files(prompt)
        self.review = None
        self.sync()
        self.open_spreadsheet()

    def teardown(self):
        self.close_review()
        shutil.rmtree(self.parent)

    def get_path(self, prompt):
        return self.clinic.recordings / self.expected[prompt].path

    def read_files(self, prompt):
        path = self.get_path(prompt)
        return {file.suffix: file.read_bytes() for file in path.parent.glob(f"{path.stem}.*")}

    def read_row(self, prompt):
        report = read_report(self.clinic.report)
        return report[report["prompt"] == prompt].iloc[0]

    def close_review(self):
        if self.review:
            self.review.__exit__(None, None, None)
        self.review = None

    @rule(prompt=prompts, decision=decisions)
    def decide_on_page(self, prompt, decision):
        self.review = self.review or self.clinic.make_review().__enter__()
        self.is_synchronised = True
        index = [utterance.prompt for utterance in self.review.X].index(prompt)
        self.review.decide(index, decision)
        self.expected[prompt].decisions.append(decision)

    @rule(prompt=prompts)
    def undo_on_page(self, prompt):
        self.decide_on_page(prompt, self.expected[prompt].decisions[-2:][0])

    @rule()
    def open_spreadsheet(self):
        if self.review:
            self.review.pool_sessions()
        self.sheet = Spreadsheet(self.clinic.report)
        self.sheet_versions = {prompt: each.version for prompt, each in self.expected.items()}

    @rule()
    def save_spreadsheet(self):
        if self.review:
            self.review.pool_sessions()  # the test's save is not atomic
        self.sheet.path = self.clinic.report
        self.sheet.save()
        if self.review:
            self.review.refresh()
        else:
            open_project(self.clinic.report)

    @rule(prompt=prompts)
    def type_note(self, prompt):
        note = f"- note {next(self.numbers)}."
        earlier_text = self.sheet.rows[prompt].get("notes", "")
        self.sheet.set_cell(prompt, "notes", f"{earlier_text} {note}".strip())
        self.save_spreadsheet()
        self.expected[prompt].notes.append(note)

    @rule(prompt=prompts, typed=decisions)
    def type_decision(self, prompt, typed):
        expected = self.expected[prompt]
        shown = self.sheet.rows[prompt]["decision"]
        self.sheet.set_cell(prompt, "decision", typed)
        self.save_spreadsheet()
        current = expected.decisions[-1]
        if typed in (shown, current):
            return
        row = self.read_row(prompt)
        if self.sheet_versions[prompt] != expected.version:
            assert typed in row["lapsed"] + row["conflict"]
            expected.action = "check" if typed else expected.action
        elif current in (shown, ""):
            expected.decisions.append(typed)
        else:
            assert typed in row["conflict"]
            assert current in row["conflict"]
            expected.decisions.append("discard" if typed == "discard" else current)

    @rule(prompt=prompts, directory=st.sampled_from(["s0", "s1", "s2"]))
    def rename(self, prompt, directory):
        self.close_review()
        new_path = Path(directory, f"{next(self.numbers)}.ult")
        rename_recording(self.get_path(prompt), self.clinic.recordings / new_path)
        self.expected[prompt].path = new_path
        self.is_synchronised = False

    @rule()
    def move_project(self):
        self.close_review()
        self.clinic = Clinic(self.clinic.directory.rename(self.parent / str(next(self.numbers))))

    @precondition(lambda self: self.is_synchronised)
    @rule(prompt=prompts, is_interrupted=st.booleans())
    def export_again(self, prompt, is_interrupted):
        self.close_review()
        expected = self.expected[prompt]
        expected.version = next(self.numbers)
        write_recording(self.get_path(prompt), prompt, seed=expected.version)
        expected.files = self.read_files(prompt)
        if is_interrupted:
            assert self.clinic.sync_until_interrupt(0)
        self.sync()
        if expected.decisions[-1]:
            assert self.read_row(prompt)["lapsed"] == expected.decisions[-1]
            expected.action = "check"
        expected.decisions = [""]

    @rule()
    def sync(self):
        self.close_review()
        self.clinic.sync()
        self.is_synchronised = True

    @rule()
    def delete_report_and_sync(self):
        self.close_review()
        self.clinic.report.unlink()
        self.sync()

    @rule(estimate_count=st.integers(0, 3))
    def interrupt_sync(self, estimate_count):
        self.close_review()
        search_range_ms = (-1000, 1000 + next(self.numbers))
        assert self.clinic.sync_until_interrupt(estimate_count, search_range_ms=search_range_ms)

    @rule()
    def interrupt_apply(self):
        def interrupt(count, total):
            raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            apply_report(self.clinic.report, self.clinic.data_set, progress=interrupt)

    @rule()
    def apply(self):
        if self.review:
            self.review.apply(self.clinic.data_set)
        else:
            self.clinic.apply()
        # A copy may have frames inserted, so its first frame identifies it.
        copies = [path.read_bytes()[:64] for path in self.clinic.data_set.rglob("*.ult")]
        for expected in self.expected.values():
            copy_count = copies.count(expected.files[".ult"][:64])
            if self.is_synchronised or not expected.is_in_data_set:
                assert copy_count == expected.is_in_data_set
        if self.is_synchronised:
            assert len(copies) == sum(each.is_in_data_set for each in self.expected.values())

    @invariant()
    def check_decisions_and_notes(self):
        rows = read_report(self.clinic.report).to_dict("records")
        assert sorted(row["prompt"] for row in rows) == sorted(RECORDINGS)
        for row in rows:
            expected = self.expected[row["prompt"]]
            assert row["decision"] == expected.decisions[-1]
            assert all(note in row["notes"] for note in expected.notes)

    @invariant()
    def check_originals(self):
        for prompt, expected in self.expected.items():
            assert self.read_files(prompt) == expected.files


TestProject = ProjectMachine.TestCase
TestProject.settings = settings(settings.default, max_examples=10, stateful_step_count=25)
