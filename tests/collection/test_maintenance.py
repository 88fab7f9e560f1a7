"""Changes to the kernel's lists, which train nothing, and maintenance beside them."""

import threading

import numpy as np
import pytest

from ann_knn import Index
from ann_knn.collection import maintenance
from ann_knn.kinds import projection
from tests.kinds.test_first_stage import embeddings
from tests.reference import check_hits, clustered, needs_kernel

pytestmark = needs_kernel
BUILT = 5000


@pytest.fixture(scope="module", params=["bytes", "signs"])
def built(request):
    if request.param == "signs":
        X, Q = embeddings(6000, 200)
    else:
        X, _, Q, _ = clustered(6000, 64)
    return Index.build(X[:BUILT], "euclidean", "int8", recall=0.95).snapshot, X, Q


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr("ann_knn.calibration.auto.train", None)


def check(index, X, Q, recall=0.94):
    ids, hits = index.ids(), index.search(Q)
    hits.ids = np.searchsorted(ids, hits.ids)
    check_hits(hits, X[ids], Q, "euclidean", recall)


def test_added_rows_are_coded_and_hidden_from_earlier_snapshots(built, monkeypatch):
    snapshot, X, Q = built
    index = Index(snapshot)
    index.add(X[BUILT : BUILT + 100])
    earlier = Index(index.snapshot)
    for row in X[BUILT + 100 : BUILT + 300]:
        index.add(row)
    earlier.add(X[BUILT + 100 : BUILT + 110])  # a branch, which must not write over the other
    assert index.snapshot.segments.coded_rows == BUILT + 300
    for each in (index, earlier):
        check(each, X, np.vstack([Q, X[BUILT : BUILT + 300]]))
    assert index.search(X[BUILT : BUILT + 300], 1).ids[:, 0].tolist() == [
        *range(BUILT, BUILT + 300)
    ]


@pytest.mark.parametrize("distance", [1, 30])
def test_a_new_cluster_keeps_the_recall_before_any_maintenance(built, distance):
    snapshot, X, _ = built
    rng = np.random.default_rng(0)
    centre = distance * X.std() * rng.normal(size=X.shape[1])
    cluster = (centre + 0.3 * X.std() * rng.normal(size=(400, X.shape[1]))).astype(np.float32)
    index = Index(snapshot)
    index.add(cluster[:300])
    assert index.info()["changes_since_calibration"] == 300
    check(index, np.vstack([X[:BUILT], cluster]), cluster[300:])


def test_changes_go_on_during_maintenance_and_none_is_lost(built, monkeypatch, no_training):
    snapshot, X, Q = built
    index, merge, may_merge = Index(snapshot), maintenance.merge_pending, threading.Event()
    monkeypatch.setattr(maintenance, "merge_pending", lambda s: may_merge.wait(60) and merge(s))
    for start in range(0, 600, 50):
        index.add(X[BUILT + start : BUILT + start + 50], metadata={"n": range(start, start + 50)})
        index.remove([start, BUILT + start])
    index.update(BUILT + 1, metadata={"n": -1})
    ids, pending = index.ids(), index.info()["changes_since_calibration"]
    assert pending == 624
    may_merge.set()
    index.wait_for_maintenance()
    assert index.snapshot.segments.indexed_rows > BUILT
    assert index.info()["changes_since_calibration"] < pending / 2
    np.testing.assert_array_equal(index.ids(), ids)
    np.testing.assert_array_equal(index.get(ids).vectors, X[ids])
    assert index.get([BUILT + 1, BUILT + 599]).metadata["n"].tolist() == [-1, 599]
    check(index, X, Q)


def test_maintenance_goes_on_until_none_is_due():
    X, *_ = clustered(4000, 16)
    index = Index.build(X[:2000], kind="int8", recall=0.8)
    for batch in np.split(X[2000:], 20):
        index.add(batch)
    index.wait_for_maintenance()
    assert index.info()["changes_since_calibration"] <= len(X) / 16


def test_saving_after_removals_trains_nothing(built, tmp_path, no_training):
    snapshot, X, Q = built
    index = Index(snapshot)
    index.add(X[BUILT : BUILT + 20])
    index.remove(np.append(np.arange(0, BUILT, 20), BUILT + 3))
    index.save(tmp_path / "i")
    loaded = Index.load(tmp_path / "i")
    assert len(loaded.snapshot.vectors) == len(index)
    check(loaded, X, Q)
    exact = [each.search(Q, exact=True).ids for each in (index, loaded)]
    np.testing.assert_array_equal(*exact)


def all_lists(index):
    kind = index.snapshot.segments.kind
    return [kind.byte_lists, kind.lists]


def test_no_centroid_can_be_solved_for_a_removed_row(built, tmp_path, no_training):
    """Each is the mean of known rows. With one of them unknown, that gives it away."""
    snapshot, X, _ = built
    index = Index(snapshot)
    for side in range(2):
        lists = all_lists(index)[side]
        rows, owners = lists.arrays["sample"].T
        sizes = np.bincount(owners)
        smallest = sizes.argmin()
        points = lists.points(snapshot.vectors)
        # One row of a list, and then all the rows of one: the last is alone in it.
        for target, victims in ((sizes.argmax(), 1), (smallest, sizes[smallest])):
            members = rows[owners == target]
            changed = Index(snapshot)
            changed.remove(members[:victims])
            changed.save(tmp_path / "i")

            def error(centres, members=members, target=target, points=points):
                solved = len(members) * centres[target] - points[members[1:]].sum(axis=0)
                residual = points[members[0]] - points[members].mean(axis=0)
                return np.linalg.norm(solved - points[members[0]]), np.linalg.norm(residual)

            before, _ = error(lists.centres)
            after, residual = error(all_lists(Index.load(tmp_path / "i"))[side].centres)
            assert after > max(0.9 * residual, 1.5 * before)
    assert X[members[0]].tobytes() not in (tmp_path / "i").read_bytes()


def test_a_row_that_is_alone_in_its_list_leaves_no_trace(tmp_path):
    X, *_ = clustered(3000, 16)
    X[:1500:300] = 2.5 * X.std() * np.sign(X[:5])  # far out, but no outliers
    index = Index.build(X, "euclidean", "int8", recall=0.9)
    lists = all_lists(index)[1]
    rows, owners = lists.arrays["sample"].T
    alone = rows[np.bincount(owners)[owners] == 1]
    points = lists.points(index.snapshot.vectors)[alone]

    def nearest_centroid(centres):
        return np.linalg.norm(centres - points[:, None], axis=2).min(axis=1)

    assert len(alone) and nearest_centroid(lists.centres).max() < 1e-5
    index.remove(alone)
    index.save(tmp_path / "i")
    assert nearest_centroid(all_lists(Index.load(tmp_path / "i"))[1].centres).min() > 0.05


def test_the_centre_and_the_basis_are_too_coarse_to_solve():
    X, *_ = clustered(2000, 64)
    secret = np.random.default_rng(1).normal(size=64) * X.std()
    rows = np.vstack([X[1:], secret])
    centre = Index.build(rows, "euclidean", "flat").snapshot.vectors.geometry.centre
    solved = len(rows) * centre - rows[:-1].sum(axis=0)
    assert np.linalg.norm(solved - secret) > 10 * np.linalg.norm(secret)

    def recovered(covariance):  # the strongest direction that the other rows do not explain
        values, vectors = np.linalg.eigh(covariance - rows[:-1].T @ rows[:-1])
        return abs(vectors[:, values.argmax()] @ secret) / np.linalg.norm(secret)

    length = np.linalg.norm(secret)
    rows *= length / np.linalg.norm(rows, axis=1, keepdims=True)  # so that none is shortened
    assert recovered(rows.T @ rows) > 0.99
    assert recovered(projection._coarse_covariance(rows)) < 0.5
