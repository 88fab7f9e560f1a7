import os
import subprocess
import sys

import pytest

from ann_knn import Index
from tests.reference import AVAILABLE, clustered

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")


def run(program, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    line = [sys.executable, "-c", program, *arguments]
    subprocess.run(line, check=True, env=environment | variables)


def test_small_searches_start_no_threads(tmp_path):
    X = clustered(2000, 32)[0]
    for kind in AVAILABLE:
        Index.build(X, kind=kind, recall=0.8).save(tmp_path / kind)
    program = """
import os, sys, ann_knn
indexes = [ann_knn.Index.load(path) for path in sys.argv[1:]]
import sklearn.neighbors
before = len(os.listdir("/proc/self/task"))
for index in indexes:
    for count in (1, 4):
        index.search(index.get(range(count)).vectors)
    assert len(os.listdir("/proc/self/task")) == before, index.kind
"""
    run(program, *tmp_path.iterdir(), OMP_NUM_THREADS="4")


def test_a_cpu_quota_limits_every_search_and_build():
    program = """
import os, faiss, joblib, numpy as np, ann_knn
from ann_knn.support import threads
import scipy.special
faiss.omp_set_num_threads(4)
joblib.cpu_count = lambda: 1  # as under a quota of one core
X = np.random.default_rng(0).normal(size=(3000, 64))
before = len(os.listdir("/proc/self/task"))
for kind in ("flat", "ivfpq", "hnsw"):
    index = ann_knn.Index.build(X, kind=kind, recall=0.5)
    index.add(X[:500] + 1)
    index.search(X)
assert (threads.count(), len(os.listdir("/proc/self/task"))) == (1, before)
"""
    run(program)
