"""Features together: one life of changes, on an index that is large enough to be maintained."""

import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from starlette.testclient import TestClient

from ann_knn import Index, VoteOptions
from ann_knn.server.app import Service, create_app
from tests.reference import all_distances, needs_kernel

ROWS, WIDTH, RECALL = 2600, 128, 0.8
CENTRES = np.random.default_rng(0).normal(size=(40, WIDTH))
UNITS = np.geomspace(1, 100, WIDTH)


class Direct:
    def __init__(self, life):
        self.life = life

    def add(self, vectors, ids, labels, metadata):
        self.life.index.add(vectors, ids, labels, metadata, replace=True)

    def update(self, ids, metadata):
        self.life.index.update(ids, metadata=metadata)

    def remove(self, where):
        self.life.index.remove(where=where)


class OverHttp(Direct):
    def post(self, route, **body):
        app = create_app(Service(self.life.index, True), None, True)
        with TestClient(app, base_url="http://localhost") as client:
            answer = client.post(route, json=body)
        assert answer.status_code == 200, answer.text

    def add(self, vectors, ids, labels, metadata):
        columns = {"ids": list(map(str, ids)), "labels": labels, "metadata": metadata}
        self.post("/add", vectors=vectors.tolist(), replace=True, **columns)

    def update(self, ids, metadata):
        self.post("/update", ids=ids, metadata=metadata)

    def remove(self, where):
        self.post("/remove", where=where)


class Life(RuleBasedStateMachine):
    """The index beside a dictionary from each id to its vector, label and tenant."""

    @initialize()
    def build(self):
        self.rng, self.rows, self.used = np.random.default_rng(1), {}, 0
        self.front = self.front_end(self)
        vectors, _, labels, metadata = self.made(range(ROWS))
        if not self.first.exists():
            Index.build(
                vectors,
                "euclidean",
                "int8",
                labels=labels,
                metadata=metadata,
                recall=RECALL,
                standardize=self.standardize,
                vote=VoteOptions("calibrated", agreement=0.9),
            ).save(self.first)
        self.index = Index.load(self.first)
        assert self.index.info()["settings"]["bits"] == 1
        self.index.save(self.path)
        self.index = Index.open(self.path)

    def teardown(self):
        if hasattr(self, "index"):
            self.index.close()

    def made(self, ids):
        groups = self.rng.integers(0, len(CENTRES), len(ids))
        vectors = CENTRES[groups] + self.rng.normal(size=(len(ids), WIDTH))
        vectors = (vectors * (UNITS if self.standardize else 1)).astype(np.float32)
        labels, tenants = (groups % 5).tolist(), self.rng.integers(0, 30, len(ids)).tolist()
        self.rows |= zip(ids, map(list, zip(vectors, labels, tenants, strict=True)), strict=True)
        self.used = max(self.used, max(ids) + 1)
        return vectors, list(ids), labels, [{"tenant": tenant} for tenant in tenants]

    def some(self, count):
        return self.rng.choice(list(self.rows), count, replace=False).tolist()

    @rule(count=st.sampled_from([1, 90, 140]), replaces=st.booleans())
    def add(self, count, replaces):
        ids = self.some(count // 2 + 1) if replaces else range(self.used, self.used + count)
        self.front.add(*self.made(ids))
        self.reached.add("maintenance" if self.index._state._maintainer else "change")
        self.check(self.index)

    @rule(tenant=st.integers(0, 29))
    def move_and_remove(self, tenant):
        self.front.update(ids := self.some(3), {"tenant": tenant})
        for id_ in ids:
            self.rows[id_][2] = tenant
        self.front.remove({"tenant": tenant})
        self.rows = {id_: row for id_, row in self.rows.items() if row[2] != tenant}
        self.check(self.index)

    @rule(how=st.sampled_from(["pickle", "reader", "reopen"]))
    def copy(self, how):
        self.index.wait_for_maintenance()
        queries = np.array([self.rows[id_][0] for id_ in self.some(20)]) * 1.1
        before = self.index.search(queries, exact=True), self.index.search(queries)
        if how == "reopen":
            self.index.close()
            self.index = other = Index.open(self.path)
        else:
            copy = how == "pickle"
            other = pickle.loads(pickle.dumps(self.index)) if copy else Index.load(self.path)
            assert (self.index.search(queries).ids == before[1].ids).all()
        after = other.search(queries, exact=True)
        assert (after.ids == before[0].ids).all()
        np.testing.assert_allclose(after.distances, before[0].distances)
        self.check(other)

    def check(self, index):
        ids = np.array(sorted(self.rows))
        vectors, labels, tenants = map(np.array, zip(*map(self.rows.get, ids), strict=True))
        stored = index.get(ids)
        assert len(index) == len(ids)
        np.testing.assert_array_equal(stored.vectors, vectors)
        np.testing.assert_array_equal(stored.labels, labels)
        np.testing.assert_array_equal(stored.metadata["tenant"], tenants)

        groups = self.rng.integers(0, len(CENTRES), 60)
        queries = CENTRES[groups] + self.rng.normal(size=(60, WIDTH))
        queries *= UNITS if self.standardize else 1
        scale = index.snapshot.vectors.scaler.deviation if self.standardize else 1
        truth = np.sort(all_distances(vectors / scale, queries / scale, "euclidean"))[:, :10]
        np.testing.assert_allclose(index.search(queries, exact=True).distances, truth, rtol=1e-5)
        assert (index.search(queries).distances <= truth[:, -1:] * 1.00001).mean() >= RECALL - 0.05

        tenant = int(tenants[0])
        found = index.predict(queries, {"tenant": tenant}, explain=True)
        assert (found.neighbors.metadata["tenant"] == tenant).all()
        assert found.confidence.mean() - (found.labels == groups % 5).mean() < 0.2


@needs_kernel
@pytest.mark.parametrize(("front_end", "standardize"), [(Direct, True), (OverHttp, False)])
def test_a_life_of_changes_keeps_every_feature_right(front_end, standardize, tmp_path):
    paths = {"first": tmp_path / "first.knn", "path": tmp_path / "open.knn"}
    options = {"front_end": front_end, "standardize": standardize, "reached": set()}
    life = type("Life", (Life,), paths | options)
    quick = settings(max_examples=4, stateful_step_count=9, suppress_health_check=HealthCheck)
    run_state_machine_as_test(life, settings=quick)
    assert "maintenance" in life.reached
