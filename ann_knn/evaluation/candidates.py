"""Every kind on one set of training rows, at several levels of effort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import perf_counter

from ann_knn.calibration import auto
from ann_knn.calibration.tuner import calibrate
from ann_knn.collection.build import fitted, with_plan
from ann_knn.collection.snapshot import Snapshot, Source
from ann_knn.config import IndexConfig
from ann_knn.data.columns import Columns
from ann_knn.data.vectors import FullVectors
from ann_knn.evaluation.report import Result
from ann_knn.evaluation.scoring import TestSet
from ann_knn.kinds.registry import KINDS, RULES, check_kind
from ann_knn.search.searcher import Searcher
from ann_knn.support import validation
from ann_knn.support.sparse import is_sparse
from ann_knn.support.streams import Rows
from ann_knn.voting.two_pass import TwoPassPlan
from ann_knn.voting.vote import Vote

LOWER_RECALLS = (0.8, 0.95)  # tried too, if everything is asked for
RARELY_BEST = ("hnsw", "lsh")  # likewise
TREE_DIMENSIONS = 20  # above this a k-d tree is slow enough to hold up the whole evaluation
MAX_CELLS = 200_000_000  # above this, building every kind would take hours


class Comparison:
    """Builds kinds on the same rows, which share the ground truth that calibration needs."""

    def __init__(
        self,
        vectors: FullVectors,
        columns: Columns,
        config: IndexConfig,
        vote: Vote | None,
        source: Source,
    ) -> None:
        if columns.labels is not None:
            columns.labels.check_are_classes()
        self._vectors = vectors
        exact = replace(config, kind="exact", compact=False)
        segments, calibration, self._truth = auto.train(vectors, exact)
        self.exact = Snapshot(segments, columns, exact, calibration, source=source)
        if vote:
            self.exact = replace(self.exact, vote=fitted(self.exact, vote))
        self._config = replace(config, k=self.exact.vote.k) if self.exact.vote else config

    def results(self, kind: str, test: TestSet, all_levels: bool) -> Iterator[Result]:
        """Yield a kind's results: at each recall, then as `predict` runs it for the agreement."""
        config = replace(self._config, kind=kind, compact=self._config.compact and kind != "flat")
        start = perf_counter()
        segments, calibration, _ = auto.train(self._vectors, config, self._truth)
        # Some kinds finish their work on first use.
        Searcher(segments).search_all(test.queries[:1], 1, calibration.params)
        seconds = perf_counter() - start
        snapshot = replace(self.exact, segments=segments, config=config, calibration=calibration)
        if not segments.kind.approximates:
            yield test.measure(snapshot, {}, seconds)
            return

        lower = [low for low in LOWER_RECALLS if low < config.recall]
        lower = lower if all_levels and not config.compact else []
        levels = {recall: calibrate(segments, self._truth, config.k, recall) for recall in lower}
        for recall, level in (levels | {config.recall: calibration}).items():
            plain_vote = replace(snapshot, calibration=level, plan=TwoPassPlan(level.params))
            yield test.measure(plain_vote, {"recall": recall}, seconds)

        vote = snapshot.vote
        if vote and vote.agreement and not config.compact:
            start = perf_counter()
            snapshot = with_plan(snapshot, vote, self._truth)
            seconds += perf_counter() - start
            yield test.measure(snapshot, {"agreement": vote.agreement}, seconds)


def named_kinds(wanted: str | Sequence[str] | None) -> list[str]:
    """Return the kinds that the user named, in a list or with commas between them."""
    names = wanted.split(",") if isinstance(wanted, str) else wanted or []
    return [validation.choice(name.strip(), "kind", [*RULES, *KINDS]) for name in names]


def other_metrics(kinds: list[str], compact: bool) -> list[str]:
    """Return the metrics that evaluation may choose beside the usual ones."""
    has_manhattan = all(name in RULES or "manhattan" in KINDS[name].metrics for name in kinds)
    return ["manhattan"] if has_manhattan and not compact else []


def candidate_kinds(
    named: list[str], metric: str, rows: Rows, compact: bool, everything: bool
) -> list[str]:
    """Return `flat`, and then the kinds that were named or else all that suit."""
    suitable = [] if is_sparse(rows) else _suitable_kinds(metric, rows.shape, compact)
    wanted = named or [name for name in suitable if everything or name not in RARELY_BEST]
    names = list(dict.fromkeys(["flat", *wanted]))
    for name in names[1:]:
        check_kind(name, metric, compact)
    return names


def _suitable_kinds(metric: str, shape: tuple[int, ...], compact: bool) -> list[str]:
    rows, dimensions = shape
    if rows * dimensions > MAX_CELLS:
        return ["auto"]
    return [
        name
        for name, kind in KINDS.items()
        if metric in kind.metrics and not kind.why_unavailable
        if kind.can_be_compact or not compact
        if name != "tree" or dimensions <= TREE_DIMENSIONS
    ]
