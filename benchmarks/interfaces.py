"""One row at a time through each interface, beside the search that it rests on."""

from functools import partial

from ann_knn import KNNClassifier
from benchmarks import datasets
from benchmarks.search import Job, calls
from benchmarks.timing import race

SINGLES = Job("one at a time", 5, 1000, 1)


def run():
    results = []
    for name in ("banking77", "fashion-mnist"):
        data = datasets.load(name)
        classifier = KNNClassifier(metric=data.metric, kind="int8").fit(data.X, data.y)
        index = classifier.index_
        interfaces = {
            "`Index.search`": index.search,
            "with a filter that keeps all": partial(index.search, where={"id": {"$gte": 0}}),
            "`kneighbors`": classifier.kneighbors,
            "`Index.predict`": index.predict,
            "`KNNClassifier.predict`": classifier.predict,
        }
        times = race([calls(each, data.X_test, SINGLES) for each in interfaces.values()])
        seconds = {key: each / SINGLES.queries for key, each in zip(interfaces, times, strict=True)}
        results.append({"name": name, "seconds": seconds})
        print(results[-1], flush=True)
    return results
