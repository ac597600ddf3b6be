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
from benchmarks.harness import WORKLOADS, measure
from benchmarks.markdown import heading, row


def timed(chosen, failures):
    for workload in chosen:
        try:
            yield workload, measure(workload)
        except Exception as error:
            failures.append(f"{workload.name} ({workload.size}): {error!r}")


def compare_with_peers(chosen, python, failures):
    fastest = peers.fastest([workload.name for workload in chosen], python)
    heading("Workload", "outlive, s", "Peer", "Peer, s", "Ratio", "Goal", "Memory, MB")
    for workload, timing in timed(chosen, failures):
        peer, seconds = fastest[workload.name]
        ratio = seconds / timing.seconds
        goal = f"{workload.ratio:g}" + ("" if ratio >= workload.ratio else " (missed)")
        figures = f"{timing.seconds:.3g}", peer, f"{seconds:.3g}", f"{ratio:.1f}", goal
        row(f"`{workload.name}`", *figures, f"{timing.megabytes:.0f}")


def show_growth(chosen, failures):
    heading("Path", "Size", "First call, s", "Later calls, s", "Growth", "Memory, MB")
    smaller = {}
    for workload, timing in timed(chosen, failures):
        before, smaller[workload.name] = smaller.get(workload.name), timing.seconds
        growth = f"{timing.seconds / before:.1f}" if before else ""
        figures = f"{timing.first:.3g}", f"{timing.seconds:.3g}", growth, f"{timing.megabytes:.0f}"
        row(workload.name, f"{workload.size:,}", *figures)


def import_everything():
    """Library calls are timed without imports, as the peers' are. Commands pay for their own."""
    for module in pkgutil.walk_packages(outlive.__path__, "outlive."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    for library in ("formulaic", "scipy.interpolate", "scipy.optimize", "scipy.stats"):
        importlib.import_module(library)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only workloads that match it")
    parser.add_argument("--only", choices=["peers", "growth"], help="only one of the two tables")
    parser.add_argument("--peer-python", help="the Python in which the peers are installed")
    options = parser.parse_args()
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"{workloads.__name__}.{module.name}")
    import_everything()
    chosen = [workload for workload in WORKLOADS if re.search(options.pattern, workload.name)]
    failures = []
    if options.only != "growth":
        compare_with_peers([w for w in chosen if w.ratio], options.peer_python, failures)
    if options.only != "peers":
        show_growth([w for w in chosen if w.size], failures)
    sys.exit("\n".join(["Failed:", *failures]) if failures else 0)


if __name__ == "__main__":
    main()
