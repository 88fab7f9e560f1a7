import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from ann_knn import Index
from ann_knn.server.schemas import MAX_BYTES
from tests.server.conftest import Q, X, build, y

TOKEN = "a-long-secret"
ONE = {"vectors": Q[:1].tolist()}


@pytest.fixture(scope="module")
def server(start, tmp_path_factory):
    return start(build(tmp_path_factory.mktemp("served") / "i.knn"), token=TOKEN)


def test_get_by_ids_and_in_pages(server):
    _, found = server.call("/get", {"ids": [7, 3]})
    assert (found["vectors"], found["labels"]) == (X[[7, 3]].tolist(), y[[7, 3]].tolist())
    assert found["metadata"] == [{"year": 2007}, {"year": 2003}]
    _, page = server.call("/get", {"where": {"year": {"$gte": 2290}}, "limit": 4, "offset": 8})
    assert (page["ids"], page["total"]) == ([298, 299], 10)
    assert server.call("/get", {"ids": [1], "limit": 1})[0] == 400
    assert server.call("/get", {"ids": [999]})[0] == 400


def test_answers_are_those_of_scikit_learn(server):
    expected = KNeighborsClassifier().fit(X[100:], y[100:])
    distances, rows = expected.kneighbors(Q, 3)
    body = {"vectors": Q.tolist(), "where": {"year": {"$gte": 2100}}}
    _, found = server.call("/search", body | {"k": 3})
    assert (found["ids"], found["labels"]) == ((rows + 100).tolist(), y[rows + 100].tolist())
    assert found["metadata"][1][2] == {"year": 2100 + rows[1, 2]}
    np.testing.assert_allclose(found["distances"], distances, rtol=1e-5)
    confidence = expected.predict_proba(Q).max(axis=1).tolist()
    labels = expected.predict(Q).tolist()
    assert server.call("/predict", body) == (200, {"labels": labels, "confidence": confidence})
    _, doubted = server.call("/predict", body | {"min_confidence": 1})
    assert [label is None for label in doubted["labels"]] == [share < 1 for share in confidence]
    assert server.call("/info")[1]["rows"] == len(X)
    assert len(server.call("/search", ONE | {"k": 999})[1]["ids"][0]) == len(X)


@pytest.mark.parametrize(
    ("route", "body", "headers", "status", "cause"),
    [
        ("/search", ONE, {"Authorization": "Bearer guess"}, 401, "token"),
        ("/openapi.json", None, {"Authorization": ""}, 401, "token"),
        ("/health", None, {"Host": "localhost.example.com"}, 400, "Host"),
        ("/search", ONE, {"Content_Type": "text/plain"}, 415, "Content-Type"),
        ("/add", ONE, {}, 403, "--writable"),
        ("/nowhere", None, {}, 404, "Not Found"),
        ("/search", "{", {}, 400, "Invalid JSON"),
        ("/search", '{"vectors": [[NaN, 0, 0, 0]]}', {}, 400, "NaN"),
        ("/search", {"vectors": [[1]]}, {}, 400, "1 dimensions"),
        ("/search", {"vectors": [[1], [1, 2]]}, {}, 400, "differ in length"),
        ("/search", {"texts": ["a"]}, {}, 400, "no text model"),
        ("/search", {}, {}, 400, "either"),
        ("/search", ONE | {"K": 1}, {}, 400, "K: Extra"),
        ("/search", ONE | {"k": 1001}, {}, 400, "1000"),
        ("/search", {"vectors": [[0] * 4] * 1001}, {}, 400, "at most 1000"),
        ("/search", {"vectors": [[0] * 4] * 1000, "k": 101}, {}, 400, "100,000"),
        ("/search", "", {"Content_Length": str(MAX_BYTES + 1)}, 413, "16 MB"),
        ("/search", [b" " * 2**20] * 17, {}, 413, "16 MB"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_bad_request_gets_one_message(server, route, body, headers, status, cause):
    found, answer = server.call(route, body, **headers)
    assert (found, list(answer)) == (status, ["error"])
    assert cause in answer["error"]


def test_health_needs_no_token_and_the_log_holds_no_secret(server):
    assert server.call("/health", Authorization="") == (200, {"status": "ok"})
    server.call(f"/search?token={TOKEN}", {"vectors": [[0.123456]]})
    assert server.stop() == ""


def test_another_address_needs_a_token_and_a_port_must_be_free(cli, start, tmp_path, monkeypatch):
    monkeypatch.delenv("ANN_KNN_TOKEN", raising=False)
    assert "ANN_KNN_TOKEN" in cli("serve missing.knn --host 0.0.0.0", status=2).stderr
    port = start(build(tmp_path / "i.knn")).port
    assert "another --port" in cli(f"serve i.knn --port {port}", status=2).stderr


def test_acknowledged_changes_survive_a_kill(start, tmp_path):
    server = start(build(tmp_path / "i.knn"), "--writable")
    added = ONE | {"labels": [9], "metadata": [{"tags": ["new"]}]}
    assert server.call("/add", added) == (200, {"ids": [300]})
    assert '"replace": true' in server.call("/add", added | {"ids": [300]})[1]["error"]
    assert "'year'" in server.call("/add", added | {"metadata": [{"year": "x"}]})[1]["error"]
    assert server.call("/update", {"ids": [0, 300], "labels": 8}) == (200, {"rows": 301})
    assert server.call("/remove", {"where": {"year": [2001, 2002]}}) == (200, {"rows": 299})
    server.process.kill()
    server.process.wait()
    index = Index.load(tmp_path / "i.knn")
    assert (len(index), index.ids({"label": 8}).tolist()) == (299, [0, 300])


def test_sigterm_finishes_an_open_request_and_folds_the_journal(start, tmp_path):
    server = start(build(tmp_path / "i.knn"), "--writable")
    body = json.dumps(ONE | {"labels": [1]}).encode()

    def slowly():
        yield body[:5]
        server.call("/health")  # by its answer, the first request has been taken up
        server.process.terminate()
        time.sleep(0.5)
        yield body[5:]

    assert server.call("/add", slowly()) == (200, {"ids": [300]})
    assert server.process.wait(30) == 0
    assert os.listdir(tmp_path) == ["i.knn"]
    assert len(Index.load(tmp_path / "i.knn")) == 301


def test_a_replaced_file_is_picked_up_and_no_request_is_dropped(start, tmp_path):
    server = start(path := build(tmp_path / "i.knn"))

    def search_until_replaced():
        deadline = time.monotonic() + 30
        while server.call("/info")[1]["rows"] != 50 and time.monotonic() < deadline:
            assert server.call("/search", ONE)[0] == 200
        return max(server.call("/search", ONE)[1]["ids"][0])

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(search_until_replaced) for _ in range(2)]
        path.write_bytes(path.read_bytes()[:1000])  # as a copy that is under way leaves it
        assert "Still serving" in server.process.stderr.readline()
        build(path, rows=50)
        assert all(client.result() < 50 for client in clients)


def test_schemathesis_finds_no_fault(start, tmp_path):
    server = start(build(tmp_path / "i.knn"), "--writable", token=TOKEN)
    line = [sys.executable, "-m", "schemathesis.cli", "run"]
    line += [f"http://127.0.0.1:{server.port}/openapi.json", "-H", f"Authorization: Bearer {TOKEN}"]
    # A schema cannot say which ids, columns and dimensions this index has.
    line += ["--exclude-checks", "positive_data_acceptance"]
    line += ["--phases", "coverage,fuzzing", "--max-examples", "10", "--generation-deterministic"]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Tested: 8" in result.stdout
    assert "failed" not in server.stop()


def test_keywords_groups_and_a_target_for_rows_with_named_columns(start, tmp_path):
    rows = {"size": [1, 2, 3, 40], "colour": ["red", "red", "blue", "blue"]}
    metadata = {"text": ["a b", "a", "c", "a"], "g": [1, 1, 2, 3], "price": [1.0, 2, 3, 4]}
    Index.build(rows, "learned", metadata=metadata, target="price", k=1).save(tmp_path / "i.knn")
    server = start(tmp_path / "i.knn", "--writable")
    _, found = server.call(
        "/search", {"texts": ["a", "c"], "mode": "keyword", "group_by": "g", "k": 5}
    )
    assert (found["ids"], found["distances"]) == ([[1, 3], [2]], [[None, None], [None]])
    assert list(map(len, found["scores"])) == list(map(len, found["metadata"])) == [2, 1]
    row = {"size": None, "colour": "green"}
    assert server.call("/add", {"rows": [row], "metadata": [{"price": 9}]})[1] == {"ids": [4]}
    assert server.call("/predict", {"rows": [row]})[1] == {"values": [9]}
    assert server.call("/get", {"ids": [4]})[1]["vectors"] == [[None, "green"]]


def test_vectors_and_their_words_make_a_hybrid_search(start, tmp_path):
    Index.build(X[:3], metadata={"text": ["red", "green", "blue"]}).save(tmp_path / "i.knn")
    _, found = start(tmp_path / "i.knn").call(
        "/search", {"vectors": [X[0].tolist()], "texts": ["blue"]}
    )
    assert (found["ids"][0][:2], len(found["scores"][0])) == ([2, 0], 3)
