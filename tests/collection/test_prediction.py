import pickle

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, VoteOptions
from tests.reference import clustered

X, y, Q, _ = clustered(600, 8)
X, Q = X.astype(float), Q.astype(float)


def test_predict_gives_the_vote_of_scikit_learn_with_a_filter_too():
    index = Index.build(X, "euclidean", labels=y, metadata={"odd": np.arange(600) % 2}, k=7)
    for where, rows in [(None, slice(None)), ({"odd": 1}, slice(1, None, 2))]:
        expected = KNeighborsClassifier(7).fit(X[rows], y[rows])
        predictions = index.predict(Q, where, explain=True)
        assert predictions.labels.tolist() == expected.predict(Q).tolist()
        np.testing.assert_allclose(predictions.probabilities, expected.predict_proba(Q))
        np.testing.assert_allclose(predictions.confidence, expected.predict_proba(Q).max(axis=1))
        np.testing.assert_allclose(predictions.neighbors.distances, expected.kneighbors(Q)[0])


def test_abstaining_masks_the_outliers():
    index = Index.build(X, "euclidean", labels=y)
    predictions = index.predict([X[0], X[0] + 100], abstain=0.05)
    assert predictions.labels.tolist() == [index.predict(X[0]).labels[0], None]
    assert predictions.novelty[0] < index.novelty_threshold(0.05) < predictions.novelty[1]


def test_the_vote_can_be_chosen_at_build_and_changed_later():
    index = Index.build(X, "euclidean", labels=y, k="sqrt", vote=VoteOptions("distance"))
    assert index.vote == (25, VoteOptions("distance"))
    index.set_vote(3)
    expected = KNeighborsClassifier(3, weights="distance").fit(X, y).predict(Q)
    assert index.predict(Q).labels.tolist() == expected.tolist()


def test_an_error_names_its_option_as_each_front_end_spells_it(cli):
    index = Index.build(X)
    with pytest.raises(AnnKnnError, match=r"with replace=True\.$") as refusal:
        index.add(X[0], ids=0)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
    index.save("i.knn")
    np.savez("more.npz", X=X[:1], ids=[0])
    assert cli("add i.knn more.npz", status=2).stderr.endswith("with --replace.\n")
