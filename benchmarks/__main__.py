"""`python -m benchmarks`: time outlive, beside each installed peer, and print Markdown tables."""

import os

# Before NumPy loads: every figure is for one thread.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import importlib
import pkgutil
import re
import sys

import outlive
from benchmarks import peers, workloads
from benchmarks.demos import show_demos
from benchmarks.growth import SCALES, show_growth
from benchmarks.harness import BESIDE_PEERS, GROWING
from benchmarks.markdown import heading, row
from benchmarks.timing import measure


def show_peers(pattern, python, budget):
    """Print a row for each workload that matches, and return what failed to run."""
    chosen = [workload for workload in BESIDE_PEERS if re.search(pattern, workload.name)]
    fastest = peers.fastest([workload.name for workload in chosen], python)
    heading("Workload", "outlive, s", "Peer", "Peer, s", "Ratio", "Goal", "Memory, MB")
    failures = []
    for workload in chosen:
        try:
            _, [timing] = measure([workload.setup], budget)
        except (RuntimeError, EOFError) as error:
            failures.append(f"{workload.name}: {error}")
            continue
        peer, seconds = fastest[workload.name]
        ratio = seconds / timing.seconds
        goal = f"{workload.ratio:g}" + ("" if ratio >= workload.ratio else " (missed)")
        figures = f"{timing.seconds:.3g}", peer, f"{seconds:.3g}", f"{ratio:.1f}", goal
        row(f"`{workload.name}`", *figures, f"{timing.megabytes:.0f}")
    return failures


def import_all(package):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only workloads that match it")
    tables = ["peers", "growth", "demos"]
    parser.add_argument("--only", choices=tables, help="one table; growth includes the demos")
    parser.add_argument("--peer-python", type=os.path.abspath, help="the Python that has the peers")
    parser.add_argument("--budget", type=float, default=3, help="seconds of rounds for each path")
    parser.add_argument("--usual", action="store_true", help="leave out the larger sizes")
    options = parser.parse_args()
    import_all(workloads)
    # Library calls are timed without imports, as the peers' are. Commands pay for their own.
    import_all(outlive)
    for library in ("formulaic", "scipy.interpolate", "scipy.optimize", "scipy.stats"):
        importlib.import_module(library)
    failures = []
    if options.only in (None, "peers"):
        failures += show_peers(options.pattern, options.peer_python, options.budget)
    if options.only != "peers":
        failures += show_demos(options.pattern, options.peer_python)
    if options.only in (None, "growth"):
        scales = SCALES[:1] if options.usual else SCALES
        failures += show_growth(GROWING, options.pattern, options.budget, scales)
    sys.exit("\n".join(["Failed:", *failures]) if failures else 0)


if __name__ == "__main__":
    main()
