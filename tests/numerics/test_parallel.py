import multiprocessing
import os
import signal
import time

import numpy as np
import pytest

from outlive import ConvergenceError, DataError
from outlive.numerics.parallel import Failure, attempt, parallel_map, use_scheduler

MATRIX = np.random.default_rng(0).normal(size=(300, 300))
LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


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


def meeting(folder, elsewhere):
    """A function that waits in this process until another one has begun `elsewhere()`."""
    here, marker = os.getpid(), folder / "begun"

    def function(_, item):
        if os.getpid() != here:
            marker.touch()
            elsewhere()
        deadline = time.monotonic() + 120
        while not marker.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return item, os.getpid()

    return function


def test_this_process_is_one_of_the_workers(tmp_path):
    items, workers = zip(*parallel_map(meeting(tmp_path, lambda: None), range(30), n_jobs=2))
    assert items == tuple(range(30))
    assert os.getpid() in workers
    assert len(set(workers)) == 2


def test_a_workers_error_is_raised_and_a_dead_workers_share_is_done(tmp_path_factory):
    def fail():
        raise DataError("as raised")

    with pytest.raises(DataError, match="as raised"):
        parallel_map(meeting(tmp_path_factory.mktemp("a"), fail), range(30), n_jobs=2)
    fatal = meeting(tmp_path_factory.mktemp("b"), lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.warns(UserWarning, match="A worker died"):
        done = parallel_map(fatal, range(30), n_jobs=2)
    assert done == [(item, os.getpid()) for item in range(30)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_does_not_wait_for_its_parents_workers(tmp_path_factory):
    def with_a_worker():
        parallel_map(meeting(tmp_path_factory.mktemp("a"), lambda: None), range(4), n_jobs=2)

    with_a_worker()
    child = multiprocessing.get_context("fork").Process(target=with_a_worker)
    child.start()
    child.join(60)
    status = child.exitcode
    child.kill()
    assert status == 0


@pytest.mark.parametrize("n_jobs", [0, 1.5, None, "2"])
def test_a_number_of_workers_that_is_none_is_refused(n_jobs):
    with pytest.raises(DataError, match="n_jobs"):
        parallel_map(max, [1, 2], shared=0, n_jobs=n_jobs)


def test_a_cluster_gets_the_data_once_a_worker_and_survives_a_death(tmp_path):
    distributed = pytest.importorskip("dask.distributed")
    statistic, marker, arrivals = resampled_trace(), tmp_path / "killed", tmp_path / "arrivals"

    def arrive(matrix):
        with arrivals.open("a") as file:
            file.write(f"{os.getpid()}\n")
        return Traced(matrix)

    class Traced:
        def __init__(self, matrix):
            self.matrix = matrix

        def __reduce__(self):
            return arrive, (self.matrix,)

    def repeat(data, seed):
        if seed == 7 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if seed % 10 == 3:
            raise ConvergenceError("no maximum")
        return statistic(data.matrix, seed)

    cluster = distributed.LocalCluster(n_workers=2, **LOOPBACK)
    with cluster, use_scheduler(cluster.scheduler_address):
        distributed.get_client().amm.stop()  # It drops an idle worker's copy, at times of its own.
        spread = parallel_map(attempt(repeat), range(40), shared=Traced(MATRIX))
    assert marker.exists()
    workers = [pid for pid in arrivals.read_text().split() if pid != str(os.getpid())]
    assert len(workers) == len(set(workers)) >= 2
    assert spread.count(Failure("no maximum")) == 4
    assert spread == parallel_map(attempt(repeat), range(40), shared=Traced(MATRIX))


def test_a_malformed_scheduler_address_is_a_clear_error():
    pytest.importorskip("dask.distributed")
    with pytest.raises(DataError, match="check the address"), use_scheduler("nonsense://127.0.0.1"):
        pass


def test_a_cluster_survives_the_death_of_the_only_worker_with_the_data(tmp_path):
    distributed = pytest.importorskip("dask.distributed")
    marker = tmp_path / "killed"

    def fatal_once(offset, item):
        if item == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return offset + item

    cluster = distributed.LocalCluster(n_workers=1, **LOOPBACK)
    with cluster, use_scheduler(cluster.scheduler_address):
        assert parallel_map(fatal_once, range(6), shared=10) == list(range(10, 16))
    assert marker.exists()


def test_a_cluster_without_workers_is_a_clear_error(monkeypatch):
    distributed = pytest.importorskip("dask.distributed")
    cluster = distributed.LocalCluster(n_workers=0, **LOOPBACK)
    with cluster, use_scheduler(cluster.scheduler_address):
        monkeypatch.setattr("outlive.numerics.parallel._WAIT_SECONDS", 0.2)
        with pytest.raises(DataError, match="no workers"):
            parallel_map(max, [1, 2], shared=0)
