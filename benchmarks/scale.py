"""From 100,000 rows to 30 million, through the command line, with its private memory watched."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np

from ann_knn import Index
from benchmarks import datasets
from benchmarks.timing import race, timed

SIZES = (100_000, 1_000_000)
BYTE_SIZES = (3_000_000, 30_000_000)
RECALL, QUERIES, SCORED = 0.95, 10_000, 1000


def watched(*words):
    """A command's output, seconds, and peak anonymous memory: what no file stands behind."""
    start, peak = perf_counter(), 0
    line = [sys.executable, "-m", "ann_knn", *map(str, words)]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            private = re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)
            peak = max(peak, 1024 * sum(map(int, private)))
            sleep(0.01)
        assert process.returncode == 0
        return process.stdout.read(), perf_counter() - start, peak


def recall_of(X, Q, ids):
    """Against a float64 brute force that shares no code with ann-knn."""
    Q = Q.astype(float)
    keys = (X[ids].astype(float) * (X[ids] - 2 * Q[:, None])).sum(axis=2)
    limits, nearer = keys.max(axis=1)[:, None] + 1e-9, [[] for _ in Q]
    for start in range(0, len(X), 5000):
        rows = X[start : start + 5000].astype(float)
        scores = (-2 * Q) @ rows.T
        scores += (rows * rows).sum(axis=1)
        for query, row in zip(*np.nonzero(scores <= limits), strict=True):
            nearer[query].append(scores[query, row])
    kth = np.array([sorted(scores)[ids.shape[1] - 1] for scores in nearer])
    return float((keys <= kth[:, None] + 1e-9).mean())


def measure(name, folder, *options):
    rows, queries, path, hits = (folder / n for n in ("x.npy", "q.npy", "i.knn", "hits.parquet"))
    build = ["build", rows, "-o", path, "--metric", "euclidean", "--recall", RECALL, "--json"]
    text, _, build_peak = watched(*build, *options)
    search_peak, facts = watched("search", path, queries, "-o", hits)[2], json.loads(text)
    (index, opening), Q = timed(partial(Index.load, path, mmap=True)), np.load(queries)
    index.search(Q)  # which reads its pages in
    result = {
        "name": name,
        **{key: facts[key] for key in ("rows", "kind", "settings", "bytes", "build_seconds")},
        "build_peak": build_peak,
        "search_peak": search_peak,
        "open_seconds": opening,
        "query_seconds": race([partial(index.search, Q)], rounds=3)[0] / len(Q),
        "recall": recall_of(np.load(rows, "r"), Q[:SCORED], index.search(Q[:SCORED]).ids),
    }
    print(result, flush=True)
    return result


def write_rows(path, shape, dtype, batches):
    with open(path, "wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(batch.data for batch in batches)


def as_bytes(rows):
    return np.clip(128 + 80 * rows, 0, 255).astype(np.uint8)


def run_bytes():
    """The same clusters, rounded to 128 bytes a row."""
    results = []
    with TemporaryDirectory(dir=datasets.CACHE) as place:
        folder = Path(place)
        np.save(folder / "q.npy", as_bytes(next(datasets.clustered(QUERIES, QUERIES, seed=1))))
        for size in BYTE_SIZES:
            batches = map(as_bytes, datasets.clustered(size, 100_000))
            write_rows(folder / "x.npy", (size, 128), np.uint8, batches)
            results.append(measure("clustered bytes", folder))
    return results


def run():
    results = []
    with TemporaryDirectory(dir=datasets.CACHE) as place:
        folder = Path(place)
        np.save(folder / "q.npy", next(datasets.clustered(QUERIES, QUERIES, seed=1)))
        for size in SIZES:
            write_rows(folder / "x.npy", (size, 128), np.float32, datasets.clustered(size, 100_000))
            results.append(measure("clustered", folder))
        wordnet = datasets.load("wordnet")  # of unit length, so Euclidean order is cosine's
        np.save(folder / "x.npy", wordnet.X)
        np.save(folder / "q.npy", wordnet.X_test)
        results += [
            measure(f"WordNet, `--memory {size}`", folder, "--memory", size)
            for size in ("40MB", "8MB")
        ]
    return results
