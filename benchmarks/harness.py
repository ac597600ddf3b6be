"""Declare a workload, and time it in a process of its own.

A workload is a function that sets up its input, untimed, and returns the call to time:

    @beside_peers("cox_1k", ratio=1)
    def _():
        data = classical_data(1_000, 20)
        return lambda: ol.cox("Surv(time, event) ~ .", data)

    @growing("cox residuals", usual=1_000)
    def _(n):
        return ol.cox("Surv(time, event) ~ .", classical_data(n, 5)).residuals

    @growing("outlive cox", usual=1_000, scales=(1, 10))
    def _(n):
        return command("cox", as_csv(classical_data(n, 5)), "Surv(time, event) ~ .")
"""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    name: str
    setup: Callable
    size: int | None = None
    ratio: float | None = None
    """How many times as fast as the fastest peer it should be."""


@dataclass(frozen=True)
class Timing:
    first: float
    seconds: float
    megabytes: float


WORKLOADS: list[Workload] = []


def beside_peers(name, ratio):
    """A workload that the peers run too, under the name that `benchmarks/peers.py` gives it."""
    return lambda setup: WORKLOADS.append(Workload(name, setup, ratio=ratio))


def growing(name, usual, scales=(1, 10, 100)):
    """A workload on simulated input, set up for each multiple of its usual size."""

    def register(setup):
        for scale in scales:
            WORKLOADS.append(Workload(name, partial(setup, usual * scale), usual * scale))

    return register


def command(*arguments):
    """A call that runs `outlive`, start-up included. It runs in a temporary folder."""
    program = Path(sys.executable).with_name("outlive")
    return partial(subprocess.run, [program, *map(str, arguments)], check=True, capture_output=True)


def as_csv(frame, name="cohort.csv"):
    """Write a command's input in its temporary folder."""
    frame.to_csv(name, index=False)
    return name


def measure(workload):
    """CPU seconds of the first call and of later ones, and peak memory beyond the input."""
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure, WORKLOADS.index(workload), folder).result()


def cpu_seconds(call):
    """The CPU time of a call, with that of any process that it waits for."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    call()
    return now() - start


def _measure(position, folder):
    os.chdir(folder)
    call = WORKLOADS[position].setup()
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak that set-up reached.
    before = _peak_megabytes()
    first, runs = cpu_seconds(call), []
    if first > 10:  # Whatever a first call adds is lost in that.
        runs.append(first)
    while not runs or (len(runs) < 9 and sum(runs) < 0.5):
        runs.append(cpu_seconds(call))
    child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return Timing(first, statistics.median(runs), max(_peak_megabytes() - before, child))


def _peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024
