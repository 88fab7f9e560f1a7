"""Throughput at equal recall, for ann-knn's kinds and the peers."""

from bisect import bisect_left
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
from sklearn.preprocessing import normalize

from ann_knn import Index
from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.calibration.tuner import calibrate
from benchmarks import datasets, peers
from benchmarks.peers import K
from benchmarks.timing import race, timed

QUERIES = 5000
RECALLS = (0.9, 0.95, 0.98, 0.99)
EFFORTS = np.unique(np.geomspace(1, 600, 130).round().astype(int)).tolist()  # 5% apart


def scorer(X, Q, cosine):
    """Recall against a float64 brute force that shares no code with ann-knn."""
    X, Q = (normalize(a.astype(float)) if cosine else a.astype(float) for a in (X, Q))
    lengths = (X * X).sum(axis=1)
    near, parts = [], np.array_split(Q, len(Q) // 250)
    for part in parts:
        keys = lengths - 2 * part @ X.T
        kth = np.partition(keys, K - 1)[:, K - 1 : K]
        near.append(np.packbits(keys <= kth + 1e-12 * np.abs(kth), axis=1))  # ties count as true
    near = np.vstack(near)

    def recall(rows):
        rows = np.sort(rows.astype(np.int64), axis=1)
        real = (rows >= 0) & (rows < len(X)) & (np.diff(rows, axis=1, prepend=-1) > 0)
        rows = rows * real
        return float((np.take_along_axis(near, rows // 8, 1) >> (7 - rows % 8) & real).mean())

    return recall


def own_entries(data, kinds, Q):
    for kind in kinds:
        index, seconds = timed(partial(Index.build, data.X, data.metric, kind, recall=RECALLS[-1]))
        facts = {
            "name": f"ann-knn {kind}",
            "build": seconds,
            "size": index.nbytes / data.X.nbytes,
        }
        built = index.snapshot
        exact = not built.segments.kind.approximates
        truth = GroundTruth(built.segments, built.config)
        for target in [1.0] if exact else RECALLS:
            if not exact:  # what Index.build(recall=target) gives, without training again
                calibration = calibrate(built.segments, truth, K, target)
                index = Index(replace(built, calibration=calibration))
            setting = ", ".join(
                f"{name}={value}" for name, value in index.info()["settings"].items()
            )
            search = partial(lambda index, queries: index.search(queries, K).ids, index)
            yield facts | {"target": target, "setting": setting}, search, Q


def peer_entries(X, Q, cosine, recall):
    for name, build in peers.EXACT.items():
        search, seconds = timed(partial(build, X, cosine))
        yield {"name": name, "build": seconds, "target": 1.0, "setting": ""}, search, Q
    for name, (variants, depths) in peers.APPROXIMATE.items():
        for variant, build in variants(X, cosine):
            search, seconds = timed(build)
            for target, effort, depth in best_settings(search, depths, Q, recall):
                setting = f"{variant}, effort={effort}" + (f", rerank={depth}" if depth else "")
                facts = {"name": name, "build": seconds, "target": target, "setting": setting}
                yield facts, partial(search, effort=effort, rerank=depth), Q


def best_settings(search, depths, Q, recall):
    """For each target, the fastest setting that reaches it on the very queries that are timed."""

    @cache
    def reached(depth, effort):
        return recall(search(Q, effort, depth))

    for target in RECALLS:
        options = []
        for depth in depths:
            # Gallop, since large efforts are slow to try; give up where effort has stopped helping.
            ends = [*range(0, len(EFFORTS) - 1, 12), len(EFFORTS) - 1]
            for low, high in pairwise(ends):
                if reached(depth, EFFORTS[high]) >= target:
                    place = bisect_left(EFFORTS, target, low, high, key=partial(reached, depth))
                    options.append((EFFORTS[place], depth))
                    break
                if low and reached(depth, EFFORTS[high]) - reached(depth, EFFORTS[low]) < 0.001:
                    break
        # A deeper re-rank at the same effort cannot be faster.
        options = [o for i, o in enumerate(options) if i == 0 or o[0] < options[i - 1][0]]
        if options:
            times = [min(timed(partial(search, Q, *o))[1] for _ in range(2)) for o in options]
            yield target, *options[np.argmin(times)]


def run(name, kinds=("flat", "pruned", "int8", "ivfpq", "pq", "ivf", "hnsw", "lsh")):
    data = datasets.load(name)
    Q, cosine = data.X_test[:QUERIES], data.metric == "cosine"
    recall = scorer(data.X, Q, cosine)
    theirs = (normalize(data.X), normalize(Q)) if cosine else (data.X, Q)
    entries = []
    for source in (own_entries(data, kinds, Q), peer_entries(*theirs, cosine, recall)):
        for facts, search, queries in source:
            rows, seconds = timed(partial(search, queries))
            entries.append((facts | {"recall": recall(rows), "seconds": seconds}, search, queries))
            print(name, *entries[-1][0].values(), flush=True)

    # A variant at half its peer's best speed is out of the race.
    def close(facts):
        rivals = [
            f for f, _, _ in entries if (f["name"], f["target"]) == (facts["name"], facts["target"])
        ]
        return facts["seconds"] < 2 * min(rival["seconds"] for rival in rivals)

    entries = [entry for entry in entries if close(entry[0])]
    times = race([partial(search, queries) for _, search, queries in entries])
    for (facts, _, _), seconds in zip(entries, times, strict=True):
        facts["qps"] = len(Q) / min(seconds, facts.pop("seconds"))

    alone = [entry for entry in entries if entry[0]["target"] in (0.95, 1.0)]
    counts = [20 if facts["target"] == 1 else 2000 for facts, _, _ in alone]
    jobs = [
        partial(
            lambda search, Q: [search(Q[i : i + 1]) for i in range(len(Q))], search, queries[:count]
        )
        for (_, search, queries), count in zip(alone, counts, strict=True)
    ]
    for (facts, _, _), count, seconds in zip(alone, counts, race(jobs), strict=True):
        facts["single_qps"] = count / seconds
    return {
        "shape": data.X.shape,
        "metric": data.metric,
        "entries": [facts for facts, _, _ in entries],
    }
