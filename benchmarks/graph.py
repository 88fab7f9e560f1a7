"""The neighbour graph of all the rows, build included, beside PyNNDescent's."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.preprocessing import normalize

from ann_knn import KNNTransformer
from benchmarks import datasets, peers, truth
from benchmarks.timing import timed

NEIGHBORS = 15
DEGREE = NEIGHBORS + 1  # a row is its own nearest
THEIR_DEGREES = (DEGREE, 2 * DEGREE)  # PyNNDescent gains recall by keeping more than it returns
SCORED = 1000


def descend(X, metric, degree):
    from pynndescent import NNDescent  # slow to import

    index = NNDescent(X, metric, n_neighbors=degree, n_jobs=peers.THREADS, random_state=0)
    return index.neighbor_graph[0][:, :DEGREE]


def compare(name):
    """PyNNDescent runs first, and ann-knn is then asked for the recall that it reached."""
    data = datasets.load(name)
    X = normalize(data.X) if data.metric == "cosine" else data.X
    scored = np.random.default_rng(0).choice(len(X), SCORED, replace=False)
    kth = truth.kth_distances(X, X[scored], DEGREE)

    def recall_of(rows):  # of the other rows
        return (truth.recall(X, X[scored], kth, rows[scored]) * DEGREE - 1) / NEIGHBORS

    descend(data.X[:2000], data.metric, DEGREE)  # Numba compiles it
    for degree in THEIR_DEGREES:
        rows, theirs = timed(partial(descend, data.X, data.metric, degree))
        result = {"name": name, "their_recall": recall_of(rows), "theirs": theirs}
        transformer = KNNTransformer(NEIGHBORS, data.metric, recall=result["their_recall"])
        tracemalloc.start()
        graph, ours = timed(partial(transformer.fit_transform, data.X))
        result["memory"] = tracemalloc.get_traced_memory()[1] / data.X.nbytes
        tracemalloc.stop()
        result |= {"ours": ours, "our_recall": recall_of(graph.indices.reshape(-1, DEGREE))}
        print(result, flush=True)
        yield result


def run():
    return [result for name in ("fashion-mnist", "word-vectors") for result in compare(name)]
