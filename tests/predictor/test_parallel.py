"""Every execution path gives the estimates of a serial run, and releases its workers."""

import multiprocessing
import os
import sys
import threading

import joblib
import psutil
import pytest
import torch
from distributed import Client, LocalCluster
from joblib.parallel import ThreadingBackend
from sklearn.model_selection import cross_val_score

from sklearn_ultrasync import OffsetPredictor, load_model
from sklearn_ultrasync.datasets import load_utterances
from sklearn_ultrasync.distributed import dask_cluster
from sklearn_ultrasync.predictor import _parallel
from sklearn_ultrasync.progress import ProgressReporter
from tests.helpers import link_recordings, make_quick_pipeline, run_cli, start_command, wait_until

MODULE_OVERRIDES = [
    pytest.param({}, id="threads"),
    pytest.param({"_MAX_PARALLEL_DURATION_S": 4}, id="long-recordings"),
    pytest.param(
        # Earlier tests may have left idle threads, such as those of joblib's process pool.
        {"_MIN_FORK_RECORDINGS": 2, "_can_fork": lambda: True},
        id="fork",
        marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks"),
    ),
]


class CountingBackend(ThreadingBackend):
    """Declares itself a process backend, but runs its calls on threads, which start quickly."""

    uses_threads = False
    call_count = 0

    def submit(self, func, callback=None):
        self.call_count += 1
        return super().submit(func, callback)


def estimate_offsets(model, X, n_jobs):
    return [estimate.offset_ms for estimate in model.set_params(n_jobs=n_jobs).iter_estimates(X)]


@pytest.fixture(scope="module")
def serial_offsets(simulated):
    return estimate_offsets(load_model(), simulated, n_jobs=1)


@pytest.fixture(params=MODULE_OVERRIDES)
def execution_path(request, monkeypatch):
    for name, value in request.param.items():
        monkeypatch.setattr(_parallel, name, value)


@pytest.mark.usefixtures("execution_path")
def test_local_pool_matches_serial_run_and_releases_workers(model, simulated, serial_offsets):
    thread_count = threading.active_count()
    children = set(multiprocessing.active_children())
    torch_thread_count = torch.get_num_threads()

    assert estimate_offsets(model, simulated, n_jobs=2) == pytest.approx(serial_offsets, abs=0.11)
    abandoned = model.iter_estimates(simulated)
    next(abandoned)
    abandoned.close()

    assert threading.active_count() <= thread_count
    assert set(multiprocessing.active_children()) <= children
    assert torch.get_num_threads() == torch_thread_count


def test_two_threads_match_serial_run_and_restore_torch_threads(model, simulated, serial_offsets):
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        offsets = estimate_offsets(model, simulated[:2], n_jobs=1)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_thread_count)
    assert offsets == pytest.approx(serial_offsets[:2], abs=0.11)


def test_configured_joblib_backend_runs_the_estimates(model, simulated, serial_offsets):
    backend = CountingBackend()
    with joblib.parallel_config(backend):
        offsets = estimate_offsets(model, simulated[:3], n_jobs=2)
    assert backend.call_count == 3
    assert offsets == pytest.approx(serial_offsets[:3], abs=0.11)


def test_progress_bar_starts_no_thread_that_would_prevent_forking(monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    threads = set(threading.enumerate())
    with ProgressReporter("Testing", "recordings"):
        assert set(threading.enumerate()) <= threads


def test_serial_parallel_and_dask_reports_are_equal_after_a_worker_dies(corpus, tmp_path):
    directory = link_recordings(corpus, tmp_path / "recordings", 25)
    serial_report = tmp_path / "serial.csv"
    parallel_report = tmp_path / "parallel.csv"
    dask_report = tmp_path / "dask.csv"
    assert run_cli("sync", directory, "--output", serial_report, "--jobs", 1) == 0
    assert run_cli("sync", directory, "--output", parallel_report, "--jobs", 2) == 0
    assert parallel_report.read_bytes() == serial_report.read_bytes()

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        worker_pid = min(client.run(os.getpid).values())
        process = start_command("sync", directory, "--output", dask_report, "--scheduler", address)
        wait_until(lambda: dask_report.exists() and dask_report.stat().st_size > 1000, process)
        psutil.Process(worker_pid).kill()
        assert dask_report.stat().st_size < serial_report.stat().st_size
        _, stderr = process.communicate(timeout=300)
        assert process.returncode == 0, stderr
        assert dask_report.read_bytes() == serial_report.read_bytes()

        # Cross-validation reuses this cluster, because starting one takes seconds.
        X = load_utterances(corpus)
        model = OffsetPredictor(make_quick_pipeline(6), calibrate=False)
        with dask_cluster(address):
            assert cross_val_score(model, X, cv=2, n_jobs=-1, error_score="raise").mean() > 0.7
