"""Reading a large file, beside PyArrow alone."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from ann_knn import readers
from benchmarks.timing import race

WIDTH = 128


def write(path, rows, listed):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, WIDTH), np.float32)
    columns = {f"x{at}": np.ascontiguousarray(X[:, at]) for at in range(WIDTH * (not listed))}
    columns |= {"embedding": pa.FixedSizeListArray.from_arrays(X.ravel(), WIDTH)} if listed else {}
    table = pa.table({"id": np.arange(rows), **columns, "label": rng.choice(["a", "b", "c"], rows)})
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)


def bare(path):
    return (csv.read_csv if path.suffix == ".csv" else parquet.read_table)(path)


def matrix(path):
    """What PyArrow takes to give the same rows as one matrix."""
    table = bare(path).drop_columns(["id", "label"])
    if table.num_columns == 1:
        return table[0].combine_chunks().flatten().to_numpy().reshape(-1, WIDTH)
    return np.vstack([batch.to_tensor().to_numpy() for batch in table.to_batches()])


def ours(path):
    """To one matrix, with roles found and every value checked."""
    return np.asarray(readers.read(str(path)).X)


def run():
    results = []
    files = [("CSV", "a.csv", 720_000), ("Parquet, wide", "a.parquet", 1_900_000)]
    for name, file, rows in [*files, ("Parquet, a list column", "a.parquet", 1_950_000)]:
        with TemporaryDirectory() as folder:
            large, small = Path(folder, file), Path(folder, f"small-{file}")
            write(large, rows, "list" in name)
            write(small, rows // 10, "list" in name)
            jobs = [*(partial(job, large) for job in (bare, matrix, ours)), partial(ours, small)]
            times = dict(
                zip(("bare", "matrix", "ours", "tenth"), race(jobs, rounds=3), strict=True)
            )
            results.append({"name": name, "bytes": large.stat().st_size, **times})
        print(results[-1], flush=True)
    return results
