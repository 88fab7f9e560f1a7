"""The cheapest effort that keeps a promised recall, and the kind that `auto` and `exact` mean."""

from dataclasses import dataclass
from itertools import count
from math import log

from ann_knn import indexes
from ann_knn.indexes import KINDS
from ann_knn.indexes.base import Effort, Training
from ann_knn.indexes.pruned import Pruned
from ann_knn.measuring import Trial, held_out
from ann_knn.progress import steps
from ann_knn.searcher import Searcher
from ann_knn.vectors import Vectors

FEW_DIMENSIONS = 4  # up to here a k-d tree beats a scan
SOME_ROWS = 2_000  # under this, nothing gains enough on `flat` to be worth training
MANY_ROWS = 10_000  # under this, exact search is fast enough


@dataclass(frozen=True)
class Tuned:
    """An effort, and the recall that it showed on held-out rows."""

    effort: Effort | None = None
    measured: float | None = 1.0


def train(vectors: Vectors, kind: str, seed: int, compact: bool = False) -> Searcher:
    training = Training(vectors, held_out(len(vectors), seed)[1], seed % 2**31, compact)
    for _ in steps([kind], f"Training {kind}"):
        trained = KINDS[kind].train(training)
    return Searcher(trained, compact)


def build(
    vectors: Vectors, kind: str, k: int, recall: float, seed: int, compact: bool = False
) -> tuple[Searcher, Tuned]:
    """Train and calibrate a kind, which may be named by a rule."""
    indexes.check(kind, vectors.space.metric, compact)
    if kind == "auto":
        return _auto(vectors, k, recall, seed, compact)
    searcher = _exact(vectors, k, seed) if kind == "exact" else train(vectors, kind, seed, compact)
    if searcher.kind.exact:
        return searcher, Tuned()
    return searcher, calibrate(searcher, Trial.of(searcher, k, recall, seed), recall)


def _serves(kind: str, vectors: Vectors) -> bool:
    return vectors.space.metric in KINDS[kind].metrics and not KINDS[kind].unavailable


def _suits_tree(vectors: Vectors) -> bool:
    return vectors.dimensions <= FEW_DIMENSIONS and _serves("tree", vectors)


def _exact(vectors: Vectors, k: int, seed: int) -> Searcher:
    if _suits_tree(vectors):
        return train(vectors, "tree", seed)
    if len(vectors) >= SOME_ROWS and _serves("pruned", vectors):
        searcher = train(vectors, "pruned", seed)
        assert isinstance(searcher.kind, Pruned)
        queries = vectors.data[held_out(len(vectors), seed)[0][:64]]
        if searcher.kind.prove(queries, min(k + 1, len(vectors)))[1] < 0.8:
            return searcher
    return train(vectors, "flat", seed)


def _auto(
    vectors: Vectors, k: int, recall: float, seed: int, compact: bool
) -> tuple[Searcher, Tuned]:
    if compact:
        return build(vectors, "ivfpq", k, recall, seed, compact)
    kind = "int8" if _serves("int8", vectors) else "ivfpq"
    worthwhile = len(vectors) >= MANY_ROWS and recall < 1 and not _suits_tree(vectors)
    if worthwhile and _serves(kind, vectors):
        searcher, tuned = build(vectors, kind, k, recall, seed)
        if searcher.cost(tuned.effort) < searcher.cost(None):
            return searcher, tuned
    return _exact(vectors, k, seed), Tuned()


def calibrate(searcher: Searcher, trial: Trial | None, recall: float) -> Tuned:
    """Climb from the least effort, turning whichever knob buys the most recall for its cost.

    Every step is measured, as more effort need not help. Where no effort keeps the promise the
    search is exact; a compact index cannot be, and settles for what it can reach.
    """
    knobs = searcher.kind.knobs(trial.k if trial else len(searcher.vectors))
    utmost = {knob: most for knob, (_, most) in knobs.items()}
    if trial is None or trial.twinned.all():
        return Tuned(utmost, None) if searcher.compact else Tuned()
    if searcher.compact:
        recall = min(recall, trial.assured(trial.recalls(searcher, utmost)) - 0.002)
    elif not trial.can_show(recall):
        return Tuned()

    effort = {knob: least for knob, (least, _) in knobs.items()}
    scores = trial.recalls(searcher, effort)
    for _ in steps(count(), "Calibrating"):
        if (shown := trial.assured(scores)) >= recall:
            break
        stride = (
            2 if 1 - shown > 4 * (1 - recall) else 1.4 if 1 - shown > 1.5 * (1 - recall) else 1.15
        )
        raised = {
            knob: min(max(value + 1, round(value * stride)), utmost[knob])
            for knob, value in effort.items()
            if value < utmost[knob]
        }
        hopeless = searcher.cost(effort) > 1e5 + 4 * searcher.flat.cost(None)
        if not searcher.compact and (hopeless or not raised):
            return Tuned()
        options = [effort | {knob: value} for knob, value in raised.items()]
        results = [trial.recalls(searcher, option) for option in options]
        gains = [log((1 - shown) / (1 - trial.assured(result))) for result in results]
        if len(options) > 1 and max(gains) < 0.02:  # a plateau that no knob leaves alone
            effort = effort | raised
            scores = trial.recalls(searcher, effort)
            continue
        prices = [searcher.cost(option) - searcher.cost(effort) for option in options]
        best = max(range(len(options)), key=lambda i: gains[i] / prices[i])
        effort, scores = options[best], results[best]

    # A long stride may have overshot. Stepping back is a second choice made on the same rows,
    # so it must pass a stricter test.
    for knob, (least, _) in knobs.items():
        while (value := int(effort[knob] / 1.15)) >= least:
            result = trial.recalls(searcher, effort | {knob: value})
            if trial.assured(result, 0.99) < recall:
                break
            effort, scores = effort | {knob: value}, result
    return Tuned(effort, float(scores.mean()))
