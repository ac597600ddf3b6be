"""How each path's time and memory grow with its data."""

import re
from functools import partial
from itertools import pairwise

from benchmarks.markdown import heading, row
from benchmarks.timing import in_child, measure

SCALES = (1, 10, 100)
MOST_GROWTH = 13
LEAST_MEGABYTES = 5  # Less than this is lost in the allocators' own pools, and counts as this much.


def show_growth(families, pattern, budget, scales=SCALES):
    """Print a row for each path that matches, and return what failed to run."""
    sizes = "Usual size", "First call, s", "Later calls, s", "Largest size", "Seconds", "Memory, MB"
    heading("Path", *sizes, "Time growth", "Memory growth")
    met, failures = [], []
    for family in families:
        if names := [name for name in family.setups if re.search(pattern, name)]:
            try:
                verdicts, errors = in_child(partial(_show_family, family, names, budget, scales))
            except (RuntimeError, EOFError) as error:
                verdicts, errors = [], [_failed(name, error) for name in names]
            met, failures = met + verdicts, failures + errors
    count = f"Of {len(met) + len(failures)} paths, {met.count(False)} grow more than {MOST_GROWTH}"
    print(f"\n{count}-fold in time or memory, and {len(failures)} failed to run.", flush=True)
    return failures


def steps(amounts, floor=0.0):
    """The growth from each size to the next."""
    return [max(larger, floor) / max(smaller, floor) for smaller, larger in pairwise(amounts)]


def _show_family(family, names, budget, scales):
    sizes = [family.usual * scale for scale in scales]
    prepared = [family.prepare(size) for size in sizes]
    met, failures = [], []
    for name in names:
        try:
            first, later = measure([partial(family.setups[name], one) for one in prepared], budget)
        except (RuntimeError, EOFError) as error:
            failures.append(_failed(name, error))
            continue
        seconds, megabytes = zip(*later)
        time, memory = steps(seconds), steps(megabytes, LEAST_MEGABYTES)
        usual = f"{sizes[0]:,}", f"{first:.3g}", f"{seconds[0]:.3g}"
        largest = f"{sizes[-1]:,}", f"{seconds[-1]:.3g}", f"{megabytes[-1]:.0f}"
        row(name, *usual, *largest, _marked(time), _marked(memory))
        met.append(all(step <= MOST_GROWTH for step in time + memory))
    return met, failures


def _marked(growth):
    return ", ".join(f"**{step:.1f}**" if step > MOST_GROWTH else f"{step:.1f}" for step in growth)


def _failed(name, error):
    row(name, "**failed**")
    return f"{name}: {str(error) or 'its process died'}"
