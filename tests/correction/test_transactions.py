"""A recording's files are replaced together, whatever fails and whenever a run is killed."""

import errno
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync.correction import Origin, OutputWriter
from sklearn_ultrasync.correction._origins import find_root, mirror_directories
from sklearn_ultrasync.exceptions import RecordingWarning, UsageError
from sklearn_ultrasync.io import check_output_directory, find_report_outputs, list_output_files
from tests.correction.helpers import hold_open

NAMES = ("a.mp4", "a.wav", "a.TextGrid")


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "in/a.mp4"
    path.parent.mkdir()
    path.write_bytes(b"original")
    return path


def open_writer(directory, *recordings, content="signals", report_id="report"):
    origins = [Origin(path, content) for path in recordings]
    return OutputWriter(directory, "copy", origins, report_id=report_id, is_copy=True)


def make_files(version, names=NAMES):
    return {name: lambda path: path.write_bytes(version.encode()) for name in names}


def write_version(directory, recording, version, **keywords):
    with open_writer(directory, recording, **keywords) as writer:
        writer.write_files(recording, make_files(version), inputs=version)


def read_files(directory):
    """Return the text of all files but the log, hidden ones too."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {
        path.relative_to(directory).as_posix(): path.read_text(encoding="utf-8")
        for path in paths
        if path.name != ".ultrasync-log"
    }


@contextmanager
def snapshot_each_move(directory, snapshots):
    """Copy `directory` before and after each rename, as a kill at that moment would leave it."""
    replace_file = os.replace

    def take_snapshot():
        target = directory.with_name(f"snapshot{len(snapshots)}")
        ignore = shutil.ignore_patterns(".ultrasync-lock")
        snapshots.append(shutil.copytree(directory, target, ignore=ignore))

    def replace_and_copy(source, destination):
        take_snapshot()
        replace_file(source, destination)
        take_snapshot()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", replace_and_copy)
        yield


@pytest.mark.parametrize("held_name", NAMES)
def test_file_that_is_held_open_leaves_all_old_files(recording, tmp_path, held_name):
    directory = tmp_path / "out"
    write_version(directory, recording, "old")
    with hold_open(directory / held_name), pytest.raises(OSError, match="Close any program"):
        write_version(directory, recording, "new")
    assert read_files(directory) == dict.fromkeys(NAMES, "old")
    write_version(directory, recording, "new")
    assert read_files(directory) == dict.fromkeys(NAMES, "new")


def test_failing_writer_leaves_all_old_files(recording, tmp_path):
    def fail(path):
        raise OSError(errno.EIO, "Broken")

    write_version(tmp_path / "out", recording, "old")
    with (
        open_writer(tmp_path / "out", recording) as writer,
        pytest.raises(OSError, match=r"a\.wav: cannot be written\. Broken"),
    ):
        writer.write_files(recording, make_files("new") | {"a.wav": fail})
    assert read_files(tmp_path / "out") == dict.fromkeys(NAMES, "old")


@pytest.mark.parametrize("next_version", ["old", "new", None])
def test_run_after_a_kill_at_any_moment_repairs_the_directory(recording, tmp_path, next_version):
    write_version(tmp_path / "out", recording, "old")
    snapshots = []
    with snapshot_each_move(tmp_path / "out", snapshots):
        write_version(tmp_path / "out", recording, "new")
    assert len(snapshots) >= 4 * len(NAMES)
    for snapshot in snapshots:
        visible = {name: text for name, text in read_files(snapshot).items() if name in NAMES}
        assert len(set(visible.values())) <= 1
        assert "a.mp4" not in visible or len(visible) == len(NAMES)
        with open_writer(snapshot, recording) as writer:
            if next_version:
                writer.write_files(recording, make_files(next_version), inputs=next_version)
            writer.remove_stale_outputs()
        assert read_files(snapshot) == (dict.fromkeys(NAMES, next_version) if next_version else {})


def test_edited_file_is_neither_replaced_nor_removed(recording, tmp_path):
    directory = tmp_path / "out"
    write_version(directory, recording, "old")
    (directory / "a.TextGrid").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match=r"a\.TextGrid already exists"):
        write_version(directory, recording, "new")
    with open_writer(directory, recording) as writer:
        writer.remove_outputs(recording)
        with pytest.raises(FileExistsError, match=r"a\.TextGrid is not a result"):
            writer.check_removed(recording)
    assert read_files(directory) == {"a.TextGrid": "mine"}


def test_only_copy_is_renamed_and_is_deleted_once_its_original_is_back(recording, tmp_path):
    directory = tmp_path / "out"
    write_version(directory, recording, "old")
    with (
        pytest.warns(RecordingWarning, match="withdrawn but not deleted"),
        open_writer(directory, recording, content="other signals") as writer,
    ):
        writer.remove_stale_outputs()
    assert read_files(directory) == {f"{name}.outdated": "old" for name in NAMES}
    with open_writer(directory, recording) as writer:
        writer.remove_stale_outputs()
    assert read_files(directory) == {}


def test_file_that_two_recordings_share_stays_until_both_are_removed(recording, tmp_path):
    other = recording.with_suffix(".mkv")
    origins = [Origin(recording, "first"), Origin(other, "second")]
    with OutputWriter(tmp_path / "out", "copy", origins) as writer:
        for path in (recording, other):
            writer.write_files(path, make_files("x", [path.name, "a.wav"]))
    for path, expected in ((recording, ["a.mkv", "a.wav"]), (other, [])):
        with OutputWriter(tmp_path / "out", "copy", origins) as writer:
            writer.remove_outputs(path)
        assert sorted(read_files(tmp_path / "out")) == expected


def test_outputs_of_another_report_are_left_alone(recording, tmp_path):
    write_version(tmp_path / "out", recording, "old")
    other = tmp_path / "other/a.mp4"
    with pytest.raises(FileExistsError):
        write_version(tmp_path / "out", other, "new", content="other", report_id="other")
    copies = {tmp_path / "out" / name for name in NAMES}
    assert list_output_files(tmp_path / "out") == copies
    assert find_report_outputs([recording, *copies], "report") == copies
    assert find_report_outputs(copies, "other") == set()


def test_second_writer_of_a_directory_is_refused(recording, tmp_path):
    with open_writer(tmp_path / "out", recording), pytest.raises(UsageError, match="Another run"):
        write_version(tmp_path / "out", recording, "new")


def test_log_cannot_name_a_file_outside_its_directory(recording, tmp_path):
    write_version(tmp_path / "out", recording, "original")
    log = tmp_path / "out/.ultrasync-log"
    log.write_bytes(log.read_bytes().replace(b'"a.wav"', b'"../in/a.mp4"'))
    with open_writer(tmp_path / "out", recording) as writer:
        writer.remove_stale_outputs()
    assert recording.read_bytes() == b"original"


def test_log_of_a_later_release_is_refused(recording, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.ultrasync-log").write_bytes(b'{"version": 3}')
    with pytest.raises(UsageError, match="later release"):
        write_version(tmp_path / "out", recording, "new")


def test_directory_that_differs_only_in_case_holds_the_recordings(tmp_path, monkeypatch):
    recording = tmp_path / "Loops/a.mp4"
    recording.parent.mkdir()
    recording.write_bytes(b"original")
    alias = tmp_path / "loops"
    if not alias.exists():  # simulate a volume that ignores case
        alias.mkdir()
        get_status = os.stat

        def get_aliased_status(path, **keywords):
            return get_status(recording.parent if Path(path) == alias else path, **keywords)

        monkeypatch.setattr(os, "stat", get_aliased_status)
    with pytest.raises(UsageError, match="holds the recordings"):
        check_output_directory(alias, [recording.parent])
    with pytest.raises(FileExistsError, match="holds recordings"):
        write_version(alias, recording, "original")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX modes")
def test_outputs_are_no_more_readable_than_any_source(recording, tmp_path):
    labels = recording.with_suffix(".TextGrid")
    labels.touch(0o600)
    with open_writer(tmp_path / "out", recording) as writer:
        writer.write_files(recording, make_files("new"), sources=[labels])
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "out").iterdir()} == {0o600}


@given(
    st.lists(
        st.tuples(st.sampled_from(["C:/", "D:/", "//server/share/"]), st.text("ab/", max_size=5)),
        min_size=1,
        max_size=5,
    )
)
def test_recordings_on_several_drives_get_distinct_relative_directories(parts):
    paths = [PureWindowsPath(drive + name.strip("/"), "x.ult") for drive, name in parts]
    directories = {path.parent for path in paths}
    mirrored = mirror_directories(directories, find_root(paths))
    assert len(set(mirrored.values())) == len(directories)
    assert not any(PureWindowsPath(path).anchor for path in mirrored.values())
