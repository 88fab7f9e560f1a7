import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, KNNClassifier, evaluate
from ann_knn.evaluation.compare import split
from tests.reference import check_hits, clustered

X, y, Q, y_of_Q = clustered(4000, 24, queries=600)


def test_figures_match_independent_ones():
    report = evaluate(X, y, Q, y_of_Q, kind="ivf", metric="euclidean", agreement=0.98)
    flat, *_, tuned, voted = report.results
    exact = KNeighborsClassifier().fit(X, y).predict(Q)
    assert (flat.kind, flat.recall, flat.agreement, flat.speedup) == ("flat", 1, 1, 1)
    assert flat.accuracy == (exact == y_of_Q).mean()
    assert flat.f1_macro == pytest.approx(f1_score(y_of_Q, exact, average="macro"))
    assert flat.f1_weighted == pytest.approx(f1_score(y_of_Q, exact, average="weighted"))
    assert list(flat.f1_per_class.values()) == pytest.approx(f1_score(y_of_Q, exact, average=None))

    hits = Index.build(X, "euclidean", "ivf", k=5).search(Q)
    assert tuned.recall == pytest.approx(check_hits(hits, X, Q, "euclidean", 0.98))
    predicted = KNNClassifier(kind="ivf", agreement=0.98).fit(X, y).predict(Q)
    assert voted.agreement == (predicted == exact).mean()
    assert voted.speedup == pytest.approx(voted.queries_per_second / flat.queries_per_second)
    assert report.results[1].recall < tuned.recall
    assert report.results[report.recommended].agreement >= 0.98


def test_repeats_give_the_mean_and_variance_over_stratified_splits():
    rows, labels = X[:300], y[:300]
    accuracies = []
    for seed in range(7, 12):
        kept, tested = split(labels, 0.5, seed)
        assert sorted([*kept, *tested]) == list(range(300))
        assert np.abs(np.bincount(labels[kept]) - np.bincount(labels[tested])).max() <= 1
        exact = KNeighborsClassifier().fit(rows[kept], labels[kept])
        accuracies.append(exact.score(rows[tested], labels[tested]))
    options = {"kind": "flat", "metric": "euclidean", "test_size": 0.5, "repeats": 5, "seed": 7}
    (flat,) = evaluate(rows, labels, **options).results
    assert flat.accuracy == pytest.approx(np.mean(accuracies))
    assert flat.accuracy_variance == pytest.approx(np.var(accuracies, ddof=1))


def test_labels_on_one_side_only_are_scored():
    report = evaluate(np.eye(3), [1, 2, 3], np.eye(3), ["1", "2", "9"], kind="flat", k=1)
    assert report.results[0].f1_per_class == {"1": 1, "2": 1, "3": 0, "9": 0}


@pytest.mark.parametrize("seed", range(5))
def test_the_two_petal_columns_take_euclidean(seed):
    rows, labels = load_iris(return_X_y=True)
    chosen, told = (
        evaluate(rows[:, 2:], labels, kind="flat", metric=metric, seed=seed)
        for metric in (None, "euclidean")
    )
    assert chosen.metric == "euclidean"
    assert chosen.results[0].accuracy == told.results[0].accuracy > 0.85


def test_too_few_rows_to_split():
    with pytest.raises(AnnKnnError, match="too few to put every class"):
        evaluate(np.eye(6), [0, 0, 1, 1, 2, 2])
