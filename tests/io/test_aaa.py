"""AAA exports: parameter, prompt and .ult files."""

import os
import pickle
import shutil
import sys
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sklearn_ultrasync import RecordingError
from sklearn_ultrasync.alignment import TimeMap
from sklearn_ultrasync.datasets import (
    load_utterances,
)
from sklearn_ultrasync.exceptions import RecordingWarning
from sklearn_ultrasync.io import (
    TimingCorrection,
    format_corrected_parameters,
    get_format,
    read_labels,
    read_parameters,
    read_prompt,
)
from tests.helpers import (
    estimate_one,
    list_visible_files,
    run_cli,
)
from tests.io.helpers import ENCODERS, edit_parameters

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_ultrasync.exceptions.RecordingWarning")


PARAMETER_TEXT = (
    "NumVectors=63\nPixPerVector=412\nZeroOffset=50\nBitsPerPixel=8\nAngle=0.038\n"
    "FramesPerSec=121.487\nTimeInSecsOfFirstFrame=0.48857\n"
)


@pytest.mark.parametrize("variant", ENCODERS)
def test_parameter_variants_parse_equally_and_survive_correction(tmp_path, variant):
    path = tmp_path / "a.param"
    path.write_bytes(ENCODERS[variant](PARAMETER_TEXT))
    encode = ENCODERS["clean" if variant == "unknown keys" else variant]
    actual = read_parameters(path)
    assert actual.scanlines == 63
    assert actual.samples == 412
    assert actual.fps == 121.487
    assert actual.offset_ms == 488.57
    assert format_corrected_parameters(path, -1234.5) == encode(
        PARAMETER_TEXT.replace("0.48857", "-1.23450")
    )
    both = PARAMETER_TEXT.replace("0.48857", "0.00000").replace("121.487", "120.000")
    assert format_corrected_parameters(path, 0, fps=120) == encode(both)


@given(
    st.floats(-60_000, 60_000), st.sampled_from(list(ENCODERS)), st.sampled_from(["", "=", "=?"])
)
def test_corrected_offset_round_trips_without_stored_offset(tmp_path_factory, ms, variant, rest):
    path = tmp_path_factory.mktemp("param") / "a.param"
    line = rest and f"TimeInSecsOfFirstFrame{rest}\n"
    path.write_bytes(
        ENCODERS[variant](PARAMETER_TEXT.replace("TimeInSecsOfFirstFrame=0.48857\n", line))
    )
    assert read_parameters(path).offset_ms is None
    path.write_bytes(format_corrected_parameters(path, ms))
    assert read_parameters(path).offset_ms == pytest.approx(ms, abs=0.006)
    assert read_parameters(path).fps == 121.487


@pytest.mark.parametrize(
    "names",
    [
        ("A.ULT", "A.PARAM", "A.WAV", "A.TXT"),
        ("é b.1.ult", "é b.1US.txt", "é b.1_Track0.wav", "é b.1.txt"),
        ("é.ult", unicodedata.normalize("NFD", "é.param"), "é.wav", "é.txt"),
        ("CATS.ult", "CATSUS.txt", "CATS.wav", "CATS.txt"),
        ("BUS.ult", "BUSUS.txt", "BUS.wav", "BUS.txt"),
        ("[a].ult", "[a].param", "[a].wav", "[a].txt"),
        pytest.param(
            ("[a]*.ult", "[a]*.param", "[a]*.wav", "[a]*.txt"),
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids * in names"),
        ),
    ],
)
def test_sidecars_match_regardless_of_case_and_normal_form(export, model, reference_row, names):
    for suffix, name in zip((".ult", ".param", ".wav", ".txt"), names, strict=True):
        export.with_suffix(suffix).rename(export.parent / name)
    stem = Path(names[0]).stem
    for junk in (f"._{names[0]}", f"{stem}_Track1.wav", f"{stem}.sync", f"{stem}.mp4"):
        (export.parent / junk).write_bytes(b"junk")
    report = model.estimate(load_utterances(export.parent))
    assert (
        report.drop(columns=["path", "sound"]).iloc[0].equals(reference_row.drop(["path", "sound"]))
    )
    assert len(report) == 1


@pytest.mark.parametrize(
    ("content", "prompt"),
    [
        (None, ""),
        (b"", ""),
        ("Füße\r\n5/22/2019 12:35:56 PM\r\nJane Client".encode("cp1252"), "Füße"),
        ("Füße\n22 May 2019 12.35.56\nJane Client".encode("utf-16"), "Füße"),
        (b"\n2019-05-22\nJane Client", ""),
        (b"22/05/2019 12:00\nJane Client, 7", ""),
        (b"Jane Client", ""),
    ],
)
def test_prompt_is_read_only_from_aaa_layout(export, model, reference_row, content, prompt):
    export.with_suffix(".txt").unlink()
    if content is not None:
        export.with_suffix(".txt").write_bytes(content)
    row = estimate_one(model, export)
    assert row["offset_ms"] == reference_row["offset_ms"]
    assert row["prompt"] == prompt


@pytest.mark.parametrize("line", ["", "TimeInSecsOfFirstFrame=1.5", "TimeInSecsOfFirstFrame=nan"])
def test_estimate_is_independent_of_stored_offset(export, model, reference_row, line):
    edit_parameters(
        export, export.with_suffix(".param").read_text(encoding="utf-8").splitlines()[-1], line
    )
    row = estimate_one(model, export)
    assert row["offset_ms"] == reference_row["offset_ms"]
    assert row["confidence"] == reference_row["confidence"]
    assert reference_row["action"] == "keep"
    assert row["action"] == "correct"


def test_partial_last_frame_is_skipped_with_warning(export, model, reference_row):
    export.write_bytes(export.read_bytes() + bytes(1000))
    with pytest.warns(RecordingWarning, match="last frame is incomplete"):
        assert estimate_one(model, export)["offset_ms"] == reference_row["offset_ms"]


DAMAGE_BY_CAUSE = {
    "no audio": lambda ult: ult.with_suffix(".wav").unlink(),
    "no parameter file": lambda ult: ult.with_suffix(".param").unlink(),
    "001B.ult: it is empty": lambda ult: ult.write_bytes(b""),
    "001B.wav: it is empty": lambda ult: ult.with_suffix(".wav").write_bytes(b""),
    "001B.wav: cannot be read": lambda ult: ult.with_suffix(".wav").write_bytes(b"junk" * 99),
    "parameter file is empty": lambda ult: ult.with_suffix(".param").write_bytes(b""),
    "BitsPerPixel is 16": lambda ult: edit_parameters(ult, "BitsPerPixel=8", "BitsPerPixel=16"),
    "not '0'": lambda ult: edit_parameters(ult, "121.500", "0"),
    "not 'fast'": lambda ult: edit_parameters(ult, "121.500", "fast"),
    "not '60' and '121.500'": lambda ult: edit_parameters(ult, "Kind=0", "FramesPerSec=60"),
    "no line NumVectors": lambda ult: edit_parameters(ult, "NumVectors", "Vectors"),
    "does not fit frames of 64 x 138": lambda ult: edit_parameters(ult, "=63", "=64"),
    "does not fit frames of 63 x 256": lambda ult: edit_parameters(ult, "=138", "=256"),
    "does not fit frames of 63 x 138": lambda ult: ult.write_bytes(bytes(100)),
    "scanlines is outside the limits": lambda ult: edit_parameters(ult, "=63", "=1000000000"),
    "the limit is 60": lambda ult: os.truncate(ult, 63 * 138 * 122 * 3700),
    "not finite": lambda ult: soundfile.write(
        ult.with_suffix(".wav"), [np.nan] * 9, 22050, "FLOAT"
    ),
}


@pytest.mark.parametrize(("cause", "damage"), DAMAGE_BY_CAUSE.items(), ids=DAMAGE_BY_CAUSE)
def test_damaged_export_reports_cause_and_batch_continues(export, corpus, model, cause, damage):
    damage(export)
    X = load_utterances(export) + load_utterances(corpus / "sim02/001B.ult")
    report = model.estimate(X)
    assert list(report["status"]) == ["error", "ok"]
    assert cause in report["reason"][0]
    assert str(export.with_suffix("")) in report["reason"][0]


def test_loading_is_lazy(export):
    for suffix in (".ult", ".wav"):
        export.with_suffix(suffix).write_bytes(b"not a signal")
    (utterance,) = load_utterances(export.parent)
    assert len(pickle.dumps(utterance)) < 2000
    with pytest.raises(RecordingError):
        utterance.read_frames()


def test_missing_ult_file_is_reported(export, model):
    export.unlink()
    assert "001B.ult is needed" in estimate_one(model, export.parent)["reason"]


def test_only_uncorrected_ultrasuite_cleft_offsets_are_untrusted(export, tmp_path):
    custom = shutil.copytree(export.parent, tmp_path / "clinic/Cleft/child1")
    assert [(u.dataset, u.trusted) for u in load_utterances(custom)] == [("", True)]
    real = shutil.copytree(export.parent, tmp_path / "core-cleft/core/01M/Single")
    *lines, _ = (real / "001B.param").read_text(encoding="utf-8").splitlines()
    (real / "001B.param").write_text("\n".join([*lines, "TimeInSecsOfFirstFrame=1.9"]))
    assert not load_utterances(real)[0].trusted
    assert run_cli("sync", real, "--write-corrected", tmp_path / "new") == 0
    shutil.copy(tmp_path / "new/001B.param", real)
    assert load_utterances(real)[0].trusted
    assert "OffsetCorrected" not in (real / "001B.param").read_text(encoding="utf-8")


def test_largest_frame_shape_has_bounded_memory(export):
    path = export.with_suffix(".param")
    path.write_text("NumVectors=1024\nPixPerVector=8192\nFramesPerSec=5")
    frame = np.random.default_rng(0).integers(256, size=1024 * 8192, dtype=np.uint8)
    export.write_bytes(np.resize(frame, 50_000_000))
    tracemalloc.start()
    frame_count = sum(map(len, load_utterances(export)[0].ultrasound.iter_blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frame_count == 5
    assert peak < 150000000


@pytest.mark.parametrize("correction", [None, TimingCorrection(TimeMap(250))])
def test_complete_export_has_aaa_layout_without_client_name(export, tmp_path, correction):
    (original,) = load_utterances(export)
    audio = original.read_audio()
    stem = export.with_suffix("")
    parameters = export.with_suffix(".param").read_text(encoding="utf-8").replace(".", ",").lower()
    Path(f"{stem}US.txt").write_text(f"Owner=Jane Client\n{parameters}", "utf-16")
    Path(f"{stem}.txt").write_text("a cat\n01/02/2020 10:11:12\nJane Client")
    Path(f"{stem}_Track1.lab").write_text("0 100 k\n")
    soundfile.write(f"{stem}_Track0.wav", 0 * audio, 22050)
    with soundfile.SoundFile(f"{stem}_Track1.wav", "w", 22050, 1) as file:
        file.artist = "Jane Client"
        file.write(audio)
    for suffix in (".param", ".wav"):
        export.with_suffix(suffix).unlink()
    (utterance,) = load_utterances(export)
    out = tmp_path / "out"
    out.mkdir()
    for name, write in get_format(utterance).make_full_copy_writers(utterance, correction).items():
        write(out / name)
    suffixes = ".lab", ".param", ".txt", ".ult", ".wav", "_Track0.wav"
    assert list_visible_files(out) == [f"001B{suffix}" for suffix in suffixes]
    assert not any(b"Client" in path.read_bytes() for path in out.iterdir())
    assert (out / "001B.param").read_bytes().startswith(b"NumVectors=")
    assert soundfile.read(out / "001B.wav")[0] == pytest.approx(audio, abs=1e-4)
    (copy,) = load_utterances(out)
    assert copy.prompt == "a cat"
    assert copy.offset_ms == (250 if correction else original.offset_ms)
    assert np.array_equal(copy.read_frames(), original.read_frames())


def test_real_metadata_files_parse(data):
    prompts = set()
    for path in (data / "metadata").iterdir():
        if path.suffix == ".TextGrid":
            assert len(read_labels(path)) > 5
        elif path.name.endswith((".param", "US.txt")):
            assert 81 < read_parameters(path).fps < 123
        else:
            prompts.add(read_prompt(path))
    assert {"test", "Augen", "packing Hague top guy"} < prompts
