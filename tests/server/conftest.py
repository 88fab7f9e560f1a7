"""The server as a real process on loopback."""

import http.client
import json
import os
import re
import subprocess
import sys

import pytest

from ann_knn import Index, VoteOptions
from tests.reference import clustered

X, y, Q, _ = clustered(300, 4, queries=20)


def build(path, rows=None):
    years = {"year": range(2000, 2000 + len(X[:rows]))}
    options = {"labels": y[:rows], "metadata": years, "k": 5, "vote": VoteOptions()}
    Index.build(X[:rows], "euclidean", **options).save(path)
    return path


class Server:
    def __init__(self, path, *options, token=None):
        environment = {name: value for name, value in os.environ.items() if name != "ANN_KNN_TOKEN"}
        self.headers = {"Content-Type": "application/json"}
        if token:
            environment["ANN_KNN_TOKEN"] = token
            self.headers["Authorization"] = f"Bearer {token}"
        line = [sys.executable, "-m", "ann_knn", "serve", path, "--port", "0", *options]
        self.process = subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True)
        self.port = int(re.search(r"127.0.0.1:(\d+)", self.process.stderr.readline())[1])

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def call(self, route, body=None, **headers):
        """Return the status and the answer."""
        content = json.dumps(body) if isinstance(body, dict) else body
        headers = self.headers | {name.replace("_", "-"): value for name, value in headers.items()}
        connection = self.connect()
        connection.request("GET" if body is None else "POST", route, content, headers)
        response = connection.getresponse()
        answer = response.status, json.loads(response.read())
        connection.close()
        return answer

    def stop(self):
        """Return all that it logged."""
        self.process.terminate()
        return self.process.communicate(timeout=30)[1]


@pytest.fixture(scope="module")
def start():
    servers = []

    def start_one(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start_one
    for server in servers:
        server.process.kill()
        with server.process:  # waits, and closes the pipe
            pass
