"""Every kind on WordNet, and what a limit on memory costs."""

from functools import partial

from ann_knn import Index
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


def memory():
    data = datasets.load("wordnet")
    builds = {
        f"{limit}, `{kind}`": partial(Index.build, data.X, kind=kind, recall=RECALL, memory=limit)
        for limit in MEMORY_LIMITS
        for kind in ("int8", "ivfpq")
    }
    return compare(data, builds)
