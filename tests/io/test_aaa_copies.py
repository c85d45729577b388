"""Copies in AAA's layout have only listed fields, and splines on the corrected clock."""

import csv
import shutil
from datetime import datetime

import numpy as np
import pytest
import soundfile

from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.io import (
    TimingCorrection,
    get_format,
    is_spline_file,
    read_parameters,
    read_spline_table,
)
from sklearn_ultrasync.time_map import Break, TimeMap
from tests.io.helpers import ENCODERS, make_loop
from tests.io.test_dicom_frames import make_region
from tests.scanner import write_dicom

CORRECTION = TimingCorrection(TimeMap(250))
SPLINE_HEADER = (
    "Client Surname, given names\tDate and time of recording\tTime of sample in recording\tPrompt\t"
    'Hospital number\tNumber of points of spline "Tongue"\tR mm values of spline "Tongue"'
)


def write_copy(path, directory, method="make_full_copy_writers", correction=CORRECTION):
    (utterance,) = load_utterances(path)
    directory.mkdir()
    for name, write_file in getattr(get_format(utterance), method)(utterance, correction).items():
        write_file(directory / name)
    return directory


def write_splines(export, frame_indices, dates=("9/20/2016 4:15:06 PM",) * 2, variant="clean"):
    (utterance,) = load_utterances(export)
    times_s = utterance.offset_ms / 1000 + np.array(frame_indices) / utterance.fps
    lines = [
        f"Client, Jane\t{date}\t{time_s:.4f}\tJane's prompt\t4857773456\t2\t81.5\t82.25"
        for time_s, date in zip(times_s, dates, strict=True)
    ]
    path = export.with_name(f"{export.stem}_splines.csv")
    path.write_bytes(ENCODERS[variant]("\n".join([SPLINE_HEADER, *lines, ""])))
    return path


@pytest.mark.parametrize("method", ["make_full_copy_writers", "make_correction_writers"])
def test_only_aaas_own_parameters_are_copied(export, tmp_path, method):
    path = export.with_suffix(".param")
    lines = path.read_text(encoding="utf-8").splitlines()
    extra_lines = ["PatientID=4857773456", "DOB=20170304", "Client=Jane", "Jane", "Kind=Jane"]
    path.write_text("\n".join(extra_lines + lines), encoding="utf-8")
    copy = write_copy(export, tmp_path / "out", method) / path.name
    expected = [*lines[:-1], "TimeInSecsOfFirstFrame=0.25000"]
    assert copy.read_text(encoding="utf-8").splitlines() == expected


@pytest.mark.parametrize("correction", [None, CORRECTION])
def test_offset_with_the_former_mark_stays_trusted_without_the_key(export, tmp_path, correction):
    corpus = tmp_path / "core-cleft/core"
    directory = shutil.copytree(export.parent, corpus / "01M")
    assert not load_utterances(directory)[0].trusted
    with (directory / "001B.param").open("ab") as file:
        file.write(b"OffsetCorrected=1\r\n")
    assert load_utterances(directory)[0].trusted
    copy = write_copy(directory, corpus / "02M", correction=correction)
    assert b"OffsetCorrected" not in (copy / "001B.param").read_bytes()
    assert load_utterances(copy)[0].trusted


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_prompt_keeps_its_bytes(export, tmp_path, encoding):
    export.with_suffix(".txt").write_bytes("päivä\r\n01/02/2020 10:11:12\r\nP1,".encode(encoding))
    content = (write_copy(export, tmp_path / "out") / "001B.txt").read_bytes()
    assert content.startswith("päivä\r\n".encode(encoding))


@pytest.mark.parametrize("variant", ["clean", "crlf", "bom", "utf-16", "commas"])
@pytest.mark.parametrize("method", ["make_full_copy_writers", "make_correction_writers"])
def test_splines_get_corrected_times_and_no_personal_data(export, tmp_path, method, variant):
    assert is_spline_file(write_splines(export, [10, 200], variant=variant))
    correction = TimingCorrection(TimeMap(250, breaks=(Break(1, 500),)))
    directory = write_copy(export, tmp_path / "out", method, correction)
    table = read_spline_table(directory / "001B_splines.csv")
    fps = read_parameters(directory / "001B.param").fps
    assert table.times_s == pytest.approx([0.25 + 10 / fps, 0.75 + 200 / fps], abs=1e-4)
    prompt, prompt_date, _ = (directory / "001B.txt").read_text(encoding="utf-8").splitlines()
    client, date, _, *others = table.rows[0]
    assert [client, *others] == ["0,", prompt, "2", "81.5", "82.25"]
    timestamp = datetime.strptime(date, "%m/%d/%Y %I:%M:%S %p")
    assert timestamp == datetime.strptime(prompt_date, "%d/%m/%Y %H:%M:%S")
    assert timestamp.year < 2000


@pytest.mark.parametrize("separator", "\t;,")
def test_splines_that_a_spreadsheet_saved_equal_the_original(export, separator):
    path = write_splines(export, [10, 200])
    path.write_bytes(path.read_bytes().replace(b"Jane's", b'"Jane'))
    expected = read_spline_table(path)
    assert expected.get_cells("prompt") == ['"Jane prompt'] * 2
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = [["A title"], [*expected.header, ""], *expected.rows, ["", ""]]
        csv.writer(file, delimiter=separator).writerows(lines)
    actual = read_spline_table(path)
    assert actual.header == expected.header
    assert actual.rows == expected.rows


def test_each_recording_gets_its_own_placeholder_date(corpus, tmp_path):
    dates = set()
    utterances = load_utterances(corpus)
    for utterance in utterances:
        writers = get_format(utterance).make_full_copy_writers(utterance)
        writers[f"{utterance.name}.txt"](tmp_path / "a.txt")
        dates.add((tmp_path / "a.txt").read_bytes().splitlines()[1])
    assert len(dates) == len(utterances)


def test_splines_of_several_recordings_are_named_and_not_copied(export, tmp_path):
    write_splines(export, [10, 20], dates=["9/20/2016 4:15:06 PM", "9/20/2016 4:16:00 PM"])
    with pytest.warns(RecordingWarning, match="001B_splines.csv: .* several recordings"):
        directory = write_copy(export, tmp_path / "out")
    assert not (directory / "001B_splines.csv").exists()


def test_real_spline_export_keeps_every_number(data, export, tmp_path):
    path = shutil.copy(data / "points/File003_splines.csv", export.with_name("001B_splines.csv"))
    original = read_spline_table(path)
    copy = read_spline_table(write_copy(export, tmp_path / "out", correction=None) / path.name)
    assert copy.header == original.header
    assert [row[4:] for row in copy.rows] == [row[4:] for row in original.rows]
    assert list(copy.times_s) == list(original.times_s)


@pytest.mark.parametrize("mm_per_pixel", [0.5, None])
def test_dicom_copy_states_the_fans_depth_or_zero(tmp_path, mm_per_pixel):
    images, times_s, audio = make_loop()
    regions = [make_region()] if mm_per_pixel else []
    path = write_dicom(tmp_path / "a.dcm", images, times_s, SequenceOfUltrasoundRegions=regions)
    soundfile.write(tmp_path / "a.wav", audio, 22050)
    parameters = read_parameters(write_copy(path, tmp_path / "out") / "a.param")
    fan = load_utterances(path)[0].ultrasound.locate_fan()
    depth_mm = (fan.far - fan.near) * (mm_per_pixel or np.inf)
    assert parameters.samples_per_mm == pytest.approx((parameters.samples - 1) / depth_mm, abs=1e-3)
