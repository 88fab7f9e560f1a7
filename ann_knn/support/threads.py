"""One thread count for Faiss, BLAS and the kernel."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from math import inf
from typing import Any, TypeVar
from weakref import WeakSet

import faiss
from threadpoolctl import ThreadpoolController, threadpool_limits

from ann_knn.support import progress, validation

# Nanoseconds of work, by the cost model, from which a call is shared among threads. On busy cores
# the caller may wait a whole time slice for each helper, and OpenMP waits at every parallel loop.
WORTH_KERNEL_THREADS = 100_000
WORTH_OPENMP_THREADS = 1_000_000
BACKGROUND = "ann-knn background"  # the name of such a thread

Part = TypeVar("Part")
Result = TypeVar("Result")

_may_block: ContextVar[bool] = ContextVar("may_block", default=True)
_fork_safe_locks: "WeakSet[ForkSafeLock]" = WeakSet()
_held_over_fork: list["ForkSafeLock"] = []
_registering = threading.RLock()
_blas_limits: list[Any] = []  # one for each block of `single_blas` that is under way


def count(work: float = inf) -> int:
    """Return how many threads suit a call of about `work` nanoseconds.

    The most is OpenMP's setting for this thread, which threadpoolctl reaches too. As in
    scikit-learn, a CPU quota lowers it unless OMP_NUM_THREADS is set.
    """
    if work < WORTH_KERNEL_THREADS:
        return 1
    most = int(faiss.omp_get_max_threads())
    if most == 1 or os.environ.get("OMP_NUM_THREADS"):
        return most
    return min(most, _usable_cores())


@contextmanager
def for_faiss(queries: float = inf, cost: float = inf) -> Iterator[None]:
    """Keep Faiss and its BLAS to the threads that suit so many queries of `cost` nanoseconds."""
    is_small = queries == 1 or queries * cost < WORTH_OPENMP_THREADS
    with at_most(1 if is_small else count()):
        yield


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Limit the calls that this thread makes in the block."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(min(threads, before))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def mapped(job: Callable[[Part], Result], parts: Sequence[Part], work: float = inf) -> list[Result]:
    """Run a job that releases the GIL on each part, on the threads that suit `work` nanoseconds."""
    workers = min(len(parts), count(work))
    if workers <= 1 or not threading.main_thread().is_alive():  # pools end with the main thread
        return [job(part) for part in parts]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(job, parts))


@contextmanager
def single_blas() -> Iterator[None]:
    """Keep NumPy's products on one thread, where its idle threads would spin and slow the rest.

    The setting is the whole process's, so it is restored when the last such block ends.
    """
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limits = _blas_limits.pop()
            if not _blas_limits:
                limits.restore_original_limits()


@cache
def _blas() -> Any:
    controller = ThreadpoolController()
    # Those that follow OpenMP, as Faiss's does, would change its thread count too.
    own = [
        each.filepath
        for each in controller.select(user_api="blas").lib_controllers
        if getattr(each, "threading_layer", "") != "openmp"
    ]
    return controller.select(filepath=own)


def limit(threads: int) -> None:
    """Use this many threads from now on. It reaches only the libraries already imported."""
    threads = min(validation.whole_number(threads, "threads"), os.cpu_count() or 1)
    threadpool_limits(threads)
    faiss.omp_set_num_threads(threads)


def background(job: Callable[[], None]) -> threading.Thread:
    """Return a thread to start, which has the caller's thread limit and folder for large arrays.

    The process waits for it, so it must stop once `is_exiting`.
    """
    context, most = copy_context(), count()

    def run() -> None:
        _may_block.set(True)
        with at_most(most), progress.watched_by(None):
            job()

    return threading.Thread(target=context.run, args=[run], name=BACKGROUND, daemon=False)


def is_exiting() -> bool:
    """Say whether the process is waiting for nothing but background threads."""
    if threading.main_thread().is_alive():  # which is a daemon, if a daemon forked the process
        return False
    alive = (thread for thread in threading.enumerate() if thread.is_alive())
    return all(thread.daemon or thread.name == BACKGROUND for thread in alive)


class WouldBlockError(Exception):
    """Slow work was needed where none may run."""


@contextmanager
def without_blocking() -> Iterator[None]:
    """Raise `WouldBlockError` in place of any calibration, as an event loop needs."""
    token = _may_block.set(False)
    try:
        yield
    finally:
        _may_block.reset(token)


def check_may_block() -> None:
    """Raise `WouldBlockError` inside `without_blocking`."""
    if not _may_block.get():
        raise WouldBlockError


class ForkSafeLock:
    """A lock that a fork waits for, so that no child copies what it guards half done."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        with _registering:
            _fork_safe_locks.add(self)

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, *error: object) -> None:
        self.lock.release()


_blas_lock = ForkSafeLock()


def _before_fork() -> None:
    _registering.acquire()
    _held_over_fork.extend(_fork_safe_locks)
    for each in _held_over_fork:
        each.lock.acquire()


def _after_fork() -> None:
    while _held_over_fork:
        _held_over_fork.pop().lock.release()
    _registering.release()


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # it knows of CPU affinity and of cgroup quotas

    return int(cpu_count())


if hasattr(os, "register_at_fork"):
    # OpenMP's workers do not survive a fork, and a child that waits for them hangs.
    os.register_at_fork(after_in_child=lambda: faiss.omp_set_num_threads(1))
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
