import os
import signal

import numpy as np
import pytest

from outlive import ConvergenceError, DataError
from outlive.numerics.parallel import Failure, attempt, parallel_map, use_scheduler

MATRIX = np.random.default_rng(0).normal(size=(300, 300))


def resampled_trace():
    # A closure travels by value, so workers need not import this test module.
    def statistic(matrix, seed):
        rows = matrix[np.random.default_rng(seed).integers(300, size=300)]
        return float((rows.T @ rows).trace())

    return statistic


def test_any_number_of_workers_gives_the_same_digits():
    alone, together = (
        parallel_map(resampled_trace(), range(9), shared=MATRIX, n_jobs=jobs) for jobs in (1, 2)
    )
    assert alone == together
    assert len(set(alone)) == 9


def test_a_failed_repeat_keeps_its_place_and_a_bug_is_not_hidden():
    def fit(_, item):
        if item == 1:
            raise ConvergenceError("no maximum")
        return 6 // item

    assert parallel_map(attempt(fit), [2, 1, 3]) == [3, Failure("no maximum"), 2]
    with pytest.raises(ZeroDivisionError):
        parallel_map(attempt(fit), [0])


def test_a_cluster_gives_the_same_digits_though_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("dask.distributed")
    statistic, marker = resampled_trace(), tmp_path / "killed"

    def fatal_once(matrix, seed):
        if seed == 7 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return statistic(matrix, seed), os.getpid()

    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, use_scheduler(cluster.scheduler_address):
        values, workers = zip(*parallel_map(fatal_once, range(24), shared=MATRIX))
    assert marker.exists()
    assert os.getpid() not in workers
    assert list(values) == parallel_map(statistic, range(24), shared=MATRIX)


def test_a_malformed_scheduler_address_is_a_clear_error():
    pytest.importorskip("dask.distributed")
    with pytest.raises(DataError, match="check the address"), use_scheduler("nonsense://127.0.0.1"):
        pass
