"""`auto` against the fastest peer, at equal recall: in batches, and one query at a time."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from ann_knn import Index
from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.calibration.tuner import calibrate
from benchmarks import datasets, peers, truth
from benchmarks.timing import race, timed

RECALLS = (0.95, 0.99)
SCORED = {10: 2000, 100: 500}  # for each k, the queries on which recall is measured
EFFORTS = np.unique(np.geomspace(1, 8000, 185).round().astype(int)).tolist()  # 5% apart
GALLOP = 12  # efforts at a step, on the way up to a recall
# A setting that is this many times slower in a batch than the best peer's is left out of the race.
OUT_OF_THE_RACE = 2


class Job(NamedTuple):
    name: str
    k: int
    queries: int
    batch: int


JOBS = (
    Job("batch of 5,000, k = 10", 10, 5000, 5000),
    Job("batches of 32, k = 10", 10, 1984, 32),
    Job("one at a time, k = 10", 10, 2000, 1),
    Job("one at a time, k = 100", 100, 500, 1),
)


def calls(search, Q, job):
    """A function that makes the job's calls."""
    batches = np.split(Q[: job.queries], job.queries // job.batch)

    def run():
        for batch in batches:
            search(batch)

    return run


def slowest_percent(search, Q):
    """The 99th percentile of the latencies of single queries."""
    times = [perf_counter()]
    for query in np.split(Q, len(Q)):
        search(query)
        times.append(perf_counter())
    return float(np.quantile(np.diff(times), 0.99))


def gain_from_two_threads(run):
    with ThreadPoolExecutor(2) as pool:
        one, two = race([run, lambda: list(pool.map(lambda _: run(), range(2)))])
    return 2 * one / two


def own_indexes(data):
    """What `Index.build` gives for each k and recall, trained only once, and its seconds."""
    index, seconds = timed(partial(Index.build, data.X, data.metric, recall=RECALLS[-1]))
    built = index.snapshot
    ground_truth = GroundTruth(built.segments, built.config)
    indexes = {(10, RECALLS[-1]): index}
    for k in SCORED:
        for target in RECALLS:
            if (k, target) not in indexes:
                calibration = calibrate(built.segments, ground_truth, k, target)
                indexes[k, target] = Index(replace(built, calibration=calibration))
    return indexes, seconds


class Peer:
    """One built variant. Its recall and time at each setting are cached beside its index."""

    def __init__(self, variant, data_name, Q, recall_of):
        self.variant, self.Q, self.recall_of = variant, Q, recall_of
        self.index, self.build_seconds = variant.open(data_name)
        self.file = variant.folder(data_name) / "settings.json"
        self.tried = json.loads(self.file.read_text()) if self.file.exists() else {}

    def searcher(self, k, effort, rerank, threads=peers.THREADS):
        depth = rerank and round(k * rerank)
        return self.variant.searcher(self.index, k, effort, depth, threads)

    def trial(self, k, effort, rerank):
        """The recall and the seconds of one batch."""
        if (key := f"{k} {effort} {rerank}") not in self.tried:
            Q = self.Q[: SCORED[k]]
            rows, seconds = timed(partial(self.searcher(k, effort, rerank), Q))
            self.tried[key] = self.recall_of(Q, rows), seconds
            self.file.write_text(json.dumps(self.tried))
        return self.tried[key]

    def least_effort(self, k, rerank, recall, most_seconds):
        """The least that reaches the recall, or None if that is out of reach or too slow."""
        low, reached = -1, -1
        for high in range(GALLOP, len(EFFORTS), GALLOP):
            before, (reached, seconds) = reached, self.trial(k, EFFORTS[high], rerank)
            if reached >= recall:
                break
            if seconds > most_seconds or (rerank and reached - before < (recall - reached) / 4):
                return None
            low = high
        else:
            return None
        while high - low > 1:
            middle = (low + high) // 2
            if self.trial(k, EFFORTS[middle], rerank)[0] >= recall:
                high = middle
            else:
                low = middle
        return EFFORTS[high]

    def best_setting(self, k, recall, most_seconds):
        """The seconds, effort and re-rank depth of its fastest setting that reaches the recall."""
        options = []
        for rerank in self.variant.reranks:
            if effort := self.least_effort(k, rerank, recall, most_seconds):
                options.append((self.trial(k, effort, rerank)[1], effort, rerank))
                if options[-1] > min(options):  # deeper re-ranking has stopped paying
                    break
        return min((option for option in options if option[0] <= most_seconds), default=None)


def true_distances(name, X, Q):
    if not (path := datasets.CACHE / f"{name}-truth.npy").exists():
        np.save(path, truth.kth_distances(X, Q[: max(SCORED.values())], max(SCORED)))
    return np.load(path)


def run(name):
    data = datasets.load(name)
    indexes, build_seconds = own_indexes(data)
    cosine, index = data.metric == "cosine", indexes[10, RECALLS[-1]]
    results = {"shape": data.X.shape, "build": build_seconds, "size": index.nbytes / data.X.nbytes}
    print(name, index.info()["settings"], results, flush=True)

    raw = data.X_test[:5000]
    X, Q = (normalize(data.X, copy=False), normalize(raw)) if cosine else (data.X, raw)
    kth = true_distances(name, X, Q)

    def recall_of(queries, rows):
        return truth.recall(X, queries, kth, rows)

    searches = {key: partial(index.search, k=key[0]) for key, index in indexes.items()}
    recalls = {
        (k, target): recall_of(Q[: SCORED[k]], search(raw[: SCORED[k]]).ids)
        for (k, target), search in searches.items()
    }
    fastest, races, builds = dict.fromkeys(indexes, np.inf), [], {}
    for variant in peers.variants(X, cosine):
        peer = Peer(variant, name, Q, recall_of)
        builds[variant.peer] = min(builds.get(variant.peer, np.inf), peer.build_seconds)
        for (k, target), recall in recalls.items():
            if not (best := peer.best_setting(k, recall, OUT_OF_THE_RACE * fastest[k, target])):
                continue
            fastest[k, target] = min(fastest[k, target], best[0])
            for job in (job for job in JOBS if job.k == k):
                ours = searches[k, target]
                theirs = peer.searcher(k, *best[1:], peers.THREADS if job.batch > 1 else 1)
                seconds = race([calls(ours, raw, job), calls(theirs, Q, job)], rounds=2)
                entry = {"job": job.name, "target": target, "recall": recall, "peer": variant.peer}
                entry["setting"] = f"{variant.name}, effort={best[1]}, rerank={best[2]}"
                entry["ours"], entry["theirs"] = (each / job.queries for each in seconds)
                if job == JOBS[2]:
                    entry["our_p99"] = slowest_percent(ours, raw[: job.queries])
                    entry["their_p99"] = slowest_percent(theirs, Q[: job.queries])
                races.append(entry)
                print(name, *entry.values(), flush=True)
        del peer

    threads = {
        target: gain_from_two_threads(calls(searches[10, target], raw, JOBS[2]))
        for target in RECALLS
    }
    return results | {"races": races, "builds": builds, "two_threads": threads}
