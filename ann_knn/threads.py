"""One thread count for Faiss, BLAS and the kernel."""

import os

import faiss
from threadpoolctl import threadpool_limits

from ann_knn import checks


def count() -> int:
    """OpenMP's setting for this thread, which OMP_NUM_THREADS and threadpoolctl both reach."""
    return int(faiss.omp_get_max_threads())


def limit(threads: int) -> None:
    """Use this many threads from now on. It reaches only the libraries already imported."""
    threads = min(checks.whole(threads, "threads"), os.cpu_count() or 1)
    threadpool_limits(threads)
    faiss.omp_set_num_threads(threads)


if hasattr(os, "register_at_fork"):
    # OpenMP's workers do not survive a fork, and a child that waits for them hangs.
    os.register_at_fork(after_in_child=lambda: faiss.omp_set_num_threads(1))
