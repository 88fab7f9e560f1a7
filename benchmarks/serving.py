"""The server beside a route that only parses, and the whole way from Banking77's texts."""

import http.client
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

from ann_knn import Index
from benchmarks import datasets
from benchmarks.timing import race, timed

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REQUESTS, CLIENTS, WRITES = 1000, 16, 1000
COMMAND = [sys.executable, "-m", "ann_knn"]
# As plain as FastAPI allows: no guard, no thread, and the server's own way of parsing.
BARE_SERVER = """
import socket, sys, uvicorn
from fastapi import FastAPI, Request, Response
from ann_knn.server.schemas import Search

app = FastAPI()

@app.post("/search")
async def search(request: Request):
    Search.model_validate_json(await request.body())
    return Response(b"{}", media_type="application/json")

listener = socket.socket(proto=socket.IPPROTO_TCP)
listener.bind(("127.0.0.1", 0))
listener.listen()
print(f"127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


@contextmanager
def running(*line):
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"127.0.0.1:(\d+)", process.stderr.readline())[1])
        finally:
            process.terminate()


def statuses(port, route, bodies):
    """Send requests one after another, on one connection."""
    connection, found = http.client.HTTPConnection("127.0.0.1", port), []
    for body in bodies:
        method = "GET" if body is None else "POST"
        connection.request(method, route, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
        found.append(response.status)
    return found


def encoded(**body):
    return json.dumps(body).encode()


def until(event, body):
    while not event.is_set():
        yield body


def during_writes(port, data, searches):
    done = threading.Event()
    rows = zip(data.X_test[-WRITES:].tolist(), data.y_test[-WRITES:].tolist(), strict=True)
    with ThreadPoolExecutor(CLIENTS) as pool:
        send = partial(statuses, port, "/search")
        clients = [pool.submit(send, until(done, body)) for body in searches[:CLIENTS]]
        found = []
        for number, (row, label) in enumerate(rows):
            found += statuses(port, "/add", [encoded(vectors=[row], labels=[label])])
            found += statuses(port, "/remove", [encoded(ids=[number])])
        done.set()
        found += [status for client in clients for status in client.result()]
    return {"requests": len(found), "errors": len([status for status in found if status != 200])}


def during_a_batch(port, data):
    body = encoded(vectors=data.X_test[:REQUESTS].tolist(), k=100, exact=True)
    with ThreadPoolExecutor(1) as pool:
        batch, waits = pool.submit(timed, partial(statuses, port, "/search", [body])), []
        while not batch.done():
            waits.append(timed(partial(statuses, port, "/health", [None]))[1])
            sleep(0.005)
    found, seconds = batch.result()
    assert found == [200]
    return {"batch_seconds": seconds, "health_seconds": max(waits)}


def server():
    data = datasets.load("wordnet")
    searches = [encoded(vectors=[row]) for row in data.X_test[:REQUESTS].tolist()]
    with TemporaryDirectory() as folder:
        Index.build(data.X, labels=data.y).save(path := Path(folder, "index.knn"))
        serve = [*COMMAND, "serve", path, "--port", "0", "--writable"]
        with running(*serve) as ours, running(sys.executable, "-c", BARE_SERVER) as bare:
            assert set(statuses(ours, "/search", searches)) == {200}
            jobs = [partial(statuses, port, "/search", searches) for port in (ours, bare)]
            rates = [REQUESTS / seconds for seconds in race(jobs, rounds=5)]
            results = dict(zip(("ours", "bare"), rates, strict=True))
            return results | during_a_batch(ours, data) | during_writes(ours, data, searches)


def text():
    with TemporaryDirectory() as folder:
        for part in ("train", "test"):
            rows = zip(*datasets.banking77_texts(part), strict=True)
            lines = [f"{label}\t{' '.join(text.split())}\n" for label, text in rows]
            Path(folder, f"{part}.tsv").write_text("".join(lines))
        run = partial(subprocess.check_output, cwd=folder)
        build = [*COMMAND, "build", "train.tsv", "--embed", MODEL, "-k", "auto"]
        _, seconds = timed(partial(run, build))
        path = Path(folder, "indexes/train.knn")
        report = json.loads(run([*COMMAND, "evaluate", path, "--test", "test.tsv", "--json"]))
        with running(*COMMAND, "serve", path, "--port", "0") as port:
            bodies = [encoded(texts=[line.partition("\t")[2]]) for line in lines[:200]]
            start = perf_counter()
            assert set(statuses(port, "/predict", bodies)) == {200}
            request_seconds = (perf_counter() - start) / len(bodies)
    accuracy = report["results"][report["recommended"]]["accuracy"]
    return {"build_seconds": seconds, "accuracy": accuracy, "request_seconds": request_seconds}
