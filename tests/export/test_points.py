import pytest

from sklearn_ultrasync.export import export_tokens
from sklearn_ultrasync.report import decide
from tests.export.helpers import (
    FRAME_COUNT,
    make_spline_rows,
    read_table,
    write_deeplabcut,
    write_recording,
    write_report,
    write_splines,
)


def export_points(report, output, points=None):
    summary = export_tokens(report, output, points=points)
    assert summary.errors == []
    return read_table(output / "points.csv")


@pytest.fixture
def homonyms(tmp_path):
    """Two speakers' recordings of one name, with different dates."""
    paths = []
    for seed, date in enumerate(["20/09/2016 16:15:06", "03.10.2016 09:00:01"]):
        path = write_recording(tmp_path / "study", f"s{seed + 1}", seed=seed)
        path.with_suffix(".txt").write_text(f"say car again\n{date}\nP1,", encoding="utf-8")
        paths.append(path)
    return paths


def test_splines_move_from_the_stored_offset_to_the_decided_one(report, recording, output):
    write_splines(recording.with_name("a_splines.csv"), make_spline_rows([10, 25]))
    assert export_points(report, output).to_numpy().tolist() == [
        ["s1/a.ult", 10, 0.6, "", "Tongue 01", 0, 10, "mm", 100],
        ["s1/a.ult", 10, 0.6, "", "Tongue 02", 10, 0, "mm", 50],
        ["s1/a.ult", 25, 0.9, "s1/a_002", "Tongue 01", 0, 25, "mm", 100],
        ["s1/a.ult", 25, 0.9, "s1/a_002", "Tongue 02", 10, 0, "mm", 50],
    ]


def test_no_output_has_the_client_or_the_date(report, recording, output):
    write_splines(recording.with_name("Jane Doe.csv"), make_spline_rows([10]))
    prompt_file = "say car again\n20/09/2016 16:15:06\nDoe, Jane"
    recording.with_suffix(".txt").write_text(prompt_file, encoding="utf-8")
    assert len(export_points(report, output)) == 2
    content = b"".join(path.read_bytes() for path in output.glob("*.csv"))
    assert not any(text in content for text in (b"Jane", b"Doe", b"2016", b"15:06"))


def test_session_export_is_split_by_date(tmp_path, homonyms, output):
    rows = make_spline_rows([1]) + make_spline_rows([2], "10/3/2016 9:00:01 AM")
    rows += make_spline_rows([3], "1/1/2017 9:00:01 AM")
    write_splines(tmp_path / "points/session.txt", rows)
    summary = export_tokens(write_report(tmp_path / "study"), output, points=tmp_path / "points")
    table = read_table(output / "points.csv")
    assert set(zip(table["path"], table["frame"], strict=True)) == {
        ("s1/a.ult", 1),
        ("s2/a.ult", 2),
    }
    assert "1 of its 3 recordings match none" in summary.notes[0]


def test_deeplabcut_rows_get_the_times_of_their_frames(report, recording, output):
    decide(report, {recording: "offset 400 ms | jump -100 ms at 0.99 s"})
    write_deeplabcut(recording.with_name("aDLC_resnet50_shuffle1.csv"))
    table = export_points(report, output)
    assert list(table["frame"]) == list(table["x"]) == list(range(FRAME_COUNT))
    assert table["time_s"][[49, 55]].tolist() == [1.38, 1.4]
    assert table["time_s"][50:55].isna().all()
    assert set(table["unit"]) == {"px"}


def test_table_of_labelled_images_is_matched_by_their_directory(report, tmp_path, output):
    images = [r"labeled-data\a\img0007.png", r"labeled-data\other\img0009.png"]
    write_deeplabcut(tmp_path / "points/machinelabels.csv", images)
    assert list(export_points(report, output, tmp_path / "points")["frame"]) == [7]


def test_filtered_table_replaces_the_raw_one(report, recording, output):
    write_deeplabcut(recording.with_name("aDLC_net.csv"), y=1)
    write_deeplabcut(recording.with_name("aDLC_net_filtered.csv"), y=2)
    assert set(export_points(report, output)["y"]) == {2}


def test_points_of_a_discarded_recording_go_to_no_other(tmp_path, homonyms, output):
    report = write_report(tmp_path / "study", {homonyms[0]: "discard", homonyms[1]: "stored"})
    write_deeplabcut(tmp_path / "points/s1/aDLC_net.csv", y=1)
    assert export_tokens(report, output, points=tmp_path / "points").point_count == 0
    write_deeplabcut(tmp_path / "points/s2/aDLC_net.csv", y=2)
    assert set(export_points(report, output, tmp_path / "points")["y"]) == {2}


def test_table_that_fits_two_recordings_is_an_error(tmp_path, homonyms, output):
    write_deeplabcut(tmp_path / "points/aDLC_net.csv")
    summary = export_tokens(write_report(tmp_path / "study"), output, points=tmp_path / "points")
    assert "could belong to" in summary.errors[0]
    assert summary.point_count == 0


@pytest.mark.parametrize("row_count", [FRAME_COUNT // 2, 2 * FRAME_COUNT])
def test_table_of_a_video_at_another_rate_is_an_error(report, recording, output, row_count):
    write_deeplabcut(recording.with_name("aDLC_net.csv"), range(row_count))
    summary = export_tokens(report, output)
    assert f"it has {row_count} frames" in summary.errors[0]
    assert summary.point_count == 0
    assert summary.token_count > 0


@pytest.mark.parametrize(
    ("frames", "message"),
    [([10, 10.4, 10.8], "closer together"), (range(90, 110), "10 of its 20 rows are outside")],
)
def test_splines_of_another_recording_are_an_error(report, recording, output, frames, message):
    write_splines(recording.with_name("a_splines.csv"), make_spline_rows(frames))
    summary = export_tokens(report, output)
    assert message in summary.errors[0]
    assert summary.point_count == 0


def test_contradictory_tables_are_an_error(report, recording, output):
    write_deeplabcut(recording.with_name("aDLC_first.csv"), y=1)
    write_deeplabcut(recording.with_name("aDLC_second.csv"), y=2)
    assert "Keep one of them" in export_tokens(report, output).errors[0]
