"""`python -m benchmarks.workers`: how much sooner two workers finish a bootstrap than one."""

import time

import outlive as ol
from benchmarks.inputs import HORIZONS, classical_data
from benchmarks.markdown import heading, row


def wall_seconds(data, n_jobs, repeats):
    start = time.perf_counter()
    ol.build_score("Surv(time, event) ~ .", data, HORIZONS, bootstrap=repeats, n_jobs=n_jobs)
    return time.perf_counter() - start


def main():
    data = classical_data(1_024, 30)
    wall_seconds(data, 1, 2)  # Imports and kernels load here, and the workers' in their first call.
    heading("Repeats", "Workers", "One worker, s", "Two workers, s", "Ratio")
    for repeats, state in [(200, "starting"), (200, "running"), (1_000, "running")]:
        one, two = (wall_seconds(data, n_jobs, repeats) for n_jobs in (1, 2))
        row(f"{repeats:,}", state, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


if __name__ == "__main__":
    main()
