"""Whole commands that have no size, each beside the import of another library."""

import re
import sys
from functools import partial

from benchmarks.harness import command
from benchmarks.markdown import heading, row
from benchmarks.timing import Program, cpu_seconds, in_child

# The command, the library, and how many times as long as its import the command may take.
GOALS = [("--help", "pandas", 1)]
GOALS += [(f"demo {study}", "lifelines", 20) for study in ("frailty", "bayes", "joint", "score")]


def show_demos(pattern, peer_python):
    """Print a row for each command that matches, and return what failed to run."""
    chosen = [goal for goal in GOALS if re.search(pattern, f"outlive {goal[0]}")]
    if chosen:
        figures = "First run, s", "Second run, s", "Memory, MB"
        heading("Command", *figures, "Beside", "Its seconds", "Ratio", "At most")
    failures = []
    for words, library, limit in chosen:
        python = sys.executable if library == "pandas" else peer_python or sys.executable
        try:
            in_child(partial(_show, words, python, library, limit))
        except RuntimeError as error:
            failures.append(f"outlive {words}: {error}")
    return failures


def _show(words, python, library, limit):
    """The ratio is of the quicker of two runs to the quickest of the imports around them."""
    ours, theirs = command(*words.split()), Program(python, "-c", f"import {library}")
    first, between, second, after = (
        cpu_seconds(ours),
        _tried(theirs),
        cpu_seconds(ours),
        _tried(theirs),
    )
    beside = "not installed", ""
    if between and after:
        ratio = min(first, second) / min(between, after)
        beside = (
            f"{min(between, after):.3g}",
            f"**{ratio:.1f}**" if ratio > limit else f"{ratio:.1f}",
        )
    figures = f"{first:.3g}", f"{second:.3g}", f"{ours.megabytes:.0f}"
    row(f"`outlive {words}`", *figures, f"`import {library}`", *beside, limit)


def _tried(program):
    try:
        return cpu_seconds(program)
    except RuntimeError:
        return None
