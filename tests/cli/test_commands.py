import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import Index, KNNClassifier
from ann_knn.cli import app
from ann_knn.cli.options import KINDS as KINDS_IN_HELP
from ann_knn.kinds.registry import KINDS
from ann_knn.storage import container
from tests.reference import AVAILABLE, clustered

X, y, Q, y_of_Q = clustered(1500, 16, queries=200)
COMMANDS = [command.callback.__name__ for command in app.registered_commands]


@pytest.fixture
def run(cli):
    np.savez("train.npz", X=X, y=y, ids=[f"r{row}" for row in range(len(X))])
    np.savez("test.npz", X=Q, y=y_of_Q)
    return cli


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_build_then_info_predict_and_search(run):
    assert "Saved indexes" in run("build train.npz --metric euclidean -k 5").stdout
    facts = json.loads(run("info indexes/train.knn --json --verify").stdout)
    expected = {"rows": 1500, "dimensions": 16, "classes": list(range(6)), "k": 5}
    assert facts.items() >= (expected | {"metric": "euclidean", "format_version": 4}).items()

    exact = KNeighborsClassifier().fit(X.astype(float), y)
    predictions = rows_of(run("predict indexes/train.knn test.npz").stdout)
    assert list(predictions[0]) == ["id", "label", "confidence"]
    assert [int(row["label"]) for row in predictions] == exact.predict(Q).tolist()
    assert [float(row["confidence"]) for row in predictions] == exact.predict_proba(Q).max(
        1
    ).tolist()
    assert (KNNClassifier.load("indexes/train.knn").predict(Q) == exact.predict(Q)).all()

    run("search indexes/train.knn test.npz -o hits.csv")
    hits, (distances, rows) = rows_of(Path("hits.csv").read_text()), exact.kneighbors(Q, 10)
    assert [hit["id"] for hit in hits] == [f"r{row}" for row in rows.ravel()]
    assert json.loads(run("search indexes/train.knn test.npz --json").stdout)[11] == {
        "query": 1,
        "rank": 2,
        "id": f"r{rows[1, 1]}",
        "distance": pytest.approx(distances[1, 1]),
    }


def test_evaluate_shows_every_kind_within_80_columns(run):
    result = run("evaluate digits -k 5 --all")
    assert "cosine metric" in result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "…" not in result.stdout
    assert {line[2:].split()[0] for line in result.stdout.splitlines() if line.endswith("B")} == {
        *AVAILABLE
    } - {"tree"}


def test_evaluate_a_saved_index(run):
    run("build train.npz --kind ivf --agreement 0.9 -o i.knn")
    report = json.loads(run("evaluate i.knn --test test.npz --json").stdout)
    accuracy = KNNClassifier.load("i.knn").score(Q, y_of_Q)
    assert report["results"][0]["kind"] == "flat"
    assert report["results"][report["recommended"]]["accuracy"] == accuracy
    run(f"evaluate i.knn --test test.npz --fail-under {accuracy}")
    run(f"evaluate i.knn --test test.npz --fail-under {accuracy + 0.001}", status=1)


def test_a_compact_index_is_evaluated_against_its_original_data(run):
    assert "no promise when compact" in run("build train.npz --compact -o c.knn").stdout
    assert "--train" in run("evaluate c.knn --test test.npz", status=2).stderr
    assert "not the rows" in run("evaluate c.knn --test test.npz --train test.npz", status=2).stderr
    report = json.loads(run("evaluate c.knn --test test.npz --train train.npz --json").stdout)
    assert 0.6 < report["results"][1]["recall"] < 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build empty.npy", "is empty"),
        ("build missing.csv", "does not exist"),
        ("build plain.npy --label-file short.txt", "2 labels for 3 rows"),
        ("build twice.npz", "Duplicate id 1"),
        ("build train.npz -k many", "whole number"),
        ("build train.npz --recall 0.9 --agreement 0.9", "both given"),
        ("build train.npz --threads 0", "at least 1"),
        ("build train.npz -o train.npz", "would destroy an input"),
        ("build train.npz -o test.npz", "not an index"),
        ("build train.npz -o short.txt/i.knn", "Cannot write"),
        ("predict good.knn test.npz -o good.knn", "would destroy an input"),
        ("predict good.knn test.npz -o bare.knn", "is an index"),
        ("predict good.knn plain.npy", "3 dimensions and the index has 16"),
        ("predict bare.knn plain.npy", "no labels"),
        ("search good.knn test.npz -k 0", "at least 1"),
        ("search good.knn test.npz -k 0", "at least 1"),
        ("search cut.knn test.npz", "truncated or damaged"),
        ("search zeroed.knn test.npz", "checksum"),
        ("info zeroed.knn --verify", "checksum"),
        ("info train.npz", "not an ann-knn index"),
        ("info newer.knn", "Upgrade"),
        ("evaluate plain.npy --fail-under 0.5", "no labels"),
        ("evaluate train.npz --report out.pdf", "End it in .html"),
        ("build train.npz --memory lots", "Give a size"),
        ("build train.npz --encoding klingon", "Unknown --encoding"),
        ("predict good.knn test.npz -o out.xlsx", "End it in .csv"),
        ("evaluate good.knn", "Give --test"),
        ("evaluate good.knn --test test.npz -k 3", "fixes its k"),
        ("evaluate train.npz --kind ivf,nope", "Unknown kind"),
        ("evaluate train.npz -k 0", "at least 1"),
        ("evaluate train.npz -k 5000", "only 1200 rows"),
    ],
)
def test_a_refusal_is_one_message_and_status_2(run, line, message):
    np.save("empty.npy", np.empty((0, 3)))
    np.save("plain.npy", np.eye(3))
    np.savez("twice.npz", X=np.eye(3), ids=[1, 2, 1])
    Path("short.txt").write_text("a\nb\n")
    Index.build(X, labels=y).save("good.knn")
    Index.build(np.eye(3)).save("bare.knn")
    whole = Path("good.knn").read_bytes()
    Path("cut.knn").write_bytes(whole[:-500])
    Path("zeroed.knn").write_bytes(whole[:4096] + bytes(4096) + whole[8192:])
    container.write("newer.knn", container.Contents({"format_version": 99}, {}))

    result = run(line, status=2)
    assert result.stdout == ""
    (error,) = result.stderr.splitlines()
    assert error.startswith("Error: ")
    assert message in error


def test_users_text_stays_text(cli):
    labels = ["=cmd()", "-5", "[red]\x1b[2J", "@a,b"]
    np.savez("odd.npz", X=np.eye(4), y=labels)
    assert "[red]\\x1b[2J" in cli("build odd.npz -k 1 -o odd.knn").stdout
    assert "\n[red]\\x1b[2J" in cli("evaluate odd.knn --test odd.npz").stdout
    cli("predict odd.knn odd.npz -o out.csv")
    written = [row["label"] for row in rows_of(Path("out.csv").read_text())]
    assert written == ["'=cmd()", "-5", labels[2], "'@a,b"]
    assert [
        row["label"] for row in json.loads(cli("predict odd.knn odd.npz --json").stdout)
    ] == labels


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_a_refusal(run):
    run("build train.npz -o i.knn")
    with open("/dev/full", "w") as full:
        line = [sys.executable, "-m", "ann_knn", "predict", "i.knn", "test.npz"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_threads_reach_every_pool(run):
    program = """
import threadpoolctl
from ann_knn.cli import app
app("evaluate train.npz --kind ivf -k 5 --threads 1".split(), standalone_mode=False)
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_imports_nothing_heavy(command):
    line = [sys.executable, "-X", "importtime", "-m", "ann_knn", command, "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert f"    ann-knn {command} " in done.stdout
    assert not {"numpy", "faiss", "sklearn", "rich", "pydantic"} & set(done.stderr.split())


def test_the_help_names_every_kind():
    assert KINDS_IN_HELP.split(", ") == list(KINDS)


def test_the_recommended_command_builds_what_was_recommended(cli):
    frame = pd.DataFrame(X[:, :6]).add_prefix("x").assign(site=np.arange(1500) // 10, sort=y)
    frame.to_csv("my data.csv", index=False)
    line = "evaluate 'my data.csv' --label sort --group site --kind ivf --recall 0.9 -k auto --json"
    report = json.loads(cli(line).stdout)
    facts = json.loads(cli(report["command"].removeprefix("ann-knn") + " --json").stdout)
    assert (facts["kind"], facts["k"], facts["metric"], facts["vote"]["weights"]) == (
        report["results"][report["recommended"]]["kind"],
        report["k"],
        report["metric"],
        report["weights"],
    )
    assert facts["dimensions"] == 6


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("csv", pd.read_csv),
        ("tsv", pd.read_table),
        ("parquet", pd.read_parquet),
        ("json", pd.read_json),
        ("jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_results_take_the_format_of_their_extension(run, monkeypatch, suffix, read):
    monkeypatch.setattr("ann_knn.support.streams.BATCH_CELLS", 500)
    Index.build(X, "euclidean", labels=y - 1, k=5).save("i.knn")
    run(f"predict i.knn test.npz -o out.{suffix}")
    frame = read(f"out.{suffix}")
    assert frame["id"].tolist() == list(range(len(Q)))
    assert frame["label"].tolist() == KNeighborsClassifier().fit(X, y - 1).predict(Q).tolist()


def test_a_fault_late_in_a_stream_leaves_the_old_output(run, monkeypatch):
    monkeypatch.setattr("ann_knn.support.streams.BATCH_CELLS", 500)
    monkeypatch.setattr("ann_knn.readers.SMALL", 0)
    Index.build(X, labels=y).save("i.knn")
    np.save("q.npy", np.vstack([Q, np.full(16, np.nan)]))
    Path("out.csv").write_text("old")
    assert "q.npy, row 201, column 1" in run("predict i.knn q.npy -o out.csv", status=2).stderr
    assert Path("out.csv").read_text() == "old"
    assert len(rows_of(run("predict i.knn q.npy --drop-incomplete").stdout)) == 200


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_line_breaks_stay_inside_their_cell(cli, suffix):
    labels = ["a\r=1+1", "b\n=1+1", 'c\r\n"', "\r=1"]
    Index.build(np.eye(4), labels=labels, k=1).save("i.knn")
    np.save("q.npy", np.eye(4))
    cli(f"predict i.knn q.npy -o out.{suffix}")
    with open(f"out.{suffix}", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t" if suffix == "tsv" else ","))
    assert [row["label"] for row in rows] == [*labels[:3], "'\r=1"]


def test_a_pipe_gets_utf_8_whatever_the_locale(cli):
    Index.build(np.eye(2), labels=["é", "名"], k=1).save("i.knn")
    np.save("q.npy", np.eye(2))
    line = [sys.executable, "-m", "ann_knn", "predict", "i.knn", "q.npy"]
    done = subprocess.run(
        line, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.stdout.decode() == "id,label,confidence\n0,é,1.0\n1,名,1.0\n"


def test_evaluate_says_when_an_index_missed_its_promise(run):
    index = Index.build(X, "euclidean", "ivf", labels=y, recall=0.9)
    index.save("kept.knn")
    assert json.loads(run("evaluate kept.knn --test test.npz --json").stdout)["missed"] == []
    manifest, arrays = container.read("kept.knn")
    container.write("missed.knn", container.Contents(manifest | {"recall": 0.999}, arrays))
    (miss,) = json.loads(run("evaluate missed.knn --test test.npz --json").stdout)["missed"]
    assert (miss["figure"], miss["promised"], miss["significant"]) == ("recall", 0.999, True)
    assert "missed its promise" in run("evaluate missed.knn --test test.npz").stdout


def test_the_metric_that_a_file_names_is_the_default(cli):
    with h5py.File("a.hdf5", "w") as file:
        file["train"], file["test"], file.attrs["distance"] = X[:100], Q, "euclidean"
    for command in ("build a.hdf5 --json", "evaluate a.hdf5 --kind flat --json"):
        assert json.loads(cli(command).stdout)["metric"] == "euclidean"
        assert json.loads(cli(f"{command} --metric dot").stdout)["metric"] == "dot"
