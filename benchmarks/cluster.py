"""Two one-thread Dask workers, beside two threads in one process."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster

from ann_knn import Index
from benchmarks import datasets
from benchmarks.timing import race


@contextmanager
def two_workers():
    """Dask's scheduler serves health pages even with no dashboard, so that port is bound too."""
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def run():
    wordnet, results = datasets.load("wordnet"), []
    million = (
        next(datasets.clustered(1_000_000, 1_000_000)),
        next(datasets.clustered(50_000, 50_000, 1)),
    )
    jobs = [
        ("WordNet", "flat", wordnet.X, wordnet.X_test[:3000]),
        ("WordNet", "int8", wordnet.X, wordnet.X_test),
        ("1 million clustered", "int8", *million),
    ]
    with two_workers() as client, TemporaryDirectory() as folder:
        for name, kind, X, Q in jobs:
            path = Path(folder, "index.knn")
            spread = Index.build_sharded(X, path, 2, client, kind=kind)
            indexes = spread, Index.load(path), Index.build(X, kind=kind)
            times = race([partial(index.search, Q) for index in indexes], rounds=3)
            rates = zip(("workers", "threads", "unsharded"), times, strict=True)
            results.append({"name": name, "kind": kind} | {n: len(Q) / time for n, time in rates})
            print(results[-1], flush=True)
    return results
