"""CPU time and peak memory of calls, each in a forked process of its own. It needs Linux.

A shared machine only ever adds time, so a figure is the least of several rounds. The calls that
are compared take turns within a round, so that a slow spell falls on them all.
"""

import ctypes
import gc
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

FEWEST_ROUNDS, MOST_ROUNDS = 2, 9
SHORTEST_TURN = 0.05  # Seconds. A quicker call is repeated, and its mean is taken.


class Timing(NamedTuple):
    seconds: float
    megabytes: float


class Program:
    """A call that runs a program. `megabytes` is then the program's peak memory."""

    def __init__(self, *arguments):
        self.arguments, self.megabytes = list(map(str, arguments)), 0.0

    def __call__(self):
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(self.arguments, stdout=output, stderr=output)
            while process.poll() is None:
                time.sleep(0.02)
                # The kernel's own count for a child starts from the size of its parent.
                with suppress(IndexError, OSError):
                    self.megabytes = _megabytes("VmHWM", process.pid)
            if process.returncode:
                output.seek(0)
                raise RuntimeError(output.read()[-1_000:])


def cpu_seconds(call):
    """The CPU time of a call, with that of any process that it waits for."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    call()
    return now() - start


def in_child(function):
    """`function()` from a fork, which leaves this process as it was."""
    with _forked(lambda: function) as ask:
        return ask()


def measure(setups, budget):
    """The seconds of the first set-up's first call, and a `Timing` of each one's later calls.

    Rounds go on until they have taken `budget` seconds, whatever their results.
    """

    def first_and_later():
        # The forks inherit whatever this call loads.
        first = cpu_seconds(setups[0]())
        return first, _rounds(setups, budget)

    return in_child(first_and_later)


def _rounds(setups, budget):
    with ExitStack() as stack:
        turns = [stack.enter_context(_forked(lambda s=s: _turns(s()).__next__)) for s in setups]
        rounds, spent = [], 0.0
        while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and spent < budget):
            rounds.append([turn() for turn in turns])
            spent += sum(max(timing.seconds, SHORTEST_TURN) for timing in rounds[-1])
    return [min(timings) for timings in zip(*rounds)]


def _turns(call):
    """Timings without end. Their memory is that of the first, beyond what was in use before."""
    _release_free_memory()
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak that set-up reached.
    before = _megabytes("RssAnon")
    seconds, calls = cpu_seconds(call), 1
    own = _megabytes("VmHWM") - _megabytes("RssFile") - before  # Files: the libraries' code.
    megabytes = call.megabytes if isinstance(call, Program) else max(own, 0.0)
    while True:
        while seconds < SHORTEST_TURN:
            seconds, calls = seconds + cpu_seconds(call), calls + 1
        yield Timing(seconds / calls, megabytes)
        seconds, calls = 0.0, 0


def _release_free_memory():
    """A call would otherwise reuse, unseen, the memory that its set-up had freed."""
    gc.collect()
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def _megabytes(field, process="self"):
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def _forked(setup):
    """Run `setup()` in a fork, and give a function that runs the call which it returned there."""
    context = multiprocessing.get_context("fork")
    near, far = context.Pipe()

    def answer():
        failure, value = near.recv()
        if failure:
            raise RuntimeError(failure)
        return value

    def ask():
        near.send(True)
        return answer()

    with tempfile.TemporaryDirectory() as folder:
        process = context.Process(target=_serve, args=(setup, folder, near, far))
        process.start()
        far.close()
        try:
            answer()  # Set-up is over before anything else is timed.
            yield ask
        finally:
            near.close()
            process.join()


def _serve(setup, folder, near, far):
    near.close()
    os.chdir(folder)
    gc.freeze()  # A collection would write to every inherited object, and so copy its page.
    try:
        call = setup()
        far.send((None, None))
        while far.recv():
            far.send((None, call()))
    except Exception:
        with suppress(OSError):  # The parent hangs up when it has asked enough.
            far.send((traceback.format_exc(limit=-3), None))
