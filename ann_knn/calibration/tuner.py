"""The cheapest search parameters that keep a promised recall."""

from dataclasses import dataclass, replace
from itertools import count
from math import log

from ann_knn.calibration.validation import GroundTruth, Score, ValidationSet
from ann_knn.data.vectors import DenseVectors
from ann_knn.kinds.params import EXACT, Params, SearchParams
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Segments
from ann_knn.support.progress import steps

# A parameter grows by a stride that follows how many times too many neighbours are missed.
STRIDES = ((4, 2.0), (1.5, 1.4))
SHORTEST_STRIDE = 1.15
PLATEAU = 0.02  # a step that cuts the misses by less has gained nothing
HOPELESS_SCANS, HOPELESS_NANOSECONDS = 4, 100_000  # past this cost, stop looking
STEP_BACK_CONFIDENCE = 0.99  # a second choice made on the same queries must pass a stricter test
COMPACT_SLACK = 0.002  # the last of the recall that a compact index can reach is not worth its cost
TINY = 1e-9


@dataclass(frozen=True)
class Calibration:
    """Search parameters, and the evidence for them."""

    params: Params = EXACT
    measured: float | None = 1.0  # the mean recall of the validation queries
    lower_bound: float | None = None
    queries: int = 0  # how many there were
    reached: float | None = None  # where approximating fell short, the most that it showed


def calibrate(segments: Segments, truth: GroundTruth, k: int, recall: float) -> Calibration:
    """Tune the search of the indexed rows. Where no parameters keep the promise, it is exact.

    A compact index cannot be exact, and settles for what it can reach.
    """
    if not segments.kind.approximates:
        return Calibration()
    searcher = Searcher(segments.indexed_only())
    can_be_exact = isinstance(segments.vectors, DenseVectors)
    ranges = segments.kind.param_ranges(min(k, segments.indexed_rows))
    utmost = SearchParams(**{name: most for name, (_, most) in ranges.items()})

    validation = truth.validation_set(k, recall) if truth.can_miss(k) else None
    if validation is None or validation.has_twin.all():
        return Calibration() if can_be_exact else Calibration(utmost, measured=None)
    if not can_be_exact:
        reachable = validation.shown_recall(validation.score(searcher, utmost))
        recall = min(recall, reachable - COMPACT_SLACK)
    elif not validation.can_show(recall):
        return Calibration(queries=len(validation))

    params, score = _climb(searcher, validation, recall, can_be_exact)
    if validation.shown_recall(score) < recall:
        return Calibration(queries=len(validation), reached=validation.shown_recall(score))
    params, score = _step_back(searcher, validation, recall, params, score)
    bound = validation.lower_bound(score.recalls)
    return Calibration(params, float(score.recalls.mean()), bound, len(validation))


def _climb(
    searcher: Searcher, validation: ValidationSet, recall: float, may_give_up: bool
) -> tuple[SearchParams, Score]:
    """From the least effort, raise whichever parameter buys the most recall for its cost.

    Every step is measured, as more effort need not help.
    """
    segments = searcher.segments
    ranges = segments.kind.param_ranges(validation.k)
    params = SearchParams(**{name: least for name, (least, _) in ranges.items()})
    score = validation.score(searcher, params)
    hopeless = HOPELESS_NANOSECONDS + HOPELESS_SCANS * segments.cost(EXACT)
    for _ in steps(count(), "Calibrating"):
        shown = validation.shown_recall(score)
        stride = _stride((1 - shown) / max(1 - recall, TINY))
        raised = {
            name: min(max(value + 1, round(value * stride)), ranges[name].most)
            for name, value in params.in_use().items()
            if value < ranges[name].most
        }
        if shown >= recall or not raised or (may_give_up and segments.cost(params) > hopeless):
            break
        options = [replace(params, **{name: value}) for name, value in raised.items()]
        scores = [validation.score(searcher, option) for option in options]
        gains = [log((1 - shown) / (1 - validation.shown_recall(each))) for each in scores]
        if len(options) > 1 and max(gains) < PLATEAU:  # no parameter helps by itself
            params = replace(params, **raised)
            score = validation.score(searcher, params)
            continue
        prices = [max(segments.cost(option) - segments.cost(params), TINY) for option in options]
        best = max(range(len(options)), key=lambda option: gains[option] / prices[option])
        params, score = options[best], scores[best]
    return params, score


def _stride(excess_misses: float) -> float:
    return next((stride for excess, stride in STRIDES if excess_misses > excess), SHORTEST_STRIDE)


def _step_back(
    searcher: Searcher, validation: ValidationSet, recall: float, params: SearchParams, score: Score
) -> tuple[SearchParams, Score]:
    """A long stride may have overshot."""
    for name, (least, _) in searcher.segments.kind.param_ranges(validation.k).items():
        while (value := int(getattr(params, name) / SHORTEST_STRIDE)) >= least:
            lower = replace(params, **{name: value})
            result = validation.score(searcher, lower)
            if validation.shown_recall(result, STEP_BACK_CONFIDENCE) < recall:
                break
            params, score = lower, result
    return params, score
