"""`python -m benchmarks.workers`: how much sooner two workers finish a bootstrap than one."""

import time

import outlive as ol
from benchmarks.inputs import HORIZONS, classical_data
from benchmarks.markdown import heading, row
from benchmarks.timing import in_child

ROUNDS = 2


def wall_seconds(data, n_jobs, repeats):
    start = time.perf_counter()
    ol.build_score("Surv(time, event) ~ .", data, HORIZONS, bootstrap=repeats, n_jobs=n_jobs)
    return time.perf_counter() - start


def one_round(data, repeats):
    """In a process of its own, so that the first call has to start its workers."""
    return in_child(lambda: [wall_seconds(data, n_jobs, repeats) for n_jobs in (2, 1, 2)])


def main():
    data = classical_data(1_024, 30)
    wall_seconds(data, 1, 2)  # This process's imports and kernels load here.
    heading("Repeats", "Workers", "One worker, s", "Two workers, s", "Ratio")
    for repeats in (200, 500):
        starting, one, running = map(min, zip(*(one_round(data, repeats) for _ in range(ROUNDS))))
        for state, two in {"starting": starting, "running": running}.items():
            row(repeats, state, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


if __name__ == "__main__":
    main()
