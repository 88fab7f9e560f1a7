import json
import multiprocessing
import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ann_knn import Index, KNNClassifier
from ann_knn.cli import app
from tests.cli.test_commands import rows_of
from tests.reference import clustered

X, y, Q, _ = clustered(600, 8, queries=400)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def run(cli):
    frame = pd.DataFrame(X).add_prefix("x").assign(lang=np.array(["en", "de", "fr"])[y % 3])
    frame = frame.assign(id=[f"r{row}" for row in range(600)], sort=[f"00{c}" for c in y])
    frame.to_csv("train.csv", index=False)
    np.save("q.npy", Q)
    cli("build train.csv --label sort --metric euclidean -o i.knn")
    return cli


def test_add_replace_remove_and_rebuild(run):
    frame = pd.read_csv("train.csv")[:2].assign(sort=7, id=["new", "r1"])
    frame[frame.columns[::-1]].to_csv("more.csv", index=False)
    assert "'r1' is in the index already" in run("add i.knn more.csv", status=2).stderr
    assert "Added 1 row, replaced 1" in run("add i.knn more.csv --replace").stdout
    stored = Index.load("i.knn").get(["new", "r1"])
    assert (stored.labels.tolist(), len(stored.metadata["lang"])) == (["7", "7"], 2)
    np.testing.assert_allclose(stored.vectors, X[:2], rtol=1e-6)

    assert "No row has the id 'nope'" in run("remove i.knn r2 nope", status=2).stderr
    Path("ids.txt").write_text("r3\r\n\r\nr4\n")
    assert "Removed 3 rows" in run("remove i.knn r2 --id-file ids.txt").stdout
    assert "Removed 2 rows" in run("remove i.knn --where sort=7").stdout
    facts = json.loads(run("rebuild i.knn --kind ivf --json").stdout)
    assert (facts["rows"], facts["kind"], len(facts["classes"])) == (596, "ivf", 6)


def test_filters_and_search_by_id(run):
    hits = rows_of(run("search i.knn q.npy -k 1 --where lang=de,fr --where label=001,003").stdout)
    among = np.flatnonzero(y == 1)
    nearest = among[np.linalg.norm(X[among] - Q[:, None], axis=2).argmin(axis=1)]
    assert [hit["id"] for hit in hits] == [f"r{row}" for row in nearest]
    assert run("search i.knn q.npy --where lang=xx").stdout == "query,rank,id,distance\n"
    (hit,) = rows_of(run("search i.knn --by-id r0 -k 1").stdout)
    assert hit["id"] == f"r{np.linalg.norm(X - X[0], axis=1).argsort()[1]}"
    predicted = rows_of(run("predict i.knn q.npy --where lang=en").stdout)
    assert {row["label"] for row in predicted} == {"000", "003"}


def test_abstaining_and_explaining(run):
    np.save("q.npy", np.vstack([Q, Q[:1] + 100]))
    rows = json.loads(run("predict i.knn q.npy --abstain 0.1 --explain 2 --json").stdout)
    assert np.mean([row["label"] is None for row in rows]) == pytest.approx(0.1, abs=0.04)
    assert rows[-1]["label"] is None
    why = KNNClassifier.load("i.knn").explain(Q[:1])
    assert [rows[0]["id_1"], rows[0]["id_2"]] == why.ids[0, :2].tolist()
    votes = {c: v for c, v in zip(why.classes, why.votes[0], strict=True) if v}
    assert rows[0]["votes"] == pytest.approx(votes, abs=1e-6)
    run("predict i.knn q.npy --abstain 0.1 --explain 2 -o out.parquet")
    assert pd.read_parquet("out.parquet")["label"].isna().iloc[-1]


def test_audit_as_a_table_and_as_a_file(run):
    pd.read_csv("train.csv", dtype=str)[:3].to_csv("test.csv", index=False)
    assert "repeat a stored row: 3" in run("audit i.knn --against test.csv").stdout
    run("audit i.knn --against test.csv -o found.parquet")
    found = pd.read_parquet("found.parquet")
    assert found[found.finding == "leak"].other_id.tolist() == ["r0", "r1", "r2"]
    assert found[found.finding == "label"].score.is_monotonic_decreasing


def adding(number, prepare=lambda: None):
    """`ann-knn add` of one row, in a process of its own."""

    def command():
        prepare()
        app(["add", "bare.knn", f"{number}.npz"])

    np.savez(f"{number}.npz", X=Q[:1], ids=[1000 + number])
    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    return process


@pytest.fixture
def bare(cli):
    Index.build(X, metadata={"text": ["x" * 2000] * 600}).save("bare.knn")
    np.savez("first.npz", X=Q[:1])
    cli("add bare.knn first.npz")  # the children find everything imported


@needs_fork
def test_two_writers_at_once_lose_nothing(bare):
    for process in [adding(number) for number in range(8)]:
        process.join()
        assert process.exitcode == 0
    assert set(Index.load("bare.knn").ids()) >= set(range(1000, 1008))


@needs_fork
def test_killed_at_random_moments_it_loses_no_acknowledged_row(bare):
    start = time.perf_counter()
    adding(100).join()
    usual, acknowledged = time.perf_counter() - start, {1100}
    for number, moment in enumerate(np.random.default_rng(0).random(100)):
        process = adding(number)
        process.join(1.3 * usual * moment)
        process.kill()
        process.join()
        acknowledged |= {1000 + number} if process.exitcode == 0 else set()
        assert set(Index.load("bare.knn").ids()) >= acknowledged
    assert len(acknowledged) < 100
    adding(101).join()
    assert not list(Path().glob(".*.tmp"))


@needs_fork
def test_a_full_disk_refuses_and_leaves_the_file(bare):
    def fill():
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    before, process = Path("bare.knn").read_bytes(), adding(0, fill)
    process.join()
    assert (process.exitcode, Path("bare.knn").read_bytes()) == (2, before)


def test_added_values_take_the_type_of_their_column(run):
    pd.read_csv("train.csv")[:2].assign(id=[1, 2], lang=[2.5, 7]).to_csv("more.csv", index=False)
    run("add i.knn more.csv")
    assert Index.load("i.knn").ids({"lang": ["2.5", "7.0"]}).tolist() == ["1", "2"]


def test_a_second_pandas_index_gives_new_ids(cli):
    pd.DataFrame(X[:20]).add_prefix("x").to_csv("a.csv")
    cli("build a.csv -o i.knn")
    assert "with ids 20 to 39" in cli("add i.knn a.csv").stdout


@pytest.mark.parametrize(
    ("change", "shards"), [("add", ""), ("remove", ""), ("relabel", ""), ("add", "--shards 2")]
)
def test_build_discards_changes_only_when_forced(run, change, shards):
    line = f"build train.csv --label sort -o i.knn {shards}"
    with Index.editing("i.knn") as index:
        if change == "add":
            index.add(Q[0], ids=["new"], labels=["000"])
        elif change == "remove":
            index.remove("r0")
        else:
            index.relabel("r0", "other")
    run("rebuild i.knn")
    before = Path("i.knn").read_bytes()
    assert "--force" in run(line, status=2).stderr
    assert Path("i.knn").read_bytes() == before
    run(f"{line} --force")
    run(line)


def test_a_filter_value_that_occurs_nowhere_is_named(run):
    for line in ("search i.knn q.npy", "predict i.knn q.npy", "remove i.knn"):
        notes = run(f"{line} --where lang=en,EN").stderr
        assert "No row has the value 'EN' in column 'lang'" in notes
        assert "'en'" not in notes
    assert "'EN'" in run("predict i.knn q.npy --where lang=EN", status=2).stderr


def test_typed_columns_are_added_to_and_filtered_from_text(cli):
    frame = pd.DataFrame(
        {"v": X[:4].tolist(), "at": pd.date_range("2024-03-01", periods=4, tz="UTC")}
    )
    frame["user"] = pd.array([2**60, 2**60 + 1, None, 2**60], "Int64")
    frame.to_parquet("a.parquet")
    frame[:3].to_csv("b.csv", index=False)
    cli("build a.parquet --no-label -o i.knn")
    cli("add i.knn b.csv")
    stored = Index.load("i.knn").get(range(7)).metadata
    assert stored["at"].tolist() == [*frame["at"], *frame["at"][:3]]
    assert "Removed 2 rows" in cli(f"remove i.knn --where user={2**60 + 1}").stdout
    assert "Removed 2 rows" in cli("remove i.knn --where at=2024-03-03").stdout


def test_update_keeps_the_spelling_of_text(cli, tmp_path):
    Index.build(np.eye(2), metadata={"version": ["1.2.3", "beta"]}).save("i.knn")
    (tmp_path / "new.csv").write_text("id,version\n0,1.10\n")
    cli("update i.knn new.csv")
    assert Index.load("i.knn").get(0).metadata["version"].tolist() == ["1.10"]


def test_an_empty_index_learns_its_columns_from_the_first_file(cli, tmp_path):
    Index.empty(2, "euclidean").save("i.knn")
    for text in ("b,a\n1.5,2.5\n", "a,b\n2.5,1.5\n"):
        (tmp_path / "rows.csv").write_text(text)
        cli("add i.knn rows.csv")
    assert Index.load("i.knn").get([0, 1]).vectors.tolist() == [[1.5, 2.5], [1.5, 2.5]]


def test_the_default_vote_does_not_depend_on_the_order_of_tied_rows(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,y,label\n" + "0.5,1.5,rare\n" * 20 + "0.5,1.5,usual\n" * 300)
    cli("build t.csv -o i.knn")
    assert Index.load("i.knn").predict([0.5, 1.5]).labels.tolist() == ["usual"]
