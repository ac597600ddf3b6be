"""The one parallel map: in this process, on local workers, or on a Dask cluster."""

import gc
import os
import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import chain, islice
from multiprocessing.util import Finalize
from numbers import Integral
from typing import Any, TypeVar

from outlive.errors import ConvergenceError, DataError

Item = TypeVar("Item")
Out = TypeVar("Out")
_Numbered = tuple[int, Any]  # An item or its result, with its place in the map.

_IDLE_SECONDS = 300
_WAIT_SECONDS = 10
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}

_on_cluster: ContextVar[bool] = ContextVar("on_cluster", default=False)
_nested: ContextVar[bool] = ContextVar("nested", default=False)


@dataclass(frozen=True)
class Failure:
    """A repeat that gave no result. Count it and show it."""

    reason: str


@dataclass(frozen=True, eq=False)
class _Job:
    """The function and its data as one object, which Dask sends once to each worker."""

    function: Callable[[Any, Any], Any]
    shared: Any


def parallel_map(
    function: Callable[[Any, Item], Out],
    items: Iterable[Item],
    *,
    shared: Any = None,
    n_jobs: int = 1,
    label: str | None = None,
) -> list[Out]:
    """`[function(shared, item) for item in items]`, the same for any number of workers.

    Each item brings its own seed, and runs with one BLAS thread. This process is one of the
    `n_jobs` workers, and -1 uses every core. With a `label`, progress shows on a terminal. A map
    inside a map runs in its worker.
    """
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise DataError(f"n_jobs is {n_jobs!r}: give a number of workers, or -1 for every core.")
    job, work = _Job(function, shared), list(enumerate(items))
    if _nested.get():
        return [function(shared, item) for _, item in work]
    if len(work) > 1 and _on_cluster.get():
        finished = _on_dask(job, work)
    elif len(work) > 1 and (size := _count_workers(n_jobs)) > 1:
        finished = _on_this_machine(job, work, size)
    else:
        finished = (_run(job, task) for task in work)
    with closing(finished):
        results = dict(track(finished, label, total=len(work)))
    return [results[place] for place, _ in work]


def attempt(function: Callable[[Any, Item], Out]) -> Callable[[Any, Item], Out | Failure]:
    """`function` for `parallel_map`, giving a `Failure` where the data or the fit fail it."""
    return partial(_attempt, function)


def track(items: Iterable[Out], label: str | None, total: int | None = None) -> Iterable[Out]:
    """Show progress through `items`, on a terminal only."""
    if label is None or not (sys.stderr and sys.stderr.isatty()):
        return items
    from rich import markup, progress
    from rich.console import Console

    return progress.track(
        items, markup.escape(label), total, console=Console(stderr=True), transient=True
    )


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Run grids, starts, bootstraps, folds and simulations on the Dask cluster at `address`.

    The data go to its workers, which need the same version of outlive. None changes nothing.
    """
    if address is None:
        yield
        return
    try:
        from dask.distributed import Client

        client = Client(address, timeout=_WAIT_SECONDS)
    except ImportError as error:
        raise DataError("A scheduler needs Dask: install outlive with its `dask` extra.") from error
    except (OSError, ValueError) as error:
        raise DataError(f"No Dask scheduler answers at {address}: check the address.") from error
    token = _on_cluster.set(True)
    try:
        with client:
            yield
    finally:
        _on_cluster.reset(token)


def _attempt(function: Callable[[Any, Item], Out], shared: Any, item: Item) -> Out | Failure:
    try:
        return function(shared, item)
    except (ConvergenceError, DataError) as error:
        return Failure(str(error))


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be seen.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which BLAS sums in one order, whatever the machine's thread count."""
    return _thread_pools().limit(limits=1)


def _run(job: _Job, task: _Numbered) -> _Numbered:
    token = _nested.set(True)
    try:
        with one_thread():
            return task[0], job.function(job.shared, task[1])
    finally:
        _nested.reset(token)


def _on_dask(job: _Job, work: list[_Numbered]) -> Generator[_Numbered, None, None]:
    """Not through joblib, which runs here if the cluster has one worker, and scatters the data."""
    from dask import distributed

    client: Any = distributed.get_client()
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise DataError("The Dask scheduler has no workers: start some.") from None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Scattered data die with the last worker that holds them. A task's result is made again.
        held = client.submit(pickle.loads, _packed(job), pure=False)
        futures = client.map(_run_packed, list(map(_packed, work)), job=held, pure=False)
    try:
        for future in distributed.as_completed(futures):
            yield future.result()
    finally:
        client.cancel([*futures, held])


def _packed(value: Any) -> bytes:
    from joblib.externals.loky.backend.reduction import dumps

    return bytes(dumps(value))


def _run_packed(task: bytes, job: _Job) -> _Numbered:
    return _run(job, pickle.loads(task))


def _count_workers(n_jobs: int) -> int:
    if n_jobs == 1:
        return 1
    from joblib import cpu_count, effective_n_jobs

    # More than the cores would only fill the memory. A second is allowed, as the count may be low.
    return int(min(effective_n_jobs(n_jobs), max(cpu_count(), 2)))


def _on_this_machine(
    job: _Job, work: list[_Numbered], size: int
) -> Generator[_Numbered, None, None]:
    """A new process takes seconds to import everything, so this one works beside the others."""
    # Packed at once, as working here fills the caches of the very objects that are sent.
    packed, workers, waiting = _packed(job), _workers(size - 1, os.getpid()), deque(work[1:])
    sent_back: deque[_Numbered] = deque()

    def feed() -> None:
        # Batches shrink, so that all workers end together.
        while batch := list(islice(_drained(waiting), len(waiting) // (3 * size) + 1)):
            try:
                sent_back.extend(workers.submit(_run_batch, packed, batch).result())
            except BrokenExecutor:
                waiting.extend(batch)
                _workers.cache_clear()
                warnings.warn("A worker died, so this process does its share.", stacklevel=1)
                return

    with ThreadPoolExecutor(size - 1) as threads:
        try:
            feeders = [threads.submit(feed) for _ in range(size - 1)]
            for task in chain(work[:1], _drained(waiting)):
                yield _run(job, task)
                yield from _drained(sent_back)
                for feeder in filter(Future.done, feeders):
                    feeder.result()  # Raises what its worker raised.
            for feeder in as_completed(feeders):
                feeder.result()
                yield from _drained(sent_back)
        except BaseException:
            waiting.clear()
            _workers.cache_clear()
            workers.shutdown(kill_workers=True)
            raise
    yield from (_run(job, task) for task in waiting)


def _drained(queue: deque[_Numbered]) -> Iterator[_Numbered]:
    """Takes from a queue, which other threads may share, until it is empty."""
    with suppress(IndexError):
        while True:
            yield queue.popleft()


@lru_cache(maxsize=1)
def _workers(count: int, owner: int) -> Any:
    """Kept for the `owner` process's next map: a fork would wait for ever on its parent's.

    Collecting garbage would take a quarter of their time to start.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    workers = ProcessPoolExecutor(
        count, timeout=_IDLE_SECONDS, initializer=gc.disable, env=_ONE_THREAD
    )
    # A child of `multiprocessing` would otherwise wait, at its end, for them to tire of idling.
    Finalize(None, workers.shutdown, exitpriority=20)
    return workers


def _run_batch(packed: bytes, batch: list[_Numbered]) -> list[_Numbered]:
    job = pickle.loads(packed)
    if not gc.isenabled():  # The first job has now imported what it needs.
        gc.freeze()
        gc.enable()
    return [_run(job, task) for task in batch]
