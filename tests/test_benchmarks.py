"""The benchmark leaves nothing out, and sees what it claims to measure."""

import inspect
import re
import sys
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pytest

import outlive as ol
from outlive.cli import commands

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
FOLDER = Path(__file__).parents[1] / "benchmarks"


def test_every_public_function_and_command_has_a_path():
    from benchmarks import demos, harness

    for file in FOLDER.glob("workloads/*.py"):
        __import__(f"benchmarks.workloads.{file.stem}")
    paths = [name for family in harness.GROWING for name in family.setups]
    text = "\n".join([*paths, *(f"outlive {goal[0]}" for goal in demos.GOALS)])
    wanted = [f"plot.{name}" for name in ol.plot.__all__]
    wanted += [f"outlive {module.name}" for module in iter_modules(commands.__path__)]
    for package in (ol, ol.scores):
        wanted += [name for name in package.__all__ if inspect.isfunction(getattr(package, name))]
    missing = {name for name in wanted if not re.search(rf"(?<![\w.]){name}\b", text)}
    assert missing == {"use_scheduler"}  # It does no work of its own.


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_memory_that_set_up_freed_still_counts_and_a_failure_is_shown(capfd):
    from benchmarks.growth import show_growth
    from benchmarks.harness import Family

    def quadratic(n):
        def fill():
            return [np.ones(1_000) for _ in range(n * n // 2)]

        kept = fill()[-1]  # It holds the top of the heap, so the rest stays with the process.
        return lambda: (fill(), kept)

    setups = {"quadratic": quadratic, "broken": lambda n: lambda: 1 / 0}
    failures = show_growth([Family(15, lambda n: n, setups)], "", budget=0, scales=(1, 10))
    printed = capfd.readouterr().out
    megabytes = float(re.search(r"quadratic.*", printed)[0].split("|")[6])
    assert megabytes == pytest.approx(86, abs=6)
    assert len(failures) == 1
    assert "ZeroDivisionError" in failures[0]
    assert "Of 2 paths, 1 grow more than 13-fold" in printed


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_program_is_not_charged_with_its_parents_memory():
    from benchmarks.timing import Program, measure

    code = "import time; held = b'x' * 30_000_000; time.sleep(0.2)"
    _, [timing] = measure([lambda: Program(sys.executable, "-c", code)], budget=0)
    assert 28 < timing.megabytes < 60
