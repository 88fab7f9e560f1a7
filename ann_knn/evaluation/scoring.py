"""Measuring an index on test rows, against exact search."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from ann_knn.calibration.auto import is_worth_tuning
from ann_knn.calibration.bounds import confidence_interval, recalls
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data import duplicates
from ann_knn.evaluation import baselines
from ann_knn.evaluation.answers import TrueLabels, TrueTargets
from ann_knn.evaluation.report import Report, Result
from ann_knn.kinds.params import EXACT
from ann_knn.search.request import SearchRequest
from ann_knn.storage import codecs, info, manifest
from ann_knn.support import progress, validation
from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Array
from ann_knn.voting.vote import Vote

PATIENCE = 0.05  # seconds of timing for one figure
PILOT_QUERIES, SMALLEST_BATCH = 100, 500
BATCH_RUNS, SINGLE_RUNS = 15, 25
NO_VOTES: Array = np.empty(0, int)


def median_seconds(job: Callable[[int], object], most_runs: int, patience: float) -> float:
    """Time a job, which gets the number of its run. No run starts after `patience` seconds."""
    times: list[float] = []
    with progress.watched_by(None):  # drawing would be timed too
        while len(times) < most_runs and sum(times) < patience:
            start = perf_counter()
            job(len(times))
            times.append(perf_counter() - start)
    return median(times)


class TestSet:
    """Test rows, and what exact search makes of them. Without a vote it measures searches."""

    __test__ = False  # pytest would otherwise collect it

    def __init__(self, exact: Snapshot, X_test: Any, y_test: Any, depth: int = 1) -> None:
        self._engine = engine = QueryEngine(exact)
        self.vectors = exact.vectors.full("be compared with exact search")
        self.vote = exact.vote
        self._weighted = self.vote or exact.source.regression
        self.k = validation.neighbor_count((self._weighted or exact.config).k, len(engine))
        self._all_rows = self.X = self.vectors.checked(X_test, "The test data")
        self._all_queries = self.queries = self.vectors.prepare_queries(self.X)
        self.labels = TrueLabels(engine, y_test, len(self.X)) if self.vote else None
        self.targets = TrueTargets(engine, y_test, len(self.X)) if exact.source.regression else None
        if self.labels and len(self.labels.rows) < len(self.X):
            self.X, self.queries = self.X[self.labels.rows], self.queries[self.labels.rows]
        among = engine.weighted if self._weighted else engine.searcher.live
        request = SearchRequest(self.queries, max(self.k, depth), EXACT, among)
        self._shuffles_ties = self.vote.shuffles_ties if self.vote else bool(self.targets)
        self.truth = engine.searcher.search(request._replace(shuffles_ties=self._shuffles_ties))
        self._tally: Any = self.vote and self.tally(self.vote)

    def tally(self, vote: Vote) -> Any:
        """Count a vote among the true neighbours."""
        assert self.labels is not None
        return self.labels.tally(vote, self.truth, self.queries)

    def baselines(self, training: Callable[[Array], Any], X_test: Any) -> dict[str, float]:
        """Score simpler models. `training` gives some rows, as cells under a learned metric."""
        snapshot = self._engine.snapshot
        table, tested = snapshot.source.table, self._all_rows
        if table is not None:
            tested = baselines.one_hot(table, table.cells_of(X_test))
        rows, regression = snapshot.columns.weighted_rows(), snapshot.source.regression
        classes = len(snapshot.columns.require_labels().classes) if self.labels else 1
        features = self.vectors.values_a_row if is_sparse(tested) else tested.shape[1]
        rows = rows[baselines.training_sample(len(rows), features, classes, snapshot.config.seed)]
        X = training(rows) if table is None else baselines.one_hot(table, training(rows))
        if self.labels:
            codes = snapshot.columns.require_labels().codes[rows]
            tested = tested[self.labels.rows]
            return baselines.accuracies(X, codes, tested, self.labels.codes)
        if self.targets and regression:
            targets = snapshot.columns.targets(regression.columns, rows)
            return baselines.errors(X, targets, tested, self.targets.values)
        return {}

    def outline(self, goal: dict[str, float], repeats: int) -> Report:
        """Return a report that describes these rows, with no results yet."""
        is_copy, _ = duplicates.find_in(self.queries, self.vectors.data)
        snapshot = self._engine.snapshot
        weights = self._weighted.weights if self._weighted else None
        columns = snapshot.source.table.describe() if snapshot.source.table else None
        report = Report(
            metric=snapshot.metric,
            k=self.k,
            weights="function" if callable(weights) else weights,
            standardize=self.vectors.scaler is not None,
            train_rows=len(self._engine),
            test_rows=len(self.X),
            repeats=repeats,
            goal=goal,
            copies=int(np.count_nonzero(is_copy)),
            columns=columns,
            left_out=columns["left_out"] if columns else [],
            is_small=not is_worth_tuning(len(self._engine), self.vectors.dimensions),
        )
        has_both = is_copy.any() and not is_copy.all()
        if self.targets:
            if has_both:
                errors = (self.targets.predicted(self.truth) - self.targets.values)[~is_copy]
                report = replace(report, rmse_without_copies=float(np.sqrt((errors**2).mean())))
            return replace(report, quality=self.targets.quality(self.truth))
        if self.labels is None:
            return report
        tally = self._tally
        if has_both:
            is_right = tally.winners() == self.labels.codes
            report = replace(report, accuracy_without_copies=float(is_right[~is_copy].mean()))
        quality = self.labels.quality(tally, self.truth, self._all_queries)
        return replace(report, confidence=self.labels.confidence(tally), quality=quality)

    def measure(self, snapshot: Snapshot, target: dict[str, float], build_seconds: float) -> Result:
        """Score and time one index of the same rows."""
        engine, kind = QueryEngine(snapshot), snapshot.segments.kind
        params = snapshot.plan.thorough if self.vote else snapshot.params(self.k)
        settings = info.settings(kind, params)
        is_exact = snapshot.plan.is_exact if self.vote else params is EXACT
        if self.vote and (first_pass := snapshot.plan.first_pass):
            settings.pop("exact", None)  # at most the second pass is
            settings["first_pass"] = codecs.encode_params(first_pass.params)
            settings["margin"] = first_pass.margin

        truth = found = self.truth.first(self.k)
        winners = exact_winners = self._tally.winners() if self.labels else NO_VOTES
        if not is_exact:
            winners, rows = self._answers(engine)
            found = self.vectors.rerank(self.queries, rows, self.k)
        recall = recalls(truth.distances, found.distances)
        rate, latency = self._speed(engine)
        scores: dict[str, Any] = self.targets.scores(found) if self.targets else {}
        if self.labels:
            scores = self.labels.scores(winners, exact_winners, is_exact)
        return Result(
            kind=kind.name,
            target=target,
            settings=settings,
            recall=float(recall.mean()),
            recall_interval=[1.0, 1.0] if is_exact else confidence_interval(recall),
            queries_per_second=rate,
            latency_ms=latency,
            build_seconds=build_seconds,
            bytes=manifest.size(snapshot),
            fell_back=is_exact and kind.approximates,
            **scores,
        )

    def _answers(self, engine: QueryEngine) -> tuple[Array, Array]:
        """The winners, if there is a vote, and the rows that were found."""
        if not self.vote:
            among = engine.weighted if self.targets else engine.searcher.live
            return NO_VOTES, engine.search(
                self.queries, self.k, among, False, self._shuffles_ties
            ).rows
        ballots = list(engine.voter.ballots(self.queries))
        winners = np.concatenate([tally.winners() for tally, _ in ballots])
        return winners, np.vstack([found.rows for _, found in ballots])

    def _speed(self, engine: QueryEngine) -> tuple[float, float]:
        """Queries a second in a batch, and milliseconds for one alone."""

        def answer(rows: Array) -> object:
            queries = engine.snapshot.vectors.prepare_queries(rows)
            if self.vote:
                return [tally.winners() for tally, _ in engine.voter.ballots(queries)]
            return engine.search(queries, self.k, engine.searcher.live)

        X = self.X
        answer(X[:1])  # some kinds finish their work on first use
        pilot = X[:PILOT_QUERIES]
        seconds_a_query = median_seconds(lambda _: answer(pilot), 1, PATIENCE) / len(pilot)
        batch = X[: max(SMALLEST_BATCH, int(PATIENCE / seconds_a_query))]
        rate = len(batch) / median_seconds(lambda _: answer(batch), BATCH_RUNS, PATIENCE)
        latency = median_seconds(lambda run: answer(X[[run % len(X)]]), SINGLE_RUNS, PATIENCE / 3)
        return rate, 1000 * latency
