import datetime
import operator
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ann_knn import AnnKnnError, Index
from ann_knn.search.planner import Strategy, choose_strategy
from ann_knn.search.request import SearchRequest
from tests.kinds.test_first_stage import embeddings
from tests.reference import check_hits, clustered, needs_kernel

VALUES = {
    "year": [2019, 2020, 2021, 2**60 + 1],
    "price": [-0.5, 2.0, 9.99],
    "lang": ["de", "en", "é"],
    "day": [datetime.date(2020, 1, day) for day in (1, 2, 30)],
    "cost": [Decimal("1.10"), Decimal("2.25")],
}
TAGS = [[], ["faq"], ["faq", "old"], ["new"], None]
rng = np.random.default_rng(0)
RECORDS = [
    {name: [*values, None][rng.integers(len(values) + 1)] for name, values in VALUES.items()}
    | {"tags": TAGS[rng.integers(len(TAGS))]}
    for _ in range(60)
]
LABELS = rng.choice(["a", "b", "c"], 60)
TABLE = Index.build(rng.normal(size=(58, 3)), labels=LABELS[:58], metadata=RECORDS[:58])
TABLE.add(rng.normal(size=(2, 3)), labels=LABELS[58:], metadata=RECORDS[58:])
PROBES = VALUES | {"label": ["a", "b", "z"], "id": [-1, 7, 7.5, 59]}
PROBES["year"] = [*VALUES["year"], 2020.5, 2**60, 2**70, float("-inf")]
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def satisfies(row, where):
    """MongoDB's rules, for one record."""

    def test(value, name, operand):
        if name in ORDERINGS:
            return value is not None and ORDERINGS[name](value, operand)
        if name == "$contains":
            return operand in (value or [])
        is_among = value in (operand if name in ("$in", "$nin") else [operand])
        return is_among == (name in ("$eq", "$in"))

    def entry(key, operand):
        if key == "$not":
            return not satisfies(row, operand)
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(satisfies(row, part) for part in operand)
        return all(test(row[key], *item) for item in operand.items())

    return all(entry(*item) for item in where.items())


def conditions_on(name):
    value = st.sampled_from(PROBES[name])
    tests = st.dictionaries(st.sampled_from([*ORDERINGS]), value, min_size=1, max_size=2)
    tests |= st.dictionaries(st.sampled_from(["$eq", "$ne"]), value | st.none(), min_size=1)
    tests |= st.dictionaries(
        st.sampled_from(["$in", "$nin"]), st.lists(value, max_size=3), min_size=1
    )
    return tests.map(lambda each: {name: each})


filters = st.recursive(
    st.sampled_from([*PROBES]).flatmap(conditions_on)
    | st.sampled_from(["faq", "new", "none"]).map(lambda tag: {"tags": {"$contains": tag}}),
    lambda inner: (
        inner.map(lambda part: {"$not": part})
        | st.dictionaries(
            st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=3), min_size=1
        )
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(filters)
def test_a_filter_keeps_the_rows_that_plain_python_does(where):
    rows = [record | {"id": id_, "label": LABELS[id_]} for id_, record in enumerate(RECORDS)]
    assert TABLE.ids(where).tolist() == [row["id"] for row in rows if satisfies(row, where)]


def test_times_compare_with_text_and_across_units():
    times = np.array(["2020-01-01T00:00", "2020-01-01T12:00", "2020-01-02T00:00"], "M8[s]")
    index = Index.build(np.eye(3), metadata={"at": times, "day": times.astype("M8[D]")})
    assert index.ids({"at": {"$gt": "2020-01-01", "$lt": datetime.date(2020, 1, 2)}}).tolist() == [
        1
    ]
    assert index.ids({"at": {"$gte": "2020-01-01T12:00:00.5"}}).tolist() == [2]
    assert index.ids({"day": {"$gte": datetime.datetime(2020, 1, 1, 6)}}).tolist() == [2]


def nested(depth, copies=1):
    where = {"year": 2020}
    for _ in range(depth):
        where = {"$or": [where] * copies}
    return where


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"yr": {"$gt": 1}}, "no column 'yr'"),
        ({"year": {"$like": 1}}, "unknown operator '.like'"),
        ({"$gt": 1}, "unknown operator '.gt'"),
        ({"year": {"$gt": "2020"}}, "holds numbers"),
        ({"lang": {"$lt": 3}}, "holds strings"),
        ({"day": {"$lt": "soon"}}, "holds dates"),
        ({"year": {"$gt": None}}, "missing value"),
        ({"year": {"$gt": [1]}}, "one value"),
        ({"year": {"$in": 1}}, "a list"),
        ({"year": {}}, "empty mapping"),
        ({"lang": {"$contains": "e"}}, "is for lists"),
        ({"tags": {"$contains": 3}}, "lists of strings"),
        ({"tags": "faq"}, "with .contains"),
        ({"$or": []}, "no list of filters"),
        ({"$and": [{}]}, "empty mapping"),
        ({"$not": "year > 3"}, "not a mapping"),
        (nested(5000), "nested"),
        (nested(30, copies=2), "conditions"),
    ],
)
def test_a_wrong_filter_is_refused(where, message):
    with pytest.raises(AnnKnnError, match=message):
        TABLE.ids(where)


@pytest.fixture(scope="module", params=["bytes", "signs"])
def along_a_line(request):
    """An index whose metadata is each row's rank along a direction, and queries at the top."""
    if request.param == "signs":
        X, Q = embeddings(9000, 200)
    else:
        X, _, Q, _ = clustered(9000, 40)
    place = np.argsort(np.argsort(X @ X[0])) / len(X)
    metadata = {"place": place, "lot": np.random.default_rng(0).random(len(X))}
    index = Index.build(X, "euclidean", "int8", metadata=metadata, recall=0.95)
    return index, X, Q[np.argsort(Q @ X[0])[-100:]]


@needs_kernel
@pytest.mark.parametrize(
    "where",
    [
        {"lot": {"$lt": 0.5}},
        {"lot": {"$lt": 0.1}},
        {"place": {"$gt": 0.8}},
        {"place": {"$lt": 0.8}},
        {"place": {"$lt": 0.3}},
    ],
    ids=["half", "tenth", "towards", "just away", "far away"],
)
def test_a_filter_inside_the_scan_keeps_the_promise(along_a_line, where):
    index, X, Q = along_a_line
    engine, kept = index._state.engine, index.ids(where)
    request = SearchRequest(Q[:1], 10, engine.snapshot.params(10), engine.select(where))
    assert choose_strategy(engine.snapshot.segments, request) is Strategy.APPROXIMATE

    hits, exact = index.search(Q, where=where), index.search(Q, where=where, exact=True)
    singly = index.search(Q, where=where)
    for row, query in enumerate(Q):  # a batch may be planned otherwise
        alone = index.search(query, where=where)
        singly.ids[row], singly.distances[row] = alone.ids, alone.distances
    for found, recall in ((hits, 0.94), (singly, 0.94), (exact, 1)):
        assert np.isin(found.ids, kept).all()
        found.ids = np.searchsorted(kept, found.ids)
        check_hits(found, X[kept], Q, "euclidean", recall)
