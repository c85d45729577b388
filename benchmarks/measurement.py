"""Timing of functions and commands, and printing of the results."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

ULTRASYNC_COMMAND = [sys.executable, "-m", "sklearn_ultrasync"]


def measure_time(
    function: Callable[[], object],
    repeat_count: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the median duration of `repeat_count` calls, in seconds."""
    durations_s = []
    for _ in range(repeat_count):
        start = clock()
        function()
        durations_s.append(clock() - start)
    return float(np.median(durations_s))


def measure_command(*arguments: object) -> dict[str, float]:
    """Run ``ultrasync``; return its times and the peak memory of its largest process (POSIX)."""
    command = [*ULTRASYNC_COMMAND, *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return {
        "seconds": wall_s,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "peak GB": usage.ru_maxrss * bytes_per_unit / 1e9,
    }


def call_in_subprocess[T](function: Callable[..., T], *arguments: object) -> T:
    """Call `function` in a new process, so that it does not raise this process's peak memory.

    A child inherits its parent's peak, which would distort :func:`measure_command`.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def print_table(title: str, table: pd.DataFrame | pd.Series | Mapping, digits: int = 1) -> None:
    print(f"\n{title}\n{pd.DataFrame(table).round(digits).to_string(na_rep='')}", flush=True)


def print_platform() -> None:
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
