import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from ann_knn import Index
from ann_knn.cli import app

RECORDS = [
    {"year": 2019, "lang": "en", "tags": ["faq"], "rank": 0.1, "day": np.datetime64("2020-01-01")},
    {"year": 2020, "lang": "de", "tags": [], "rank": 1234567890.25},
    {"year": 2021, "lang": "=cmd()", "tags": ["faq", "old"], "day": np.datetime64("2021-06-01")},
    {"lang": "en"},
]


@pytest.fixture
def run(cli):
    rows, ids = [[0, 0], [1, 0], [2, 0], [2, 0.5]], ["a", "b", "c", "d"]
    Index.build(rows, "euclidean", ids=ids, labels=[1, 1, 2, 2], metadata=RECORDS, k=3).save(
        "i.knn"
    )
    Path("q.csv").write_text("0,0\n")
    return cli


def table(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--where 'year>=2020'", "bc"),
        ("--where 'year > 2019' --where 'year<2021'", "b"),
        ("--where year!=2020", "acd"),
        ("--where lang!=en,de", "c"),
        ("--where 'lang<=de'", "bc"),
        ("--where 'day>2020-12-31'", "c"),
        ("--where tags=faq --where label=2", "c"),
        ("""--where '{"$or": [{"year": 2019}, {"year": null}]}'""", "ad"),
        ("--radius 2", "abc"),
        ("--radius 2 --where lang=en", "a"),
        ("--exact -k 2", "ab"),
    ],
)
def test_search_options(run, options, ids):
    assert "".join(row["id"] for row in table(run(f"search i.knn q.csv {options}"))) == ids


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search i.knn q.csv --where 'year>soon'", "holds numbers"),
        ("search i.knn q.csv --where '{year: 1}'", "not valid JSON"),
        ("search i.knn q.csv --where year", "'year>=2020'"),
        ("search i.knn q.csv --show yr", "no column 'yr' to show"),
        ("search i.knn q.csv --radius 1 -k 2", "Give one of them"),
        ("predict i.knn q.csv --show year", "--explain"),
        ("remove i.knn --where lang!=em", "spare none"),
        ("""search i.knn q.csv --where '{"year": 1, "year": 2}'""", "twice"),
        ("remove i.knn --where {}", "empty mapping"),
    ],
)
def test_refusals(run, line, message):
    assert message in run(line, status=2).output


def test_a_radius_around_a_stored_row_leaves_that_row_out(run):
    rows = table(run("search i.knn --by-id c --by-id a --radius 1 --show label"))
    found = [(row["query"], row["rank"], row["id"], row["label"]) for row in rows]
    assert found == [("c", "1", "d", "2"), ("c", "2", "b", "1"), ("a", "1", "b", "1")]


def test_show_adds_stored_columns(run):
    rows = table(run("search i.knn q.csv -k 3 --show lang,tags --show rank"))
    assert [row["lang"] for row in rows] == ["en", "de", "'=cmd()"]
    assert [json.loads(row["tags"]) for row in rows] == [["faq"], [], ["faq", "old"]]
    assert [row["stored_rank"] for row in rows] == ["0.1", "1234567890.25", ""]
    (row,) = json.loads(run("predict i.knn q.csv --explain 2 --show year --json").stdout)
    assert (row["year_1"], row["year_2"]) == (2019, 2020)
    (row,) = json.loads(run("audit i.knn --near 0.5 --show lang --json").stdout)["duplicates"]
    assert (row["id"], row["lang"], row["other_lang"]) == ("d", "en", "=cmd()")
    assert "other lang" in run("audit i.knn --near 0.5 --show lang").stdout


def test_queries_come_from_standard_input(run):
    result = CliRunner().invoke(app, ["predict", "i.knn", "-"], input="0,0\n2,0.4\n")
    assert [row["label"] for row in table(result)] == ["1", "2"]


@pytest.mark.parametrize("word", ["unknown", "007", "$12", "2024-01-01"])
def test_a_stray_word_among_numbers_is_refused_by_row_and_column(run, word):
    Path("new.csv").write_text(f"id,year\nb,1999\na,{word}\n")
    said = run("update i.knn new.csv", status=2).output
    assert all(part in said for part in ("Row 1 ", word, "'year'"))
    assert Index.load("i.knn").get(["a", "b"]).metadata["year"].tolist() == [2019, 2020]


def test_update_reads_a_table_of_ids(run):
    Path("new.csv").write_text("id,label,year,by\nb,7,1999,Ann\nd,1,,Bo\n")
    assert "--metadata" in run("update i.knn new.csv", status=2).output
    assert "Updated 2 rows" in run("update i.knn new.csv --metadata by").stdout
    rows = Index.load("i.knn").get(["a", "b", "d"])
    assert rows.labels.tolist() == [1, 7, 1]
    assert rows.metadata["year"].tolist() == [2019, 1999, None]
    Path("bare.csv").write_text("b,7\nd,1\n")
    assert "id,label" in run("update i.knn bare.csv", status=2).output
    assert "Removed 1 row" in run("remove i.knn a nobody --missing ignore").stdout
