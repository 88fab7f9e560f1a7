"""Whether `auto` keeps its promise on unseen queries, and how near it comes to the best setting."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial
from itertools import product, takewhile

import numpy as np

from ann_knn import Index, KNNClassifier, VoteOptions
from ann_knn.calibration.bounds import recalls
from ann_knn.calibration.tuner import Calibration
from ann_knn.kinds.params import EXACT, SearchParams, tuned_first
from ann_knn.kinds.registry import KINDS
from ann_knn.kinds.request import KindRequest
from benchmarks import datasets
from benchmarks.timing import race, timed

TARGETS = (0.9, 0.95, 0.99)
AGREEMENTS = (0.97, 0.99, 0.995)
SEEDS = range(3)
QUERIES = 5000
SETS = ["mnist", "fashion-mnist", "wordnet", "banking77", *datasets.TABLES, *datasets.SYNTHETIC]


def promises():
    """The worst of three seeds at each target, against `flat`."""
    results = []
    for name in SETS:
        data = datasets.load(name)
        Q = data.X_test[:10_000]
        exact = KNNClassifier(metric=data.metric, kind="exact").fit(data.X, data.y)
        truth, votes = exact.kneighbors(Q, 10)[0], exact.predict(Q)
        entry = {"name": name, "queries": len(Q), "kinds": [], "recall": {}, "agreement": {}}
        for recall, agreement in zip(TARGETS, AGREEMENTS, strict=True):
            found, agreed = [], []
            for seed in SEEDS:
                index = Index.build(data.X, data.metric, labels=data.y, recall=recall, seed=seed)
                found.append(recalls(truth, index.search(Q).distances).mean())
                index.set_vote(5, VoteOptions(agreement=agreement))
                agreed.append((index.predict(Q).labels == votes).mean())
                entry["kinds"] = sorted({*entry["kinds"], index.kind})
            entry["recall"][recall], entry["agreement"][agreement] = min(found), min(agreed)
        results.append(entry)
        print(entry, flush=True)
    return results


def sweep():
    """`auto` beside every kind at the cheapest efforts that equal its recall on the test rows."""
    results = []
    for name in SETS:
        data = datasets.load(name)
        Q = data.X_test[:QUERIES]
        auto = Index.build(data.X, data.metric)
        truth = Index.build(data.X, data.metric, "exact").search(Q).distances
        quality = recalls(truth, auto.search(Q).distances).mean()
        pace = race([partial(auto.search, Q)], rounds=1)[0]
        rivals = [
            rival
            for kind in KINDS
            if kind != "tree" or data.X.shape[1] <= 32
            for rival in _settings(data, kind, Q, truth, quality, 1.5 * pace)
        ]
        times = race([partial(index.search, Q) for index in (auto, *rivals)], rounds=3)
        best = rivals[np.argmin(times[1:])]
        results.append(
            {
                "name": name,
                "auto": auto.kind,
                "recall": quality,
                "best": best.kind,
                "share": min(times[1:]) / times[0],
            }
        )
        print(results[-1], auto.info()["settings"], best.info()["settings"], flush=True)
    return results


def _settings(data, kind, Q, truth, quality, patience):
    """Efforts 19% apart. A line of the grid ends once it reaches the quality or is far too slow."""
    built = Index.build(data.X, data.metric, kind, recall=0.5).snapshot
    declared = tuned_first(built.segments.kind.parameters(10))
    ranges = {name: (each.least, each.most) for name, each in declared.items()}

    def at(effort):
        params = SearchParams(10).with_values(**effort) if effort else EXACT
        if effort:
            params = built.segments.kind.fitted_params(KindRequest(Q[:400], 10, params), params)
        return Index(replace(built, calibration=Calibration(params, largest_k=10)))

    def steps(least, most, ratio):
        values = np.geomspace(least, most, int(np.log(most / least) / np.log(ratio)) + 2)
        return np.unique(values.round().astype(int) if isinstance(least, int) else values).tolist()

    def too_slow(index):
        index.search(Q[:1])
        return timed(partial(index.search, Q[:1000]))[1] * len(Q) / 1000 > 2 * patience

    def recall(index):
        return recalls(truth, index.search(Q).distances).mean()

    if not ranges:
        yield from [] if too_slow(at(None)) else [at(None)]
        return
    first, *others = ranges
    grids = [steps(*ranges[name], 1.25 ** len(others)) for name in others]
    lines = [dict(zip(others, values, strict=True)) for values in product(*grids)]
    values = steps(*ranges[first], 1.19)
    for line in lines[:16]:
        affordable = list(takewhile(lambda v: not too_slow(at(line | {first: v})), values))  # noqa: B023
        place = bisect_left(affordable, quality, key=lambda v: recall(at(line | {first: v})))
        if place < len(affordable):
            yield at(line | {first: values[place]})
        values = values[:place]  # with more of the other name, only less of this one can win
