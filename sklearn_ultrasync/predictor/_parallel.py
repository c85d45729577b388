"""Run the estimation tasks of many recordings, and yield the estimates in order.

There are three execution paths:

- joblib, if the user has configured a backend such as Dask;
- one recording at a time on two threads, if there is one worker or one recording;
- otherwise a local pool, whose workers start instantly: forked processes where that is safe and
  the batch is large, and else threads. Spawned processes would take seconds to import torch.
"""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched, groupby
from math import ceil

import torch
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ..alignment import Estimate
from ._tasks import RecordingTasks, estimate_recording

#: More threads only contend for the global interpreter lock.
_MAX_THREADS = 4
#: The limit for ``n_jobs=-1``, because each process needs its own memory.
_MAX_PROCESSES = 8
#: A smaller batch does not amortise the cost of forking.
_MIN_FORK_RECORDINGS = 48
#: The recordings of one joblib call share one pickled copy of the model.
_MAX_JOBLIB_BATCH_SIZE = 16
_QUEUED_CALLS_PER_WORKER = 4
#: A longer recording runs with no other in parallel, which bounds memory.
_MAX_PARALLEL_DURATION_S = 300

#: In a forked worker, the parent's recordings. Only indices into them need to be pickled.
_inherited_recordings: list[RecordingTasks] = []


def estimate_recordings(
    recordings: Sequence[RecordingTasks], n_jobs: int | None
) -> Iterator[Estimate]:
    """Estimate recordings that have their own audio.

    Parameters
    ----------
    recordings : sequence of RecordingTasks
        The tasks of each recording.
    n_jobs : int or None
        The number of workers, as in joblib.

    Returns
    -------
    iterator of Estimate
        One for each recording, in order.
    """
    backend, _ = get_active_backend(prefer="threads")
    if recordings and not getattr(backend, "uses_threads", False):
        return _estimate_with_joblib(recordings, n_jobs)
    worker_count = min(effective_n_jobs(n_jobs), len(recordings))
    if n_jobs == -1:
        worker_count = min(worker_count, _MAX_PROCESSES)
    if worker_count <= 1:
        return map(_estimate_with_two_threads, recordings)
    return _estimate_with_local_pool(recordings, worker_count)


def _estimate_with_joblib(
    recordings: Sequence[RecordingTasks], n_jobs: int | None
) -> Iterator[Estimate]:
    min_call_count = _QUEUED_CALLS_PER_WORKER * effective_n_jobs(n_jobs)
    batch_size = min(_MAX_JOBLIB_BATCH_SIZE, ceil(len(recordings) / min_call_count))
    batches = batched(recordings, batch_size, strict=False)
    parallel = Parallel(n_jobs, return_as="generator", batch_size=1)
    for estimates in parallel(delayed(_estimate_batch)(batch) for batch in batches):
        yield from estimates


def _estimate_batch(recordings: Sequence[RecordingTasks]) -> list[Estimate]:
    return [estimate_recording(tasks) for tasks in recordings]


def _estimate_with_two_threads(tasks: RecordingTasks) -> Estimate:
    """Estimate one recording with the lowest latency.

    The operations of a small network on a short recording are too small for torch's intra-op
    parallelism. It is faster to pool the frames on two threads, and then to embed the ultrasound
    on one and the audio on the other. Large MFCC networks and long recordings are left to torch.
    """
    uses_mel_power = tasks[0].features.get_audio_extractor().feature_type == "mel"
    if torch.get_num_threads() == 1 or not uses_mel_power or _is_long_recording(tasks):
        return estimate_recording(tasks)
    with _restore_torch_threads(), _make_thread_pool(1) as executor:
        _disable_torch_threads()
        return estimate_recording(tasks, executor)


def _estimate_with_local_pool(
    recordings: Sequence[RecordingTasks], worker_count: int
) -> Iterator[Estimate]:
    def estimate_by_index(index: int) -> Estimate:
        return estimate_recording(recordings[index])

    executor: Executor
    worker_function: Callable[[int], Estimate]
    if len(recordings) >= _MIN_FORK_RECORDINGS and _can_fork():
        executor = _make_fork_pool(worker_count, recordings)
        worker_function = _estimate_inherited_recording
    else:
        executor = _make_thread_pool(min(worker_count, _MAX_THREADS))
        worker_function = estimate_by_index

    buffer_size = _QUEUED_CALLS_PER_WORKER * worker_count
    groups = groupby(range(len(recordings)), lambda index: _is_long_recording(recordings[index]))
    with _restore_torch_threads():
        try:
            for is_long, indices in groups:
                if is_long:
                    yield from map(estimate_by_index, indices)
                else:
                    yield from executor.map(worker_function, indices, buffersize=buffer_size)
        finally:
            executor.shutdown(cancel_futures=True)


def _is_long_recording(tasks: RecordingTasks) -> bool:
    try:
        return tasks[0].features.utterance.ultrasound.duration > _MAX_PARALLEL_DURATION_S
    except Exception:
        return False  # its estimate will report the error


def _make_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, initializer=_disable_torch_threads)


def _disable_torch_threads() -> None:
    torch.get_num_threads()  # a thread's first call copies the process-wide setting
    torch.set_num_threads(1)


@contextmanager
def _restore_torch_threads() -> Iterator[None]:
    """Restore torch's thread count on exit: a worker thread also changes it for later threads."""
    thread_count = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def _can_fork() -> bool:
    """Return whether forking is safe. A child would deadlock on a lock held by another thread."""
    is_main_process = multiprocessing.parent_process() is None
    return sys.platform == "linux" and is_main_process and threading.active_count() == 1


def _make_fork_pool(worker_count: int, recordings: Sequence[RecordingTasks]) -> ProcessPoolExecutor:
    executor = ProcessPoolExecutor(
        worker_count,
        mp_context=multiprocessing.get_context("fork"),
        initializer=_initialise_forked_worker,
        initargs=(recordings,),
    )
    with warnings.catch_warnings():
        # os.fork also counts native threads. No other Python thread exists, so those are the idle
        # pools of numerical libraries, which a worker does not use.
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        executor.submit(os.getpid)  # the first call forks all workers
    return executor


def _initialise_forked_worker(recordings: Sequence[RecordingTasks]) -> None:
    _disable_torch_threads()  # as in torch's data loaders: the parent's OpenMP pool is unusable
    _inherited_recordings.extend(recordings)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent does. An orphaned worker would keep the parent's report locked."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
    os._exit(1)


def _estimate_inherited_recording(index: int) -> Estimate:
    return estimate_recording(_inherited_recordings[index])
