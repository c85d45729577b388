"""After ``apply``, a data set is what the report says, whatever happened before."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from sklearn_ultrasync.correction import OutputWriter, write_frame_times
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.exceptions import RecordingWarning, UsageError
from sklearn_ultrasync.io import read_labels
from sklearn_ultrasync.report import apply_report, decide, open_project
from tests.correction.helpers import hold_open
from tests.helpers import (
    hash_files,
    list_visible_files,
    make_video_utterance,
    render_screens,
    run_cli,
    write_video,
)
from tests.io.test_aaa_copies import SPLINE_HEADER
from tests.io.test_elan import ELAN_TEXT

STORED = Path(__file__).parents[1] / "stored"
INCLUDED = ["sim01/001B", "sim01/003B", "sim01/004B", "sim02/001B", "sim02/002B", "sim02/003B"]
LAPSED = "sim02/003B"  # its decision has lapsed, so it needs a look after the next sync


@pytest.fixture
def project(tmp_path):
    """Seven recordings, of which one is discarded, with the outputs of release 0.4."""
    return shutil.copytree(STORED / "project-v2", tmp_path / "project")


def apply(project, name="set"):
    return apply_report(project / "report.csv", project / name).set_index("path")


def decide_one(project, stem, decision):
    decide(project / "report.csv", {project / "recordings" / f"{stem}.ult": decision})


def sync(project):
    arguments = ("sync", project / "recordings", "--output", project / "report.csv", "--jobs", 1)
    assert run_cli(*arguments) == 0


def rename_recording(project, old_stem, new_stem):
    for path in (project / "recordings").glob(f"{old_stem}.*"):
        path.rename(project / "recordings" / f"{new_stem}{path.suffix}")


def assert_holds_exactly(directory, stems):
    names = [f"{stem}.{suffix}" for stem in stems for suffix in ("param", "txt", "ult", "wav")]
    actual = [path.relative_to(directory).as_posix() for path in hash_files(directory)]
    assert sorted(actual) == sorted([".ultrasync-log", "manifest.csv", *names])
    manifest = pd.read_csv(directory / "manifest.csv")
    assert manifest["path"].is_unique
    assert sorted(manifest["output"].dropna()) == sorted(f"{stem}.ult" for stem in stems)


def write_times(project):
    rows = open_project(project / "report.csv").rows
    X = load_utterances(project / "recordings")
    results = write_frame_times(X, pd.DataFrame(rows), project / "times")
    assert set(results["error"]) == {""}


def test_discard_after_a_move_deletes_the_copy(project, tmp_path):
    apply(project)
    moved = project.rename(tmp_path / "moved")
    decide_one(moved, "sim01/004B", "discard")
    apply(moved)
    assert_holds_exactly(moved / "set", set(INCLUDED) - {"sim01/004B"})


def test_copies_follow_renamed_and_swapped_recordings(project):
    apply(project)
    rename_recording(project, "sim01/001B", "sim02/new")
    rename_recording(project, "sim02/002B", "sim01/001B")
    sync(project)
    decide_one(project, "sim02/new", "discard")
    manifest = apply(project)
    assert_holds_exactly(project / "set", set(INCLUDED) - {"sim02/002B", LAPSED})
    assert manifest["new_ms"]["sim01/001B.ult"] == 412.5


def test_copy_of_a_deleted_recording_is_withdrawn_but_not_deleted(project):
    apply(project)
    for path in (project / "recordings").glob("sim01/003B.*"):
        path.unlink()
    sync(project)
    with pytest.warns(RecordingWarning, match="withdrawn but not deleted"):
        apply(project)
    assert (project / "set/sim01/003B.ult.outdated").exists()
    assert "sim01/003B.ult" not in list_visible_files(project / "set")
    assert "sim01/003B.ult" not in set(pd.read_csv(project / "set/manifest.csv")["output"])


def test_copy_of_a_missing_recording_stays_until_its_decision_changes(project):
    apply(project)
    (project / "recordings/sim01/001B.ult").rename(project / "away")
    assert apply(project)["result"]["sim01/001B.ult"] == "failed"
    assert_holds_exactly(project / "set", INCLUDED)
    decide_one(project, "sim01/001B", 100)
    with pytest.warns(RecordingWarning, match="withdrawn"):
        assert apply(project)["output"]["sim01/001B.ult"] == ""
    (project / "away").rename(project / "recordings/sim01/001B.ult")
    apply(project)
    assert_holds_exactly(project / "set", INCLUDED)


def test_discard_holds_after_the_report_has_turned_to_other_recordings(project, export):
    apply(project)
    decide_one(project, "sim01/001B", "discard")
    assert run_cli("sync", export.parent, "--output", project / "report.csv") == 0
    apply(project)
    assert_holds_exactly(project / "set", ["001B", *INCLUDED[1:]])


def test_typed_offset_outside_the_audio_is_named(project):
    report = project / "report.csv"
    report.write_bytes(report.read_bytes().replace(b",412.5,", b",30000,"))
    assert "outside its sound" in apply(project)["reason"]["sim02/002B.ult"]


def test_copied_project_writes_nothing_again(project, tmp_path, monkeypatch):
    expected = apply(project)
    for path in (project / "set").rglob("*.ult"):
        path.touch()
    moved = shutil.move(project, tmp_path / "moved")
    monkeypatch.delattr(OutputWriter, "write_files")
    pd.testing.assert_frame_equal(apply(Path(moved)), expected)


def test_manifest_is_true_after_an_interrupt(project):
    def interrupt(count, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        apply_report(project / "report.csv", project / "set", progress=interrupt)
    assert_holds_exactly(project / "set", INCLUDED[:1])
    results = list(pd.read_csv(project / "set/manifest.csv")["result"])
    assert results == ["corrected", "left out", *["failed"] * 5]


def test_file_that_is_held_open_fails_only_its_recording(project):
    apply(project)
    before = hash_files(project / "set/sim01")
    decide_one(project, "sim01/004B", 900)
    decide_one(project, "sim02/001B", "discard")
    with hold_open(project / "set/sim01/004B.param"):
        manifest = apply(project)
    assert hash_files(project / "set/sim01") == before
    assert manifest["result"]["sim01/004B.ult"] == "failed"
    assert "Close any program" in manifest["reason"]["sim01/004B.ult"]
    assert apply(project)["new_ms"]["sim01/004B.ult"] == 900
    assert_holds_exactly(project / "set", set(INCLUDED) - {"sim02/001B"})


def test_manifest_that_is_held_open_stops_the_run_before_any_change(project):
    apply(project)
    decide_one(project, "sim01/001B", "discard")
    with hold_open(project / "set/manifest.csv"), pytest.raises(OSError, match="Close any program"):
        apply(project)
    assert_holds_exactly(project / "set", INCLUDED)


def test_edited_manifest_is_not_replaced(project):
    apply(project)
    (project / "set/manifest.csv").write_bytes(b"mine")
    with pytest.raises(UsageError, match="not as this program left it"):
        apply(project)


def test_manifest_has_no_absolute_path_and_lists_omitted_files(project, tmp_path):
    sync(project)
    (project / "recordings/sim01/003B.wav").write_bytes(b"junk")
    (project / "recordings/sim02/001B.ult").unlink()
    for name in ("001B.mp4", "001B_notes.docx", "001Bis.docx"):
        (project / "recordings/sim01" / name).write_bytes(b"junk")
    (project / "recordings/sim01/all.csv").write_text(SPLINE_HEADER, encoding="utf-8")
    manifest = apply(project)
    assert list(manifest["result"]).count("failed") == 2
    expected = {"001B.mp4 | 001B_notes.docx | all.csv", "all.csv", ""}
    assert set(manifest["left_behind"]) == expected
    row = open_project(project / "report.csv").rows[0]
    assert row["model"]
    assert list(manifest.iloc[0][["model", "version"]]) == [row["model"], row["version"]]
    for name in ("manifest.csv", ".ultrasync-log"):
        assert tmp_path.name not in (project / "set" / name).read_text(encoding="utf-8")


def test_data_set_inside_the_recordings_is_not_input(project):
    apply(project, "recordings/set")
    assert len(load_utterances(project / "recordings")) == 7
    assert len(load_utterances(project / "recordings/set")) == 6


def test_moved_data_set_of_release_0_4_migrates(project):
    directory = project / "synchronised"
    (directory / "sim01/.ultrasync-0123456789abcdef.tmp").write_bytes(b"left by a kill")
    decide_one(project, "sim01/004B", "discard")
    decide_one(project, "sim02/002B", 300)
    apply(project, "synchronised")
    assert_holds_exactly(directory, set(INCLUDED) - {"sim01/004B"})
    assert load_utterances(directory / "sim02/002B.ult")[0].offset_ms == 300


def test_data_set_of_release_0_4_follows_a_renamed_recording(project):
    rename_recording(project, "sim01/003B", "sim01/new")
    sync(project)
    decide_one(project, "sim01/new", "discard")
    apply(project, "synchronised")
    assert_holds_exactly(project / "synchronised", set(INCLUDED) - {"sim01/003B", LAPSED})


def test_moved_frame_times_of_release_0_4_migrate_to_resolved_times(project):
    decide_one(project, "sim01/001B", "discard")
    write_times(project)
    names = [f"{stem}.frames.{suffix}" for stem in INCLUDED[1:] for suffix in ("TextGrid", "csv")]
    assert list_visible_files(project / "times") == names
    assert [path.name for path in (project / "times").glob(".*")] == [".ultrasync-log"]
    kept_times_s = pd.read_csv(project / "times/sim01/003B.frames.csv")["time_s"]
    assert kept_times_s[0] == 0.48358  # the stored offset, and not the estimate of 486.1 ms


def test_stored_log_identifies_a_renamed_recording_by_content(project):
    directory = shutil.copytree(STORED / "data-set-v3", project / "set")
    rename_recording(project, "sim02/002B", "sim02/new")
    sync(project)
    decide_one(project, "sim02/new", "discard")
    apply(project)
    assert_holds_exactly(directory, set(INCLUDED) - {"sim02/002B", LAPSED})


def test_unfinished_sync_is_named(project, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt
        yield

    with monkeypatch.context() as patch:
        patch.setattr("sklearn_ultrasync.OffsetPredictor.iter_estimates", interrupt)
        (project / "recordings/sim02/003B.ult").write_bytes(bytes(384 * 50))
        assert run_cli("sync", project / "recordings", "--output", project / "report.csv") == 130
    assert run_cli("apply", project / "report.csv", "--output", project / "set") == 1
    assert "did not finish" in capsys.readouterr().out


def test_elan_file_of_a_video_links_the_copy(tmp_path):
    clip = make_video_utterance(fps=25, seconds=2)
    video = write_video(
        tmp_path / "recordings/my a.mp4", render_screens(clip), 25, clip.read_audio()
    )
    video.with_suffix(".eaf").write_text(ELAN_TEXT, encoding="utf-8")
    video.with_suffix(".lab").write_text("0.5,1.2,a transcript", encoding="utf-8")
    sync(tmp_path)
    decide(tmp_path / "report.csv", {video: -500})
    with pytest.warns(RecordingWarning, match="Not copied"):
        entry = apply(tmp_path).iloc[0]
    assert entry["result"] == "corrected"
    assert entry["left_behind"] == "my a.lab"
    assert entry["warnings"].startswith("Not copied: my a.lab: line 1")
    assert read_labels(tmp_path / "set/my a.eaf")[0].start == pytest.approx(1.5, abs=0.03)
    assert b' MEDIA_URL="./my a.mp4"' in (tmp_path / "set/my a.eaf").read_bytes()


def test_apply_imports_no_machine_learning_library(project):
    code = (
        "import sys; from sklearn_ultrasync.cli import main; "
        "code = main(sys.argv[1:]); print(*sys.modules); sys.exit(code)"
    )
    arguments = ["apply", project / "report.csv", "--output", project / "set"]
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], encoding="utf-8")
    assert not {"torch", "sklearn"} & set(output.split())
