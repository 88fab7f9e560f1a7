"""The classifier: two-pass votes, compact indexes, and the plot of an evaluation."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from ann_knn import KNNClassifier, evaluate
from ann_knn.evaluation.reports import page
from benchmarks import datasets, peers
from benchmarks.timing import race, timed

PLOT = Path(__file__).parent.parent / "docs" / "evaluate.png"
OWN = [("flat", 1.0), ("pruned", 1.0), ("ivfpq", 0.99), ("int8", 0.995), ("int8", 0.999)]


def votes():
    data = datasets.load("mnist-tutorial")
    k, X, Q = int(np.ceil(len(data.X) ** 0.5)), normalize(data.X), normalize(data.X_test)

    flat, seconds = timed(partial(peers.plain_flat, X, cosine=True))

    def plain():
        return np.array([np.bincount(line, minlength=10) for line in data.y[flat(Q, k)]]) / k

    entries = [("Faiss Flat", seconds, plain, plain)]
    model, seconds = timed(partial(KNeighborsClassifier(k).fit, X, data.y))
    entries.append(
        ("scikit-learn", seconds, partial(model.predict, Q), partial(model.predict_proba, Q))
    )
    for kind, agreement in OWN:
        model = KNNClassifier(k, "cosine", kind=kind, agreement=agreement)
        seconds = timed(partial(model.fit, data.X, data.y))[1]
        name = f"ann-knn {kind}" + (f", agreement={agreement}" if agreement < 1 else "")
        entries.append(
            (
                name,
                seconds,
                partial(model.predict, data.X_test),
                partial(model.predict_proba, data.X_test),
            )
        )

    shares = {name: probabilities() for name, _, _, probabilities in entries}
    exact = shares["ann-knn flat"]
    times = race([predict for _, _, predict, _ in entries], rounds=1)
    results = []
    for (name, fit, _, _), seconds in zip(entries, times, strict=True):
        winners, moved = shares[name].argmax(axis=1), np.abs(shares[name] - exact).sum(axis=1) / 2
        results.append(
            {
                "name": name,
                "fit": fit,
                "seconds": seconds,
                "f1": f1_score(data.y_test, winners, average="macro"),
                "agreement": (winners == exact.argmax(axis=1)).mean(),
                "moved_mean": moved.mean(),
                "moved_most": moved.max(),
            }
        )
    return results


def compact():
    data, results = datasets.load("fashion-mnist"), []
    for kind, small in (("flat", False), ("pq", True), ("ivfpq", True)):
        model = KNNClassifier(kind=kind, compact=small).fit(data.X, data.y)
        with TemporaryDirectory() as folder:
            model.save(path := Path(folder, "index.knn"))
            size = path.stat().st_size
        results.append(
            {
                "name": kind + " --compact" * small,
                "bytes": size,
                "smaller": data.X.nbytes / size,
                "accuracy": model.score(data.X_test, data.y_test),
                "recall": model.index_.info()["measured_recall"],
            }
        )
    return results


def plot():
    """The plot in the guide, on all 70,000 rows of MNIST."""
    data = datasets.load("mnist")
    rows = np.vstack([data.X, data.X_test]).astype(np.uint8)
    page.write(evaluate(rows, np.append(data.y, data.y_test), k=5), PLOT)
