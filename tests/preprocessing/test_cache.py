"""The cache never serves stale features, and by default leaves no client's speech on disk."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV

from sklearn_ultrasync import OffsetPredictor, UltrasoundDecimator, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.io import UltFile
from sklearn_ultrasync.preprocessing import _cache
from tests.helpers import link_recordings, make_quick_pipeline, wait_until

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc or XDG_CACHE_HOME")

PREDICT_THEN_TRAIN_SCRIPT = """
import pathlib, sys
from sklearn_ultrasync import load_model, make_ultrasync_pipeline
from sklearn_ultrasync.datasets import load_utterances

X = load_utterances(sys.argv[1])
cache_root = pathlib.Path(sys.argv[2])
load_model().predict(X)
assert not list(cache_root.rglob("*.npy"))
len(make_ultrasync_pipeline("paper")[:-1].fit_transform(X))
assert list(cache_root.rglob("*.npy"))
"""

#: The parent never imports the package, and its pool kills the worker.
KILLED_WORKER_SCRIPT = """
import multiprocessing, pathlib, sys

def fill_cache():
    from sklearn_ultrasync import make_ultrasync_pipeline
    from sklearn_ultrasync.datasets import load_utterances
    len(make_ultrasync_pipeline("paper")[:-1].fit_transform(load_utterances(sys.argv[1])))

with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(fill_cache)
    assert list(pathlib.Path(sys.argv[2]).rglob("*.npy"))
"""


@pytest.fixture
def cache_root(tmp_path, monkeypatch):
    """The directory to which the temporary cache is redirected."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    return tmp_path


def list_entries(directory):
    return set(directory.rglob("*.npy"))


def read_frames(decimator, X):
    return decimator.transform(X)[0].ultrasound().values


def run_script(script, recording_path, cache_root):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache_root)}
    command = [sys.executable, "-c", script, recording_path, cache_root]
    subprocess.run(command, env=environment, check=True)


def test_only_training_writes_to_the_temporary_cache(cache_root, model, simulated):
    fitted = OffsetPredictor(make_quick_pipeline(1), calibrate=False).fit(simulated[:2])
    training_entries = list_entries(cache_root)
    assert len(training_entries) == 4
    for predictor in (model, fitted):
        predictor.predict(simulated[2:4])
        predictor.pipeline_.transform(simulated[2:4])
        predictor.pipeline_.score(simulated[2:4])
    assert list_entries(cache_root) == training_entries


def test_temporary_cache_stops_at_its_size_limit(cache_root, simulated, monkeypatch):
    monkeypatch.setattr(_cache, "MAX_TEMPORARY_BYTES", 1_000_000)
    pairs = make_quick_pipeline()[:-1].fit_transform(simulated)
    assert set(pairs.utterance_index) == set(range(len(simulated)))
    assert 500_000 < sum(path.stat().st_size for path in list_entries(cache_root)) < 1_002_000


@requires_linux
def test_entries_are_unmapped_before_deletion(cache_root, simulated, monkeypatch):
    def is_mapped():
        return str(cache_root) in Path("/proc/self/maps").read_text(encoding="utf-8")

    pairs = make_quick_pipeline()[:-1].fit_transform(simulated[:2])
    assert pairs[0]
    assert pairs[-1]
    assert is_mapped()
    mapped_at_deletion = []
    with monkeypatch.context() as patch:
        patch.setattr("shutil.rmtree", lambda *_, **__: mapped_at_deletion.append(is_mapped()))
        _cache._close_cache()
    assert mapped_at_deletion == [False]


@requires_linux
def test_temporary_cache_is_deleted_at_exit(export, tmp_path):
    run_script(PREDICT_THEN_TRAIN_SCRIPT, export, tmp_path)
    assert not list_entries(tmp_path)


@requires_linux
def test_temporary_cache_is_deleted_after_its_writer_is_killed(export, tmp_path):
    run_script(KILLED_WORKER_SCRIPT, export, tmp_path)
    wait_until(lambda: not list(tmp_path.glob("*/features/*")), seconds=20)


def test_modified_file_invalidates_its_entry(export, tmp_path):
    decimator = UltrasoundDecimator(cache=tmp_path / "cache")
    X = load_utterances(export)
    assert read_frames(decimator, X).any()
    original = export.stat()
    export.write_bytes(bytes(original.st_size))
    if os.name == "posix":  # elsewhere, stat has no change time that would reveal this
        os.utime(export, ns=(original.st_atime_ns, original.st_mtime_ns))
    assert not read_frames(decimator, X).any()


def test_changed_parameter_invalidates_the_entry(export, tmp_path):
    decimator = UltrasoundDecimator(cache=tmp_path / "cache")
    X = load_utterances(export)
    assert read_frames(decimator, X).shape[1:] == (63, 138)
    assert read_frames(decimator.set_params(shape=(9, 9)), X).shape[1:] == (9, 9)


@pytest.mark.parametrize("truncated_size", [0, 50, 500])
def test_truncated_entry_is_recomputed(export, tmp_path, truncated_size):
    decimator = UltrasoundDecimator(cache=tmp_path / "cache")
    X = load_utterances(export)
    expected = read_frames(decimator, X)
    (entry,) = (tmp_path / "cache").iterdir()
    os.truncate(entry, truncated_size)
    np.testing.assert_array_equal(read_frames(decimator, X), expected)


def test_invalid_cache_directory_fails_fit_but_not_transform(export):
    decimator = UltrasoundDecimator(cache=export / "cache")
    X = load_utterances(export)
    assert read_frames(decimator, X).any()
    with pytest.raises(FileExistsError if sys.platform == "win32" else NotADirectoryError):
        decimator.fit(X)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_grid_search_reads_each_file_once(corpus, tmp_path, monkeypatch, recipe):
    X = load_utterances(link_recordings(corpus, tmp_path, 1))[::2]
    iter_blocks = UltFile.iter_blocks
    read_paths = []

    def record_read(source):
        read_paths.append(source.path)
        return iter_blocks(source)

    monkeypatch.setattr(UltFile, "iter_blocks", record_read)
    pipeline = make_ultrasync_pipeline(recipe).set_params(
        decimator__shape=(36, 36), embedder__max_epochs=1
    )
    grid = {"pipeline__embedder__lr": [1e-3, 3e-3]}
    indices = np.arange(len(X))
    splits = [(indices, indices[:2])]
    GridSearchCV(OffsetPredictor(pipeline), grid, cv=splits, error_score="raise").fit(X)
    assert sorted(read_paths) == [utterance.path for utterance in X]


def test_worker_processes_share_the_temporary_directory():
    directories = Parallel(2)(delayed(_cache.get_temporary_directory)() for _ in range(2))
    assert directories == [_cache.get_temporary_directory()] * 2


def test_concurrent_writers_produce_one_valid_entry(corpus, tmp_path):
    X = load_utterances(corpus)
    cached = UltrasoundDecimator(cache=tmp_path).transform(X)
    uncached = UltrasoundDecimator(cache=False).transform(X)
    calls = (delayed(features.ultrasound)() for features in cached for _ in range(2))
    streams = Parallel(2, batch_size=1)(calls)
    for stream, features in zip(streams[1::2], uncached, strict=True):
        np.testing.assert_array_equal(stream.values, features.ultrasound().values)
    assert len(list(tmp_path.iterdir())) == len(X)
