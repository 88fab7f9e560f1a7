"""Folders of documents: passages, sync, and models for vectors that exist."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.embedding import Embedder
from tests.text.conftest import make_model

FILES = {
    "cards.md": "# Cards\n\nBlock a lost card.\n\n## Fees\n\nA new card costs _five_ pounds.\n",
    "deep/errors.rst": "Errors\n======\n\nEACCES means denied.\n\nENOENT means no such file.\n",
    "loans.txt": "\ufeffLoans take a week.\r\n\r\nRates are fixed for two whole years.\r\n",
    "page.html": "<nav>menu</nav><h1>Savings</h1><p>Earn&nbsp;<b>more</b></p><script>x()</script>",
}


@pytest.fixture
def docs(cli):
    for name, text in FILES.items():
        Path("docs", name).parent.mkdir(exist_ok=True)
        Path("docs", name).write_bytes(text.encode())
    return Path("docs")


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def passages(index):
    rows = index.get(np.sort(index.ids()))
    return pd.DataFrame(rows.metadata, rows.ids)[
        ["text", "source", "passage", "line"]
    ], rows.vectors


def test_a_folder_becomes_whole_passages_that_know_their_place(cli, docs, model_folder):
    Path("secret.md").write_text("Outside the folder")
    (docs / "link.md").symlink_to(Path("secret.md").absolute())
    (docs / "scan.pdf").write_bytes(b"%PDF")
    (docs / "old.txt").write_bytes("café".encode("cp1252"))
    said = cli(f"build docs --embed {model_folder}").stderr
    assert "truncated" not in said
    assert all(f"Skipped {name} (" in said for name in ("link.md", "scan.pdf", "old.txt"))
    rows, _ = passages(Index.load("indexes/docs.knn"))
    assert set(rows.source) == set(FILES)
    for name in ("cards.md", "deep/errors.rst"):
        own = rows[rows.source == name]
        assert " ".join(own.text).split() == FILES[name].split()
        lines = FILES[name].splitlines()
        assert all(
            text.splitlines()[0] in lines[line - 1] for text, line in own[["text", "line"]].values
        )
    assert rows[rows.source == "page.html"].text.tolist() == ["# Savings\n\nEarn more"]
    found = table(
        cli("search indexes/docs.knn --query EACCES --group-by source --show source,text")
    )
    assert list(found) == ["query", "rank", "id", "score", "source", "text"]
    assert "EACCES" in found.text[0] and sorted(found.source) == sorted(FILES)
    found = table(
        cli("search indexes/docs.knn --query five --query zebra --query rate --mode keyword")
    )
    assert found["query"].tolist() == [0, 2]


def test_sync_embeds_only_what_changed_in_one_change(docs, model_folder, monkeypatch):
    Index.build(docs, embed=model_folder).save("a.knn")
    (docs / "cards.md").rename(docs / "deep/cards.md")
    (docs / "page.html").unlink()
    (docs / "loans.txt").write_text("Mortgages are entirely new here.\n\n" + FILES["loans.txt"][1:])
    fresh, embedded, embed = Index.build(docs, embed=model_folder), [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda e, v, *a: embedded.extend(v) or embed(e, v, *a))
    with Index.open("a.knn") as index:
        index.add(["A row of my own"], ids="own")
        done = index.sync(docs)
        assert embedded == ["A row of my own", "Mortgages are entirely new here."]
        assert (done.embedded, index.sync(docs).changed) == (1, 0)
        reader = Index.load("a.knn")
    assert b"Savings" not in Path("a.knn").read_bytes()
    reader.remove("own")
    pd.testing.assert_frame_equal(passages(reader)[0], passages(fresh)[0])
    np.testing.assert_allclose(passages(reader)[1], passages(fresh)[1], atol=1e-5)
    assert reader.search("mortgage", mode="keyword").ids.tolist() == [["loans.txt#1"]]


def test_a_missing_or_empty_folder_never_empties_the_index(cli, docs, model_folder):
    cli(f"build docs --embed {model_folder} -o a.knn")
    before = Path("a.knn").read_bytes()
    Path("empty").mkdir()
    assert "holds no documents" in cli("sync a.knn empty", 2).stderr
    assert "is not a folder" in cli("sync a.knn gone", 2).stderr
    (docs / "loans.txt").write_bytes(b"\xff\xfe\xff")
    assert "removed 0" in cli("sync a.knn docs").stdout
    assert Path("a.knn").read_bytes() == before


def test_an_index_of_texts_can_start_empty(docs, model_folder):
    index = Index.empty(embed=model_folder, mode="hybrid")
    assert index.search("card").ids.shape == (1, 0)
    index.sync(docs)
    assert index.search("ENOENT", 1).metadata["source"].item() == "deep/errors.rst"


def test_shards_of_texts_read_as_a_table(cli, model_folder):
    Path("shards").mkdir()
    Path("shards/README.md").write_text("# About")
    for number in (1, 2):
        Path(f"shards/{number}.txt").write_text("card\tlost my card\nloan\tneed some money\n" * 2)
    cli(f"build shards --embed {model_folder} -o a.knn")
    assert Index.load("a.knn").classes.tolist() == ["card", "loan"]


def test_vectors_get_their_model_after_a_check(cli, model_folder, tmp_path):
    words = [f"text {number}" for number in range(40)]
    vectors = Index.empty(embed=model_folder).embed(words)
    index = Index.build(vectors, metadata={"text": words}, embed=model_folder)
    assert index.search(index.embed("text 7"), 1).ids.item() == 7
    make_model(tmp_path / "other", seed=1)
    with pytest.raises(AnnKnnError, match="does not give these vectors"):
        Index.build(vectors, metadata={"text": words}, embed=tmp_path / "other")
    pd.DataFrame({"body": words, "e": list(vectors)}).to_parquet("a.parquet")
    cli(f"build a.parquet --vector e --text body --embed {model_folder} -o a.knn")
    Index.build(vectors, metadata={"text": words}).save("b.knn")
    cli(f"rebuild b.knn --embed {model_folder}")
    for name in ("a.knn", "b.knn"):
        assert table(cli(f"search {name} --query 7 --mode hybrid -k 1")).id.tolist() == [7]


def test_a_model_that_moved(model_folder, tmp_path):
    shutil.copytree(model_folder, tmp_path / "old")
    Index.build(["a card", "a loan"], embed=tmp_path / "old").save(path := tmp_path / "a.knn")
    (tmp_path / "old").rename(tmp_path / "new")
    assert Index.load(path, embed=tmp_path / "new").search("a loan").ids.shape == (1, 2)
    make_model(tmp_path / "other", seed=1)
    with pytest.raises(AnnKnnError, match="gives other vectors"):
        Index.load(path, embed=tmp_path / "other")


def test_a_table_of_passages_and_its_judgements(cli, model_folder):
    rows = [
        {
            "_id": f"d{n}",
            "title": f"t{n}",
            "body": "same words",
            "source": "ab"[n % 2],
            "start": 9 * n,
        }
        for n in range(12)
    ]
    pd.DataFrame(rows).to_json("corpus.jsonl", orient="records", lines=True)
    cli(f"build corpus.jsonl --embed {model_folder} --text title --text body -o a.knn")
    index = Index.load("a.knn")
    assert index.get("d3").metadata["text"].item() == "t3\nsame words"
    assert not index.schema.has_labels and index.schema.metadata == ["text", "source", "start"]
    Path("q.tsv").write_text("q17\tt3 is this one\nq42\tt4 or t4 or t5\n")
    assert set(table(cli("search a.knn q.tsv"))["query"]) == {"q17", "q42"}
    Path("trec").write_text("q17 0 d3 1\nq17 0 d9 2\nq42 0 d5 1\nq42 0 d4 0\n")
    Path("beir").write_text("query-id\tcorpus-id\tscore\nq17\td3\t1\nq17\td9\t2\nq42\td5\t1\n")
    second = 1 / np.log2(3)
    for name in ("trec", "beir"):
        found = json.loads(cli(f"evaluate a.knn --test q.tsv --relevance {name} --json").stdout)
        expected = {"ndcg@10": (1 / (2 + second) + second) / 2, "recall@100": 0.75, "mrr@10": 0.75}
        assert found["modes"]["keyword"] == pytest.approx(expected)
    assert "hybrid" in cli("evaluate a.knn --test q.tsv --relevance trec").stdout


def test_a_users_metadata_follows_edits_renamings_and_new_passages(docs, model_folder):
    index = Index.build(docs, embed=model_folder)
    for source, team in (("cards.md", "red"), ("loans.txt", "blue")):
        index.update(index.ids({"source": source}), metadata={"team": team})
    (docs / "cards.md").unlink()
    (docs / "plastic.md").write_text(FILES["cards.md"] + "\n## More\n\nCards now come in green.")
    (docs / "loans.txt").write_text("Loans take a whole month now.\n\nRates float.")
    index.sync(docs)
    rows = pd.DataFrame(index.get(index.ids()).metadata).fillna({"team": "none"})
    assert set(zip(rows["source"], rows["team"], strict=True)) == {
        ("plastic.md", "red"),
        ("loans.txt", "blue"),
        ("page.html", "none"),
        ("deep/errors.rst", "none"),
    }


def test_the_words_of_a_minified_page_stay_apart(docs, model_folder):
    page = "<header>Top</header><main>Mid<b>dle</b></main><button>Save</button><button>No</button>"
    (docs / "page.html").write_text(page)
    index = Index.build(docs, embed=model_folder)
    assert index.get("page.html#1").metadata["text"][0].split() == ["Top", "Middle", "Save", "No"]
    with pytest.raises(AnnKnnError, match="pathlib"):
        Index.build("docs", embed=model_folder)


def test_an_export_is_built_again_without_embedding_its_rows(cli, docs, model_folder):
    cli(f"build docs --embed {model_folder} -o a.knn")
    cli("export a.knn -o rows.parquet")
    assert "--embed" in cli("build rows.parquet -o b.knn").stderr
    assert "vectors from" in cli(f"build rows.parquet --embed {model_folder} -o b.knn").stderr
    Path("asked.txt").write_text("what does EACCES mean\n")
    assert cli("search b.knn asked.txt").stdout == cli("search a.knn asked.txt").stdout
    assert "Changed 0" in cli("sync b.knn docs").stdout
