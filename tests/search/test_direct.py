"""A call with few queries takes a shorter path, which must not be told from the general one."""

import numpy as np
import pytest

from ann_knn import Index, VoteOptions
from ann_knn.errors import InputError
from tests.reference import clustered, needs_kernel

pytestmark = needs_kernel
X, y, Q, _ = clustered(3000, 24)


@pytest.fixture(scope="module", params=["cosine", "euclidean"])
def index(request):
    return Index.build(X, request.param, "int8", ids=5 * np.arange(len(X)), recall=0.9)


def is_direct(index, queries, k, where=None):
    engine = index._state.engine
    return engine.search_directly(queries, k, engine.select(where)) is not None


@pytest.mark.parametrize("k", [None, 1, 10, 25])
def test_every_form_of_one_query_gives_the_same_hits(index, k):
    for query in Q[:20]:
        assert is_direct(index, query, k)
        expected = index.search(query.tolist(), k)
        strided = np.repeat(query, 2)[::2]
        for form in (query, query[None], query.astype(float), strided, query.astype(">f4")):
            hits = index.search(form, k)
            np.testing.assert_array_equal(hits.ids, expected.ids)
            np.testing.assert_array_equal(hits.distances, expected.distances)


def test_a_small_batch_gives_the_hits_of_a_large_one(index):
    assert is_direct(index, Q[:32], 5)
    np.testing.assert_array_equal(index.search(Q[:32], 5).ids, index.search(Q, 5).ids[:32])


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "Rescale")]
)
def test_a_bad_value_is_refused(index, value, message):
    query = Q[0].astype(float)
    query[3] = value
    with pytest.raises(InputError, match=message):
        index.search(query)


@pytest.mark.parametrize("k", [True, 10.0, 0, 10**7])
def test_a_bad_k_is_refused_after_an_equal_good_one(index, k):
    index.search(Q[0], 1)
    index.search(Q[0], 10)
    with pytest.raises(InputError, match="k is"):
        index.search(Q[0], k)


def test_a_filter_takes_it_too(index):
    where = {"id": {"$gte": 1000}}
    assert is_direct(index, Q[0], 5, where)
    np.testing.assert_array_equal(
        index.search(Q[0], 5, where).ids, index.search(Q, 5, where).ids[:1]
    )


@pytest.mark.parametrize("weights", ["uniform", "distance", "calibrated"])
@pytest.mark.parametrize("shuffles", [False, True])
def test_one_row_gets_the_vote_that_it_gets_in_a_batch(weights, shuffles):
    rows = np.vstack([X, X[:500]])  # so that some neighbours tie
    vote = VoteOptions(weights, agreement=0.95, shuffle_ties=shuffles)
    index = Index.build(rows, "euclidean", "int8", labels=np.append(y, y[500:1000]), vote=vote)
    batch, singles = index.predict(Q), [index.predict(query) for query in Q]
    assert index._state.engine.voter.vote_directly(Q[0]) or shuffles or weights == "calibrated"
    np.testing.assert_array_equal(np.concatenate([each.labels for each in singles]), batch.labels)
    np.testing.assert_allclose([each.confidence[0] for each in singles], batch.confidence)
