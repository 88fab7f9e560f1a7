"""One thread count for Faiss, BLAS and the kernel."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from math import inf
from typing import TypeVar

import faiss
from threadpoolctl import threadpool_limits

from ann_knn.support import validation

# Nanoseconds of work, by the cost model, from which a call is shared among threads. On busy cores
# the caller may wait a whole time slice for each helper, and OpenMP waits at every parallel loop.
WORTH_KERNEL_THREADS = 100_000
WORTH_OPENMP_THREADS = 1_000_000
BACKGROUND = "ann-knn background"  # the name of such a thread

Part = TypeVar("Part")
Result = TypeVar("Result")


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
    if workers <= 1:
        return [job(part) for part in parts]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(job, parts))


def limit(threads: int) -> None:
    """Use this many threads from now on. It reaches only the libraries already imported."""
    threads = min(validation.whole_number(threads, "threads"), os.cpu_count() or 1)
    threadpool_limits(threads)
    faiss.omp_set_num_threads(threads)


def background(job: Callable[[], None]) -> threading.Thread:
    """Return a thread to start. The process waits for it, so it must stop once `is_exiting`."""
    return threading.Thread(target=job, name=BACKGROUND, daemon=False)


def is_exiting() -> bool:
    """Say whether the process is waiting for nothing but background threads."""
    alive = (thread for thread in threading.enumerate() if thread.is_alive())
    return all(thread.daemon or thread.name == BACKGROUND for thread in alive)


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # it knows of CPU affinity and of cgroup quotas

    return int(cpu_count())


if hasattr(os, "register_at_fork"):
    # OpenMP's workers do not survive a fork, and a child that waits for them hangs.
    os.register_at_fork(after_in_child=lambda: faiss.omp_set_num_threads(1))
