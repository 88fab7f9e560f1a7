"""A call with few queries takes a shorter path, which must not be told from the general one."""

import numpy as np
import pytest

from ann_knn import Index
from ann_knn.errors import InputError
from tests.reference import clustered, needs_kernel

pytestmark = needs_kernel
X, _, Q, _ = clustered(3000, 24)


@pytest.fixture(scope="module", params=["cosine", "euclidean"])
def index(request):
    return Index.build(X, request.param, "int8", ids=5 * np.arange(len(X)), recall=0.9)


@pytest.mark.parametrize("k", [None, 1, 10, 25])
def test_every_form_of_one_query_gives_the_same_hits(index, k):
    for query in Q[:20]:
        assert index._state.engine.search_directly(query, k) is not None
        expected = index.search(query.tolist(), k)
        strided = np.repeat(query, 2)[::2]
        for form in (query, query[None], query.astype(float), strided, query.astype(">f4")):
            hits = index.search(form, k)
            np.testing.assert_array_equal(hits.ids, expected.ids)
            np.testing.assert_array_equal(hits.distances, expected.distances)


def test_a_small_batch_gives_the_hits_of_a_large_one(index):
    assert index._state.engine.search_directly(Q[:32], 5) is not None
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
