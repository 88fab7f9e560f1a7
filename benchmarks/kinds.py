"""Every kind on WordNet, and what a limit on memory costs."""

from bisect import bisect_left
from functools import partial

import faiss
import numpy as np

from ann_knn import Index
from ann_knn.kinds.faiss.base import projection_on
from benchmarks import datasets, peers, truth
from benchmarks.search import Job, calls, true_distances
from benchmarks.timing import race, timed

K, RECALL = 10, 0.95
KINDS = ("flat", "pruned", "int8", "ivfpq", "pq", "ivf", "hnsw", "lsh")
MEMORY_LIMITS = ("8MB", "5MB", "3MB")
BATCH, SINGLE = Job("batch", K, 2000, 2000), Job("single", K, 100, 1)


def compare(data, builds):
    """Build each named index, and race them. WordNet's rows have unit length."""
    Q = data.X_test[: BATCH.queries]
    kth = true_distances(data.name, data.X, Q)
    results, jobs = [], []
    for name, build in builds.items():
        index, seconds = timed(build)
        result = {"name": name, "build": seconds}
        search = index
        if isinstance(index, Index):
            search = partial(lambda index, Q: index.search(Q, K).ids, index)
            result |= {"size": index.nbytes / data.X.nbytes, "kind": index.kind}
            result["resident"] = index.info()["resident_bytes"]
        results.append(result | {"recall": truth.recall(data.X, Q, kth, search(Q))})
        jobs += [calls(search, Q, BATCH), calls(search, Q, SINGLE)]
    times = race(jobs, rounds=2)
    for result, batch, single in zip(results, times[::2], times[1::2], strict=True):
        result |= {"batch": BATCH.queries / batch, "single": SINGLE.queries / single}
    return results


def kinds():
    data = datasets.load("wordnet")
    builds = {f"`{kind}`": partial(Index.build, data.X, kind=kind, recall=RECALL) for kind in KINDS}
    return compare(data, builds | {"Faiss Flat": partial(peers.plain_flat, data.X, cosine=True)})


def plain_searches(kind, X):
    """For each depth of re-ranking, ever more thorough searches of that kind's own Faiss index."""
    index, geometry = kind.index, kind.vectors.geometry
    project = projection_on(kind.basis)

    def search(effort, depth, Q):
        params = {
            "ivf": faiss.SearchParametersIVF(nprobe=effort),
            "ivfpq": faiss.SearchParametersIVF(nprobe=effort),
            "hnsw": faiss.SearchParametersHNSW(efSearch=effort),
        }.get(kind.name)
        points = project(geometry.transform_queries(Q))
        rows = index.search(points, depth or effort, **({"params": params} if params else {}))[1]
        if depth == K:
            return rows
        distances = np.empty(rows.shape, np.float32)
        pointers = map(faiss.swig_ptr, (distances, Q, X, rows))
        faiss.fvec_L2sqr_by_idx(*pointers, X.shape[1], *rows.shape)
        return np.take_along_axis(rows, distances.argpartition(K - 1)[:, :K], 1)

    depths = {"ivf": [K], "hnsw": [K], "ivfpq": [3 * K, 6 * K]}.get(kind.name, [None])
    efforts = np.unique(np.geomspace(K, 3000, 120).astype(int)).tolist()  # 5% apart
    return [[partial(search, effort, depth) for effort in efforts] for depth in depths]


def plain_faiss():
    """Each Faiss kind beside its own index at the least fixed effort that has the same recall."""
    data, results = datasets.load("wordnet"), []
    Q = data.X_test[:1000]
    batch, kth = Job("batch", K, len(Q), len(Q)), true_distances(data.name, data.X, data.X_test)
    for name in ("ivf", "ivfpq", "pq", "hnsw", "lsh"):
        index = Index.build(data.X, kind=name, recall=RECALL)
        recall = truth.recall(data.X, Q, kth, index.search(Q).ids)

        def reaches(search, recall=recall):
            return truth.recall(data.X, Q, kth, search(Q)) >= recall

        lines = plain_searches(index.snapshot.segments.kind, data.X)
        rivals = [line[min(bisect_left(line, True, key=reaches), len(line) - 1)] for line in lines]
        result = {"kind": name, "recall": recall}
        for job in (batch, SINGLE):
            ours, *theirs = race([calls(each, Q, job) for each in (index.search, *rivals)], 2)
            result[job.name] = min(theirs) / ours
        results.append(result)
        print(result, flush=True)
    return results


def memory():
    data = datasets.load("wordnet")
    builds = {
        f"{limit}, `{kind}`": partial(Index.build, data.X, kind=kind, recall=RECALL, memory=limit)
        for limit in MEMORY_LIMITS
        for kind in ("int8", "ivfpq")
    }
    return compare(data, builds)
