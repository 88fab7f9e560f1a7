"""Texts in place of vectors, against the embedding library's own vectors."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

from ann_knn import AnnKnnError, Index, KNNClassifier, audit, evaluate
from ann_knn.errors import TruncationWarning
from ann_knn.server.app import Service, create_app
from tests.reference import check_hits
from tests.text.conftest import make_model

rng = np.random.default_rng(0)
LABELS = rng.choice(["abc", "xyz"], 60).tolist()
TEXTS = [" ".join("".join(rng.choice(list(each), 4)) for _ in range(4)) for each in LABELS]


@pytest.fixture(scope="module")
def model(model_folder):
    return pytest.importorskip("sentence_transformers").SentenceTransformer(str(model_folder))


def test_rows_and_queries_get_their_own_prompts(model, model_folder, tmp_path):
    index = Index.build(pd.Series(TEXTS[:50]), labels=LABELS[:50], embed=model_folder)
    index.add(TEXTS[50:], labels=LABELS[50:])
    index.save(tmp_path / "i")
    documents, queries = model.encode_document(TEXTS), model.encode_query(TEXTS[:5])
    assert np.abs(documents[:5] - queries).max() > 0.01
    for each in (index, Index.load(tmp_path / "i"), pickle.loads(pickle.dumps(index))):
        stored = each.get(range(60))
        assert stored.metadata["text"].tolist() == TEXTS
        np.testing.assert_allclose(stored.vectors, documents, atol=1e-5)
        np.testing.assert_allclose(each.embed(TEXTS[:5], as_queries=True), queries, atol=1e-5)
        check_hits(each.search(TEXTS[:5]), stored.vectors, each.embed(TEXTS[:5], True), "cosine")
    voters = index.predict(TEXTS[7], explain=True).neighbors
    assert (voters.ids[0, 0], voters.distances[0, 0]) == (7, pytest.approx(0, abs=1e-9))
    assert KNNClassifier.load(tmp_path / "i").predict(["cab bac abc"]).tolist() == ["abc"]


def test_evaluate_and_audit_take_texts(model_folder):
    assert evaluate(TEXTS, LABELS, kind="flat", embed=model_folder).best.accuracy == 1
    leaks = audit(Index.build(TEXTS, embed=model_folder), ["mmm", TEXTS[3]]).leaks
    assert [(leak.id, leak.other_id) for leak in leaks] == [(1, 3)]


def test_truncated_texts_are_counted(model_folder):
    fits = "a" * 37  # with the prompt and two special tokens, 40
    with pytest.warns(TruncationWarning, match="2 of 4 texts were truncated to the model's 40"):
        Index.build(["a", fits, fits + "a", "b " * 500], embed=model_folder)


def test_opening_a_file_loads_no_model(model_folder, tmp_path):
    Index.build(TEXTS, embed=model_folder).save(tmp_path / "i")
    program = (
        "import sys, ann_knn; index = ann_knn.Index.load(sys.argv[1]);"
        "index.info(); index.search_by_id([0]); sys.exit('sentence_transformers' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "i"], check=True)


def test_another_model_in_its_place_is_an_error(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    Index.build(TEXTS, embed=folder).save(tmp_path / "i")
    shutil.rmtree(folder)
    with pytest.raises(AnnKnnError, match="does not exist"):
        Index.load(tmp_path / "i").search("abc")
    make_model(folder, seed=1)
    with pytest.raises(AnnKnnError, match="gives other vectors"):
        Index.load(tmp_path / "i").add(["abc"])


def test_a_models_own_code_never_runs(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Pooling: ...")
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = "own.Pooling"
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(AnnKnnError, match="code of its own"):
        Index.build(TEXTS, embed=folder)
    assert not (tmp_path / "ran").exists()


def test_mistakes_are_refused(model_folder):
    index = Index.build(TEXTS, embed=model_folder)
    for mistake, cause in [
        (lambda: index.update(0, metadata={"text": "new"}), "needs a new vector"),
        (lambda: index.add(["a", None]), "Row 1 .* has no text"),
        (lambda: index.add(["a"], metadata=[{"text": "b"}]), "another has that name"),
        (lambda: Index.build(np.eye(2), embed=model_folder), "takes texts"),
    ]:
        with pytest.raises(AnnKnnError, match=cause):
            mistake()
    assert len(index) == len(TEXTS)


def test_every_command_takes_text(cli, model_folder):
    lines = [f"{label}\t{text}\n" for label, text in zip(LABELS, TEXTS, strict=True)]
    Path("tickets.tsv").write_text("".join(lines[:50]) + f"abc\t{'ab ' * 50}\n")
    Path("more.tsv").write_text("".join(lines[50:]))
    built = cli(f"build tickets.tsv --embed {model_folder} -k auto -o i.knn")
    assert "1 of 51 texts were truncated" in built.stderr
    assert cli("predict i.knn --query 'zyx, xy zz'").stdout.splitlines()[1].startswith("0,xyz,")
    assert "1.0000" in cli("evaluate i.knn --test more.tsv").stdout
    report = json.loads(cli(f"evaluate more.tsv --embed {model_folder} --kind flat --json").stdout)
    assert f"--embed {model_folder}" in report["command"]
    cli("add i.knn more.tsv")
    assert len(json.loads(cli("audit i.knn --against more.tsv --json").stdout)["leaks"]) == 10
    Path("queries.txt").write_text("abc, cab\nxyz, zyx\n")
    hits = json.loads(cli("search i.knn queries.txt -k 1 --show text,label --json").stdout)
    assert [hit["label"] for hit in hits] == ["abc", "xyz"]
    assert hits[1]["text"] in TEXTS


def test_the_server_takes_text(model_folder):
    service = Service(Index.build(TEXTS, labels=LABELS, embed=model_folder), is_writable=True)
    client = TestClient(create_app(service, None, is_local=True), "http://localhost")
    assert client.post("/predict", json={"texts": ["zyx xy zz"]}).json()["labels"] == ["xyz"]
    client.post("/add", json={"texts": ["mmm"], "labels": ["m"]})
    found = client.post("/search", json={"texts": ["mmm"], "k": 1}).json()
    assert found["metadata"] == [[{"text": "mmm"}]]


def test_the_tutorial_runs(cli, model_folder):
    frame = pd.DataFrame({"text": TEXTS, "category": LABELS})
    frame[:50].to_csv("tickets.csv", index=False)
    frame[50:].to_csv("test.csv", index=False)
    page = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
    lines = [line for line in page.splitlines() if line.startswith("$ ann-knn ")]
    assert len(lines) > 4
    for line in lines:
        line = line.replace("sentence-transformers/all-MiniLM-L6-v2", str(model_folder))
        if "serve" not in line:
            cli(line.removeprefix("$ ann-knn "))


def test_the_page_on_documents_runs(cli, model_folder):
    Path("manual").mkdir()
    Path("manual/errors.md").write_text("# Errors\n\nEACCES means denied.")
    Path("manual/cards.txt").write_text("Cards expire.")
    Path("queries.jsonl").write_text('{"_id": "q1", "text": "EACCES"}\n')
    Path("qrels.tsv").write_text("query-id\tcorpus-id\tscore\nq1\terrors.md\t1\n")
    page = (Path(__file__).parents[2] / "docs/documents.md").read_text(encoding="utf-8")
    page = page.replace("sentence-transformers/all-MiniLM-L6-v2", str(model_folder))
    _, found, _, judged = (cli(line).stdout for line in re.findall(r"\$ ann-knn (.*)", page))
    assert "errors.md" in found.splitlines()[1]
    assert re.search(r"hybrid +1.0", judged)


def test_the_prompts_and_the_similarity_that_a_model_declares_are_used(model, tmp_path):
    shutil.copytree(model.tokenizer.name_or_path, tmp_path / "m")
    path = tmp_path / "m" / "config_sentence_transformers.json"
    declared = {"prompts": {"query": "q ", "passage": "p "}, "similarity_fn_name": "dot"}
    path.write_text(json.dumps(json.loads(path.read_text()) | declared))
    Index.build(TEXTS, embed=tmp_path / "m").save(tmp_path / "i")
    index = Index.load(tmp_path / "i")
    assert index.metric == "dot"
    np.testing.assert_allclose(index.embed(TEXTS), model.encode(TEXTS, prompt="p "), atol=1e-5)


def test_a_search_does_not_wait_for_texts_that_are_being_added(model, model_folder, monkeypatch):
    index, inside, searched = Index.build(TEXTS, embed=model_folder), Event(), Event()
    encode = type(model).encode_document

    def held_up(*arguments, **options):
        inside.set()
        assert searched.wait(30)
        return encode(*arguments, **options)

    monkeypatch.setattr(type(model), "encode_document", held_up)
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(index.add, TEXTS[:2])
        assert inside.wait(30)
        assert index.search(pd.DataFrame({"text": TEXTS[:3]}), 1).ids.shape == (3, 1)
        searched.set()
        assert len(adding.result()) == 2
