import multiprocessing
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, KNNClassifier
from ann_knn.kinds.registry import KINDS
from ann_knn.support import progress
from tests.reference import (
    APPROXIMATE,
    APPROXIMATE_CASES,
    AVAILABLE,
    all_distances,
    check_hits,
    clustered,
    long_case,
)

X, y, Q, _ = clustered(4000, 24, queries=1000)
LOW_RECALL = 0.8


class Life(RuleBasedStateMachine):
    """An index beside a dictionary. The recall is so low that 120 rows are enough to show it."""

    kind = "flat"
    recalls: list  # of each query that was answered approximately

    @initialize(data=st.data(), size=st.sampled_from([1, 5, 120]), text=st.booleans())
    def build(self, data, size, text):
        self.metric = data.draw(st.sampled_from(KINDS[self.kind].metrics))
        self.rng, self.text, self.used, self.rows = np.random.default_rng(size), text, 0, {}
        vectors, labels, tags = self.made(size, 1)
        ids = self.fresh(size)
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.path, self.is_open = Path(self.folder.name, "i"), False
        if size == 1:
            self.index = Index.empty(6, self.metric, self.kind, 4, LOW_RECALL)
            self.index.add(vectors, ids, labels, [{"tag": tags[0]}])
            self.note(ids, vectors, labels, tags)
            return
        self.index = Index.build(
            vectors, self.metric, self.kind, ids, labels, {"tag": tags}, 4, LOW_RECALL
        )
        self.note(ids, vectors, labels, tags)

    def teardown(self):
        if hasattr(self, "folder"):
            self.index.close()
            self.folder.cleanup()

    def made(self, count, scale):
        vectors = self.rng.integers(0, 5, (count, 6)) * scale
        return vectors, self.rng.choice(["a", "bb", "c"], count), self.rng.integers(0, 3, count)

    def fresh(self, count):
        numbers = range(self.used, self.used + count)
        return [f"row {n}" if self.text else n for n in numbers]

    def note(self, ids, *columns):
        for id_, *row in zip(ids, *columns, strict=True):
            self.used += self.rows.pop(id_, None) is None
            self.rows[id_] = row

    def some(self, count):
        return [[*self.rows][at] for at in self.rng.permutation(len(self.rows))[:count]]

    @rule(count=st.sampled_from([1, 2, 30]), scale=st.sampled_from([0, 1, -0.5, 1000]))
    def add(self, count, scale):
        vectors, labels, tags = self.made(count, scale)
        ids = self.fresh(count)
        assert (
            self.index.add(vectors, ids if self.text else None, labels, {"tag": tags}).tolist()
            == ids
        )
        self.note(ids, vectors, labels, tags)

    @precondition(lambda self: self.rows)
    @rule()
    def replace(self):
        ids, (vectors, labels, tags) = self.some(1) + self.fresh(1), self.made(2, 1)
        with pytest.raises(AnnKnnError, match="already"):
            self.index.add(vectors, ids, labels, {"tag": tags})
        self.index.add(vectors, ids, labels, {"tag": tags}, replace=True)
        self.note(ids, vectors, labels, tags)

    @rule(count=st.sampled_from([1, 2, 1000]))
    def remove(self, count):
        ids = self.some(count)
        with pytest.raises(AnnKnnError, match="No row has the id"):
            self.index.remove(ids + self.fresh(1))
        self.index.remove(ids)
        self.rows = {id_: row for id_, row in self.rows.items() if id_ not in ids}

    @precondition(lambda self: self.rows)
    @rule(label=st.sampled_from(["a", "new class"]))
    def relabel(self, label):
        self.index.relabel(ids := self.some(2), label)
        for id_ in ids:
            self.rows[id_][1] = label

    @precondition(lambda self: self.rows)
    @rule(tag=st.integers(0, 2))
    def update(self, tag):
        self.index.update(ids := self.some(3), metadata={"tag": tag})
        for id_ in ids:
            self.rows[id_][2] = tag

    @rule()
    def remove_where(self):
        kept = {id_: row for id_, row in self.rows.items() if row[1] != "c" or row[2] < 2}
        where = {"label": "c", "tag": {"$gte": 2}}
        assert self.index.remove(where=where) == len(self.rows) - len(kept)
        self.rows = kept

    @rule(how=st.sampled_from(["load", "mmap", "open"]))
    def save_and_load(self, how):
        self.index.close()
        if not self.is_open:
            self.index.save(self.path)
        self.is_open = how == "open"
        self.index = Index.open(self.path) if self.is_open else Index.load(self.path, how == "mmap")

    @rule()
    def rebuild(self):
        self.index.rebuild()

    @invariant()
    def agrees(self):
        index, rows = self.index, self.rows
        assert (len(index), index.kind, index.ids().tolist()) == (len(rows), self.kind, [*rows])
        assert index.info()["classes"] == sorted({row[1] for row in rows.values()})
        if self.is_open:
            assert Index.load(self.path).ids().tolist() == [*rows]
        if not rows:
            return
        assert self.some(1)[0] in index and self.fresh(1)[0] not in index
        stored = index.get([*rows])
        assert stored.vectors.tolist() == [row[0].tolist() for row in rows.values()]
        assert stored.labels.tolist() == [row[1] for row in rows.values()]
        queries, k = self.rng.integers(0, 5, (self.rng.choice([1, 9]), 6)), min(4, len(rows))
        picked = [id_ for id_, row in rows.items() if row[1] == "a" and row[2] != 1]
        is_exact = index.info()["evidence"]["effort"] is None
        self.compare(index.search(queries, k), queries, [*rows], k, is_exact)
        where = {"label": "a", "$not": {"tag": {"$gt": 0, "$lt": 2}}}
        self.compare(index.search(queries, k, where, exact=True), queries, picked, k)
        self.compare(index.search(queries, k, where), queries, picked, k, is_exact)
        (distances,) = all_distances(stored.vectors, queries[:1], self.metric)
        radius = np.median(distances) + 1e-7
        near = [id_ for id_, distance in zip(rows, distances, strict=True) if distance <= radius]
        assert set(index.search_radius(queries[0], radius)[0].ids.tolist()) == set(near)
        if len(rows) > k:
            (own,) = self.some(1)
            others = [id_ for id_ in picked if id_ != own]
            self.compare(index.search_by_id(own, k, where, exact=True), [rows[own][0]], others, k)

    def compare(self, hits, queries, ids, k, is_exact=True):
        assert hits.ids.shape == (len(queries), min(k, len(ids)))
        if ids:
            truth = all_distances([self.rows[id_][0] for id_ in ids], queries, self.metric)
            places = np.vectorize(ids.index)(hits.ids)
            nearest = np.sort(truth)[:, :k]
            if is_exact:
                np.testing.assert_allclose(hits.distances, nearest, atol=1e-12)
            else:
                self.recalls += (hits.distances <= nearest[:, -1:] + 1e-12).mean(axis=1).tolist()
            np.testing.assert_allclose(
                hits.distances, np.take_along_axis(truth, places, 1), atol=1e-12
            )
            assert all(len(set(line)) == len(line) for line in places)


@pytest.mark.parametrize("kind", list(map(long_case, AVAILABLE)))
def test_a_life_of_changes_matches_a_dictionary(kind):
    quick = settings(max_examples=12, stateful_step_count=14, suppress_health_check=HealthCheck)
    life = type(kind, (Life,), {"kind": kind, "recalls": []})
    run_state_machine_as_test(life, settings=quick)
    if kind in APPROXIMATE:
        assert len(life.recalls) >= 100
        assert np.mean(life.recalls) >= LOW_RECALL


@pytest.mark.parametrize("kind", APPROXIMATE_CASES)
@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_the_promise_outlasts_growth_drift_and_removals(kind, metric):
    rows, known = X[order := np.argsort(y, kind="stable")], 2200
    index = Index.build(rows[:known], metric, kind, labels=y[order[:known]], recall=0.9)

    def check(ids, where=None, exact=False):
        hits = index.search(Q, where=where, exact=exact)
        hits.ids = np.searchsorted(ids, hits.ids)
        return check_hits(hits, rows[ids], Q, metric, 0.89)

    for stop in (2300, 4000):  # a few rows wait beside the kind, and many go into it
        index.add(rows[known:stop], labels=y[order[known:stop]])
        assert index.info()["changes_since_calibration"] == (100 if stop == 2300 else 0)
        check(np.arange(known := stop))
    for stop in (200, 1400):
        index.remove(index.ids()[index.ids() < stop])
        check(np.arange(stop, 4000))
    for step in (2, 20, 200):
        ids = np.arange(1400, 4000, step)
        check(ids, {"id": ids})
        assert check(ids, {"id": ids}, exact=True) == 1


@pytest.mark.parametrize("kind", APPROXIMATE_CASES)
def test_the_agreement_outlasts_new_labels(kind):
    model = KNNClassifier(kind=kind, agreement=0.95).fit(X, np.zeros(len(X), int))
    model.index_.relabel(range(len(X)), noise := np.random.default_rng(0).integers(0, 3, len(X)))
    assert model.score(Q, KNeighborsClassifier().fit(X, noise).predict(Q)) >= 0.94


@pytest.mark.parametrize("kind", AVAILABLE)
def test_added_rows_far_outside_the_old_ones_are_found(kind):
    index = Index.build(X[:2000], "euclidean", kind)
    ids = index.add(far := X[2000:2500] * 50 + 1000)
    assert (index.search(far, 1).ids[:, 0] == ids).mean() >= 0.98


@pytest.mark.parametrize("kind", AVAILABLE)
def test_a_removed_row_is_gone_from_the_file(kind, tmp_path):
    ids, labels = [*map(str, range(999)), "SECRET"], ["a"] * 999 + ["SECRET"]
    index = Index.build(X[:1000], "euclidean", kind, ids, labels, {"note": ["x" * 99, *labels[1:]]})
    traces = [X[999].tobytes(), b"SECRET", "SECRET".encode("utf-32-le")]
    index.save(path := tmp_path / "i")
    assert all(trace in path.read_bytes() for trace in traces)
    index.remove("SECRET")
    index.save(path)
    assert not any(trace in path.read_bytes() for trace in traces)


def test_generated_ids_are_never_used_again_but_a_users_may_be(tmp_path):
    index = Index.build(X[:5])
    index.remove([3, 4])
    index.save(tmp_path / "i")
    index = Index.load(tmp_path / "i")
    assert index.add(X[5]).tolist() == [5]
    index.add(X[:2], ids=[4, 90])
    index.remove(90)
    assert index.add(X[6]).tolist() == [91]


def test_values_keep_their_types_as_columns_grow():
    index = Index.build(
        X[:2], ids=np.array([1, 2], np.uint8), metadata={"a": [1, 2], "b": ["x", "y"]}
    )
    index.add(X[2], ids=[2**62 + 1], metadata={"a": ["text"], "c": [True]})
    stored = index.get([1, 2**62 + 1]).metadata
    assert {name: values.tolist() for name, values in stored.items()} == {
        "a": [1, "text"],
        "b": ["x", None],
        "c": [None, True],
    }
    assert index.ids({"b": None}).tolist() == [2**62 + 1]
    with pytest.raises(AnnKnnError, match="No row has the id 257"):
        Index.build(X[:2], ids=np.array([1, 2], np.uint8)).get(257)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add(X[:1]), "has labels"),
        (lambda index: index.add(X[:1], labels=["a"]), "labels are numbers"),
        (lambda index: index.add(X[:1], ["a"], [1]), "ids are integers"),
        (lambda index: index.add(X[:1, :3], labels=[1]), "3 dimensions"),
        (lambda index: index.add(X[:1] * np.nan, labels=[1]), "NaN"),
        (lambda index: index.relabel([1, 2], [1, 2, 3]), "3 labels for 2 rows"),
        (lambda index: index.search(Q, where={"lang": "en"}), "Choose from label, id"),
        (lambda index: index.search(Q, where={"label": "1"}), "holds numbers"),
        (lambda index: index.rebuild("nope"), "Unknown kind"),
    ],
)
def test_a_refused_change_leaves_the_index_as_it_was(change, message):
    index = Index.build(X[:50], labels=y[:50])
    before = index.snapshot
    with pytest.raises(AnnKnnError, match=message):
        change(index)
    assert index.snapshot is before


def test_a_compact_index_filters_but_does_not_change():
    index = Index.build(X, "euclidean", labels=y, compact=True)
    assert (index.search(Q[:50], where={"label": 2}).labels == 2).all()
    assert (np.sort(index.search(Q[:5], where={"id": [7, 9]}).ids) == [7, 9]).all()
    with pytest.raises(AnnKnnError, match="cannot be changed"):
        index.remove([1])


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_an_interrupted_change_is_absent(kind):
    def interrupt(items, title):
        if title == "Calibrating":
            raise KeyboardInterrupt
        return items

    index = Index.build(X[:2000], kind=kind, recall=0.9)
    index.add(X[2000:2010])
    before = index.search(Q)
    with progress.watched_by(interrupt), pytest.raises(KeyboardInterrupt):
        index.add(Q[:200])
    assert len(index) == 2010
    assert (index.search(Q).ids == before.ids).all()
    assert index.get(index.add(X[3000])).vectors.tolist() == [X[3000].tolist()]


def test_info_says_when_a_rebuild_would_pay():
    index = Index.build(X[:3000] / 100, "euclidean", "ivf", recall=0.9)
    assert not index.info()["rebuild_pays"]
    index.add(np.vstack([X, Q])[2100:] / 100 + 5)  # they all fall into a few lists
    assert index.info()["rebuild_pays"]
    index.rebuild()
    assert not index.info()["rebuild_pays"]


@pytest.mark.parametrize("kind", ["flat", *APPROXIMATE])
def test_threads_search_while_one_changes(kind):
    """Row n is replaced by row 1000 + n in each change, so every state has its own set of rows."""
    index = Index.build(X[:1000], "euclidean", kind, recall=0.9)
    queries, done = X[:100:10], threading.Event()
    searched, made = threading.Semaphore(0), [0]

    def search():
        while not done.is_set():
            earliest = made[0]
            hits = index.search(queries, 3)
            latest = made[0] + 1
            states = [state(changes) for changes in range(earliest, latest + 1)]
            assert any(
                np.allclose(
                    hits.distances, np.linalg.norm(rows[hits.ids] - queries[:, None], axis=2)
                )
                for rows in states
            )
            searched.release()

    def state(changes):
        return np.vstack([X[1000 : 1000 + 20 * changes], X[20 * changes : 1000]]).astype(float)

    with ThreadPoolExecutor(2) as pool:
        searchers = [pool.submit(search) for _ in range(2)]
        try:
            for start in range(0, 100, 20):
                index.add(X[1000 + start : 1020 + start], range(start, start + 20), replace=True)
                made[0] += 1
                while searched.acquire(blocking=False):
                    pass
                assert searched.acquire(timeout=60)  # searches go on between all the changes
        finally:
            done.set()
            for searcher in searchers:
                searcher.result()
    np.testing.assert_array_equal(index.get(range(1000)).vectors, state(5))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_change_can_make_its_own():
    index = Index.build(X[:500])

    def fork(engine):
        child = multiprocessing.get_context("fork").Process(target=lambda: index.add(X[500:]))
        child.start()
        child.join(60)
        child.kill()
        assert child.exitcode == 0
        return engine.snapshot

    index._state.advance(fork)


@pytest.mark.parametrize("known", [1, 1500])
def test_added_rows_keep_the_digits_that_tell_them_apart(known):
    far = np.random.default_rng(0).normal(size=(known, 24)) * 1e9
    near = 1.7e9 + np.arange(50)[:, None] + np.full(24, 0.5)
    index = Index.build(far, "euclidean")
    ids = np.concatenate([index.add(row) for row in near])
    assert (index.search(near, 1).ids[:, 0] == ids).all()


def test_a_mask_is_not_taken_for_ids():
    with pytest.raises(AnnKnnError, match="No row has the id False"):
        Index.build(X[:3]).remove([False, True, True])


def test_rebuild_standardises_by_the_rows_that_are_left():
    index = Index.build(X[:100], "euclidean", standardize=True)
    index.remove(range(50))
    index.rebuild()
    fresh = Index.build(X[50:100], "euclidean", standardize=True)
    np.testing.assert_allclose(index.search(Q).distances, fresh.search(Q).distances, rtol=1e-6)
    np.testing.assert_allclose(index.get(range(50, 100)).vectors, X[50:100], atol=1e-5)


def test_filters_compare_values_exactly_whatever_their_type(tmp_path):
    metadata = {"p": np.float32([0.1, np.nan, 2]), "day": np.arange(3).astype("M8[D]")}
    ids, labels = np.uint64([5, 2**63 + 1, 2**63 + 2]), np.uint64([2**60, 2**60 + 1, 0])
    index = Index.build(X[:3], ids=ids, labels=labels, metadata=metadata)
    index.add(X[3], ids=[7], labels=[1])
    index.save(tmp_path / "i")
    index = Index.load(tmp_path / "i")
    assert index.info()["classes"] == [0, 1, 2**60, 2**60 + 1]
    for where, found in [
        ({"p": 0.1}, [5]),
        ({"p": None}, [2**63 + 1, 7]),
        ({"id": [5, 2**63 + 1, -1, 7.5]}, [5, 2**63 + 1]),
        ({"day": "1970-01-03"}, [2**63 + 2]),
    ]:
        assert index.ids(where).tolist() == found


def test_rows_that_would_not_fit_in_memory_are_refused_at_once():
    index = Index.build(X[:2000], kind="tree", memory=2010 * (8 * 24 + 48))
    with pytest.raises(AnnKnnError, match="needs"):
        index.add(X[2000:2020])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_write_over_its_parents_rows():
    index, forking = Index.build(X[:500], memory="1MB"), multiprocessing.get_context("fork")
    index.add(X[500])
    assert index.snapshot.vectors.on_disk  # so parent and child share the room past its end
    turn = forking.Event()

    def add_after_the_parent():
        turn.wait()
        assert index.get(index.add(Q[0])).vectors.tolist() == [Q[0].tolist()]

    child = forking.Process(target=add_after_the_parent)
    child.start()
    ids = index.add(X[501])
    turn.set()
    child.join()
    assert child.exitcode == 0
    assert index.get(ids).vectors.tolist() == [X[501].tolist()]


@pytest.mark.parametrize("count", [20, 200, 3000])
@pytest.mark.parametrize("how", ["remove", "replace"])
def test_the_stored_scale_does_not_give_a_removed_row_back(how, count, tmp_path):
    rows = np.column_stack([X[:count], np.zeros(count)])
    rows[7, -1] = 5  # which its deviation alone would show
    index = Index.build(rows, "euclidean", standardize=True)
    if how == "remove":
        index.remove(7)
    else:
        index.add(rows[8], ids=[7], replace=True)
    index.save(tmp_path / "i")
    mean, deviation = np.load(tmp_path / "i")["vectors/standard"]
    assert (mean[-1], deviation[-1]) == (0, 1)
    solved = (count * mean - np.delete(rows, 7, axis=0).sum(axis=0))[:-1]
    errors = (solved - rows[7, :-1]) / deviation[:-1]
    assert np.sqrt(np.mean(errors**2)) > 0.7  # about as far off as guessing the mean


def test_an_emptied_index_keeps_no_scale_and_learns_another(tmp_path):
    index = Index.build(X[:1], "euclidean", standardize=True)
    index.remove(0)
    index.save(tmp_path / "i")
    assert np.load(tmp_path / "i")["vectors/standard"].tolist() == [[0] * 24, [1] * 24]
    index.add(X[1:50])
    fresh = Index.build(X[1:50], "euclidean", standardize=True)
    np.testing.assert_allclose(index.search(Q).distances, fresh.search(Q).distances, rtol=1e-6)


def test_a_removed_row_stays_neither_as_a_query_nor_as_a_category(tmp_path):
    notes = pd.Categorical(["SECRET"] + ["plain"] * 99)
    index = Index.build(X[:100], metadata={"note": notes}, queries=X[:20])
    index.remove(0)
    index.save(tmp_path / "i")
    content = (tmp_path / "i").read_bytes()
    assert (X[0].tobytes() in content, b"SECRET" in content) == (False, False)
    assert content.count(X[1].tobytes()) == 2
