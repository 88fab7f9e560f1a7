import time

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import AnnKnnError, Index, KNNClassifier, VoteOptions
from ann_knn.calibration import auto
from ann_knn.kinds.registry import KINDS
from ann_knn.search.searcher import Searcher
from ann_knn.support.sizes import parse_size
from tests.reference import APPROXIMATE, AVAILABLE, check_hits, clustered, long_case, needs_kernel

X, y, Q, _ = clustered(12_000, 64, queries=1500)


def test_small_or_low_dimensional_data_is_exact_with_no_calibration(monkeypatch):
    monkeypatch.setattr("ann_knn.calibration.ground_truth.GroundTruth.ordinary", None)
    assert Index.build(X[:1500], labels=y[:1500], vote=VoteOptions()).kind == "flat"
    assert Index.build(X[:, :3], "euclidean", labels=y, vote=VoteOptions()).kind == "tree"
    assert not KINDS[KNNClassifier().fit(X, y).index_.kind].approximates  # one job would not repay


@needs_kernel
def test_auto_approximates_where_that_pays_and_shows_its_evidence():
    index = Index.build(X, "euclidean", recall=0.95)
    check_hits(index.search(Q), X, Q, "euclidean", 0.945)
    evidence = index.info()["evidence"]
    assert index.kind == "int8"
    assert 0.95 <= evidence["assured"] < evidence["measured"]
    assert evidence["queries"] == 2000


def test_auto_goes_exact_where_approximating_saves_nothing():
    noise = np.random.default_rng(0).normal(size=(5200, 200)).astype(np.float32)
    index = Index.build(noise[200:], recall=0.995)
    assert not KINDS[index.kind].approximates
    check_hits(index.search(noise[:200]), noise[200:], noise[:200], "cosine")


def test_exact_takes_a_tree_for_rows_that_spread_in_few_directions():
    line = np.outer(X[:, 0], np.arange(1, 9)) + X[:, 1:9] / 1000
    assert Index.build(line, "manhattan", "exact").kind == "tree"
    assert Index.build(np.random.default_rng(0).random((3000, 30)), "manhattan").kind == "flat"


def test_the_same_seed_gives_the_same_file_whatever_the_clock(tmp_path, monkeypatch):
    """Every search of the second build takes a random while, which would sway a timed choice."""

    def build(name, seed=0):
        Index.build(X, "euclidean", labels=y, seed=seed, vote=VoteOptions()).save(tmp_path / name)

    build("a")
    search, rng, delays = Searcher.search, np.random.default_rng(0), []

    def slow_search(searcher, request):
        delays.append(rng.choice([0, 0.01]))
        time.sleep(delays[-1])
        return search(searcher, request)

    monkeypatch.setattr(Searcher, "search", slow_search)
    build("b")
    build("other seed", seed=1)
    assert sum(delays) > 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (tmp_path / "a").read_bytes() != (tmp_path / "other seed").read_bytes()


@pytest.mark.parametrize("kind", APPROXIMATE)
def test_another_k_keeps_the_recall_where_it_reaches_past_tight_clusters(kind):
    rng = np.random.default_rng(0)
    rows = np.tile(rng.normal(size=(250, 24)), (18, 1)) + 0.1 * rng.normal(size=(4500, 24))
    rows = rows.astype(np.float32)
    index = Index.build(rows[:4000], "euclidean", kind, k=5, recall=0.95)
    for k in (1, 3, 40):
        check_hits(index.search(rows[4000:], k), rows[:4000], rows[4000:], "euclidean", 0.94)


@pytest.mark.parametrize("kind", ["ivf", "pq"])
def test_supplied_queries_carry_the_promise_to_another_sort_of_query(kind, tmp_path):
    unlike = np.random.default_rng(0).normal(size=(2000, 64)).astype(np.float32)
    Index.build(X[:4000], kind=kind, recall=0.9, queries=unlike[:1000]).save(tmp_path / "i")
    index = Index.load(tmp_path / "i")
    assert index.info()["calibrated_on"] == "supplied queries"
    for k in (10, 20):
        check_hits(index.search(unlike[1000:], k), X[:4000], unlike[1000:], "cosine", 0.89)


def test_a_named_kind_that_falls_short_says_what_it_reached(cli):
    np.save("x.npy", np.random.default_rng(0).normal(size=(3000, 1)))
    np.save("q.npy", np.random.default_rng(1).normal(size=(3000, 1)))
    line = "build x.npy --kind lsh --metric euclidean --recall 0.99 --queries q.npy -k 3"
    assert "by exact search: approximating reached 0." in cli(line).stdout


def test_without_an_agreement_the_vote_is_plain_and_measured():
    model = KNNClassifier(kind="ivf", recall=0.8, agreement=None).fit(X[:4000], y[:4000])
    votes = np.array([np.bincount(line, minlength=6) for line in model.index_.search(Q).labels])
    assert (model.predict(Q) == votes.argmax(axis=1)).all()
    agreement = model.score(Q, KNeighborsClassifier().fit(X[:4000], y[:4000]).predict(Q))
    assert model.index_.info()["vote"]["plan"]["measured"] == pytest.approx(agreement, abs=0.02)


@pytest.mark.parametrize(
    "kind", [long_case(name) for name in ("auto", *AVAILABLE) if name != "flat"]
)
def test_the_memory_that_a_refusal_names_is_enough(kind):
    with pytest.raises(AnnKnnError, match="needs") as refusal:
        Index.build(X, kind=kind, memory="10kB")
    needed = str(refusal.value).split("needs ")[1].split(",")[0]
    index = Index.build(X, kind=kind, recall=0.9, memory=needed)
    assert parse_size(needed) / 3 < index.info()["resident_bytes"] <= parse_size(needed)
    check_hits(index.search(Q[:300]), X, Q[:300], "cosine", 0.88)


def test_flat_under_a_memory_limit_scans_the_rows_in_parts():
    rows = np.random.default_rng(0).integers(0, 4, (140_000, 64), np.uint8)
    index = Index.build(rows, "euclidean", "flat", memory=1)
    check_hits(index.search(rows[-30:]), rows, rows[-30:], "euclidean")
    assert index.info()["resident_bytes"] == 0


@pytest.mark.parametrize(("text", "size"), [("2GB", 2 * 10**9), ("1.5 MiB", 3 << 19), ("7", 7)])
def test_sizes_as_people_write_them(text, size):
    assert parse_size(text) == size


def test_one_job_searches_exactly_where_a_high_recall_would_take_long_to_show(monkeypatch):
    monkeypatch.setattr(auto, "MAX_HELD_OUT", 1)
    monkeypatch.setattr(auto, "WORK_TO_REPAY_CALIBRATION", 1e7)
    rows = clustered(8000, 128)[0]
    monkeypatch.setattr(auto, "_most_promising", lambda _: "ivf")
    assert Index.build(rows, "euclidean", "one-off", recall=0.9).kind != "flat"
    assert Index.build(rows, "euclidean", "one-off", recall=0.999).kind == "flat"
