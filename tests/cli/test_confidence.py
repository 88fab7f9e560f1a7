"""Sets, doubtful rows, advice and one-hot columns on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

from ann_knn import Index, KNNClassifier

TABLE = "size,colour,label\n1,red,a\n2, green ,b\n3,red,a\n4,blue,b\n"


def test_predict_gives_sets_and_leaves_doubtful_rows(cli):
    cli("build iris --weights calibrated -o i.knn")
    rows = json.loads(
        cli("predict i.knn iris --coverage 0.99 --min-confidence 0.999 --json").stdout
    )
    assert {row["label"] is None for row in rows} == {True, False}
    assert all((row["label"] is None) == (row["confidence"] < 0.999) for row in rows)
    assert all(row["label"] in row["set"] for row in rows if row["label"] is not None)
    cli("predict i.knn iris --coverage 0.5 -o sets.parquet")
    assert len(pd.read_parquet("sets.parquet")["set"]) == 150


def test_the_recommended_command_builds_what_was_measured(cli):
    load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    assert "on standardised columns" in cli("build wine.csv").stderr
    assert "standardised" not in cli("build iris").stderr
    report = json.loads(cli("evaluate wine.csv --kind flat --json").stdout)
    built = json.loads(cli(report["command"].removeprefix("ann-knn ") + " --json").stdout)
    assert (built["standardize"], built["vote"]["weights"]) == (True, "calibrated")


def test_evaluate_shows_each_kind_once_unless_asked_for_all(cli):
    line = "evaluate digits --kind ivf --metric cosine --no-standardize -k 5"
    assert cli(line).stdout.count(" ivf  ") == 1
    assert cli(f"{line} --all").stdout.count(" ivf  ") > 1


def test_a_kept_text_column_is_one_hot_in_every_later_file(cli):
    Path("t.csv").write_text(TABLE)
    cli("build t.csv --keep colour --metric euclidean -k 1 -o i.knn")
    Path("more.csv").write_text("colour,size,label\ngreen,5,b\npink,6,a\n")
    assert "'pink'" in cli("add i.knn more.csv").stderr
    index = Index.load("i.knn")
    assert index.schema.features == ["size", "colour=blue", "colour=green", "colour=red"]
    expected = [[1, 0, 0, 1], [2, 0, 1, 0], [5, 0, 1, 0], [6, 0, 0, 0]]
    assert index.get([0, 1, 4, 5]).vectors.tolist() == expected
    frame = pd.DataFrame({"colour": ["green", "pink"], "size": [5, 6]})
    assert index.search(frame, 1).ids.tolist() == [[4], [5]]
    assert KNNClassifier.load("i.knn").predict(frame).tolist() == ["b", "a"]
    Path("gap.csv").write_text("size,colour\n1,red\n2,\n")
    assert "line 3, column 'colour': a value is missing" in cli("predict i.knn gap.csv", 2).stderr


def test_a_word_that_recurs_among_a_few_numbers_is_a_category(cli):
    Path("t.csv").write_text("x,doors,label\n" + "1.5,2,a\n2.5,3,a\n3.5,4+,b\n" * 2)
    assert "in 3 features" in cli("build t.csv --keep doors --metric euclidean -o i.knn").stderr
    as_numbers = pd.DataFrame({"x": [0.5], "doors": [3.0]})
    model = KNNClassifier.load("i.knn").partial_fit(as_numbers, ["a"])
    assert model.index_.get([6]).vectors.tolist() == [[0.5, 0, 1, 0]]


def test_an_error_names_standard_input_and_no_temporary_file(cli):
    cli("build iris -o i.knn")
    assert cli("predict i.knn -", 2, typed="").stderr.startswith("Error: standard input")


def test_labels_with_several_outputs_are_written_as_lists(cli):
    Index.build(np.eye(3), labels=[[0, 1], [1, 1], [1, 0]], k=1).save("i.knn")
    np.save("q.npy", np.eye(3)[:1])
    assert json.loads(cli("search i.knn q.npy --show label --json").stdout)[0]["label"] == [0, 1]
    cli("predict i.knn q.npy --min-confidence 0.5 -o out.parquet")
    assert pd.read_parquet("out.parquet")["label"][0].tolist() == [0, 1]


def test_categories_come_from_every_shard(cli):
    Path("shards").mkdir()
    Path("shards/1.csv").write_text(TABLE)
    Path("shards/2.csv").write_text(TABLE.replace("blue", "amber"))
    assert "lacked" not in cli("build shards --keep colour -k 1 -o i.knn").stderr
    assert np.ptp(Index.load("i.knn").get(range(8)).vectors[:, 1:].sum(axis=1)) == 0
