import re
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import confusion_matrix, f1_score, log_loss
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from ann_knn import AnnKnnError, Index, KNNClassifier, evaluate
from ann_knn.evaluation.reports import page, verdict
from ann_knn.evaluation.saved_index import evaluate_index
from ann_knn.evaluation.splits import split
from ann_knn.kinds.params import EXACT, SearchParams
from ann_knn.voting.two_pass import FirstPass, TwoPassPlan
from tests.reference import check_hits, clustered

X, y, Q, y_of_Q = clustered(4000, 24, queries=600)
PLAIN = {"metric": "euclidean", "k": 5, "standardize": False}


def test_figures_match_independent_ones():
    report = evaluate(X, y, Q, y_of_Q, kind="ivf", agreement=0.98, **PLAIN)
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
        kept, tested = split(300, labels, None, 0.5, seed)
        assert sorted([*kept, *tested]) == list(range(300))
        assert np.abs(np.bincount(labels[kept]) - np.bincount(labels[tested])).max() <= 1
        exact = KNeighborsClassifier().fit(rows[kept], labels[kept])
        accuracies.append(exact.score(rows[tested], labels[tested]))
    options = {"kind": "flat", "test_size": 0.5, "repeats": 5, "seed": 7} | PLAIN
    (flat,) = evaluate(rows, labels, **options).results
    assert flat.accuracy == pytest.approx(np.mean(accuracies))
    assert flat.accuracy_variance == pytest.approx(np.var(accuracies, ddof=1))


def test_a_class_that_training_lacks_is_out_of_scope():
    report = evaluate(np.eye(3), [1, 2, 3], np.eye(3), ["1", "2", "9"], kind="flat", k=1)
    assert report.results[0].f1_per_class == {"1": 1, "2": 1}
    assert report.quality.out_of_scope[:2] == (["9"], 1)


@pytest.mark.parametrize("seed", range(5))
def test_the_two_petal_columns_take_euclidean(seed):
    rows, labels = load_iris(return_X_y=True)
    chosen, told = (
        evaluate(rows[:, 2:], labels, kind="flat", metric=metric, seed=seed)
        for metric in (["cosine", "euclidean"], "euclidean")
    )
    assert chosen.metric == "euclidean"
    assert chosen.results[0].accuracy == told.results[0].accuracy > 0.85


def test_too_few_rows_to_split():
    with pytest.raises(AnnKnnError, match="too few to put every class"):
        evaluate(np.eye(6), [0, 0, 1, 1, 2, 2])


def test_intervals_and_the_paired_difference_match_independent_ones():
    report = evaluate(X, y, Q, y_of_Q, kind="ivf", **PLAIN)
    flat, loose = report.results[:2]
    expected = binomtest(round(flat.accuracy * len(Q)), len(Q)).proportion_ci()
    assert flat.accuracy_interval == pytest.approx([expected.low, expected.high])
    assert loose.accuracy_difference == pytest.approx(loose.accuracy - flat.accuracy)
    low, high = loose.accuracy_difference_interval
    assert low < loose.accuracy_difference < high < low + np.diff(flat.accuracy_interval)[0]
    losses = {name: f1 - loose.f1_per_class[name] for name, f1 in flat.f1_per_class.items()}
    assert (flat.loses_most, loose.loses_most) == (None, max(losses, key=losses.get))
    matrix = confusion_matrix(y_of_Q, KNeighborsClassifier().fit(X, y).predict(Q))
    assert flat.confusions[0]["rows"] == (matrix - np.diag(np.diag(matrix))).max()


def test_several_k_are_scored_on_the_test_rows_and_chosen_on_the_training_rows():
    report = evaluate(X, y, Q, y_of_Q, kind="flat", metric="euclidean", k=[1, 20, 200])
    asked = [at for at in report.by_k if at.asked]
    assert [at.accuracy for at in asked] == [
        KNeighborsClassifier(k).fit(X, y).score(Q, y_of_Q) for k in (1, 20, 200)
    ]
    assert report.k == max(asked, key=lambda at: at.training_accuracy).k
    scrambled = evaluate(X, y, Q, y_of_Q[::-1], kind="flat", metric="euclidean", k=[1, 20, 200])
    assert (scrambled.k, scrambled.advice) == (report.k, report.advice)


def test_the_error_of_a_regression_is_also_given_without_copies():
    targets, new = X.sum(axis=1), Q.sum(axis=1)
    test = np.vstack([X[:20], Q]), np.append(targets[:20], new)
    report = evaluate(
        X, targets, *test, kind="flat", metric="euclidean", k=3, target=True, standardize=False
    )
    errors = KNeighborsRegressor(3).fit(X, targets).predict(Q) - new
    assert report.rmse_without_copies == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-5)


def test_advice_comes_only_where_another_option_is_clearly_better():
    wine = load_wine(return_X_y=True)
    assert (
        "--standardize"
        in evaluate(*wine, kind="flat", metric="cosine", standardize=False).advice[0].options
    )
    assert evaluate(*wine, kind="flat", metric="euclidean", standardize=True).advice == []
    assert evaluate(X, y, kind="flat", metric="euclidean", k=1).advice[0].options.startswith("-k ")


def test_the_command_has_the_most_accurate_settings_that_were_left_open():
    wine = load_wine(return_X_y=True)
    report = evaluate(*wine, kind="flat")
    assert report.command.endswith("--weights calibrated --standardize")
    assert report.best.accuracy > 0.9
    assert evaluate(*wine, kind="flat", **PLAIN).command.endswith("--metric euclidean -k 5")


def test_confidence_is_scored_as_scikit_learn_scores_it():
    confidence = evaluate(X, y, Q, y_of_Q, kind="flat", **PLAIN).confidence
    shares = KNeighborsClassifier().fit(X, y).predict_proba(Q)
    is_right, top = shares.argmax(axis=1) == y_of_Q, shares.max(axis=1)
    assert confidence.log_loss == pytest.approx(log_loss(y_of_Q, shares))
    gaps = [abs((top - is_right)[top == level].sum()) for level in np.unique(top)]
    assert confidence.calibration_error == pytest.approx(sum(gaps) / len(Q))
    assert confidence.by_min_confidence[-1] == (1, np.mean(top == 1), is_right[top == 1].mean())


def test_copies_of_training_rows_are_counted():
    test, labels = np.vstack([X[:50], Q]), np.append(y[:50], y_of_Q)
    report = evaluate(X, y, test, labels, kind="flat", **PLAIN)
    assert report.copies == 50
    assert report.accuracy_without_copies == KNeighborsClassifier().fit(X, y).score(Q, y_of_Q)


def test_a_group_stays_on_one_side():
    rows, labels, groups = (np.repeat(a, 4, axis=0) for a in (X[:200], y[:200], np.arange(200)))
    assert evaluate(rows, labels, kind="flat").copies > 100
    assert evaluate(rows, labels, kind="flat", groups=groups).copies == 0


def test_without_labels_it_reports_recall():
    report = evaluate(X, None, Q, kind="ivf", metric="euclidean")
    hits = Index.build(X, "euclidean", "ivf").search(Q)
    assert report.results[-1].recall == pytest.approx(check_hits(hits, X, Q, "euclidean", 0.98))
    assert (report.k, report.goal, report.best.accuracy) == (10, {"recall": 0.99}, None)
    assert report.best.recall >= 0.99


def test_a_few_lucky_test_rows_do_not_earn_a_recommendation():
    report = evaluate(*load_iris(return_X_y=True), kind="ivf,hnsw")
    assert any(result.agreement == 1 and not result.exact for result in report.results)
    assert verdict.headline(report).startswith("Use exact search")


@pytest.mark.parametrize("classes", [2, 150])
def test_the_page_stands_alone_and_keeps_labels_as_text(classes, tmp_path):
    labels = [f"<script>$\\{row % classes}$&" for row in range(900)]
    report = evaluate(X[:900], labels, kind="ivf")
    for name in ("out.html", "out.png"):
        page.write(report, tmp_path / name)
    text = (tmp_path / "out.html").read_text()
    assert "<script" not in text
    assert all(escape(label) in text for label in labels[:classes])
    assert text.count("<svg") == 3 + len(report.confidence.reliability[:2])
    assert not re.search(r'(src|href)="(?!#|data:)', text)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_result_with_an_approximate_first_pass_is_not_marked_exact():
    index = KNNClassifier(kind="hnsw", agreement=0.9).fit(X, y).index_
    plan = TwoPassPlan(EXACT, FirstPass(SearchParams(breadth=5), margin=0.1))
    voted = evaluate_index(Index(replace(index.snapshot, plan=plan)), Q, y_of_Q).best
    assert voted.agreement < 1
    assert "exact" not in voted.settings
