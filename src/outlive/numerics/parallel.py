"""The one parallel map: in this process, on local workers, or on a Dask cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from outlive.errors import ConvergenceError, DataError

Item = TypeVar("Item")
Out = TypeVar("Out")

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

    Each item brings its own seed, and runs with one BLAS thread. `n_jobs=-1` uses every core. With
    a `label`, progress shows on a terminal. A map inside a map runs in its worker.
    """
    if n_jobs == 0:
        raise DataError("n_jobs is 0: give a number of workers, or -1 for every core.")
    job, work = _Job(function, shared), list(items)
    if _nested.get():
        return [function(shared, item) for item in work]
    spread = len(work) > 1 and (n_jobs != 1 or _on_cluster.get())
    results = _spread(job, work, n_jobs) if spread else (_run(job, item) for item in work)
    return list(track(results, label, total=len(work)))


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

        client = Client(address, timeout=10)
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


def _run(job: _Job, item: Any) -> Any:
    token = _nested.set(True)
    try:
        with one_thread():
            return job.function(job.shared, item)
    finally:
        _nested.reset(token)


def _spread(job: _Job, items: Sequence[Any], n_jobs: int) -> Iterator[Any]:
    from joblib import Parallel, delayed, parallel_config

    if _on_cluster.get():
        config = parallel_config(backend="dask", scatter=[job], n_jobs=-1)
    else:
        # Memory-mapped inputs would be read-only, which makes Numba compile its kernels again.
        config = parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=1, mmap_mode="c")
    with config:
        yield from Parallel(return_as="generator")(delayed(_run)(job, item) for item in items)
