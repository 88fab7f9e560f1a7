"""Other options that the training rows show to be clearly more accurate."""

from ann_knn.evaluation.report import Advice
from ann_knn.support.types import Array
from ann_knn.voting.model_selection import (
    LeaveOneOutNeighbors,
    ModelSelector,
    is_clearly_better,
    weightings,
)
from ann_knn.voting.vote import Vote

STANDARD_ERRORS = 2.5  # more than the usual two, as several options get a try
WORTH_SAYING = 0.005
MANHATTAN_DIMENSIONS = 64  # it has no fast kind, so on longer rows it is no use


def advise(
    selector: ModelSelector,
    neighbors: LeaveOneOutNeighbors,
    metric: str,
    standardize: bool,
    vote: Vote,
) -> list[Advice]:
    """Return the best other vote and the best other geometry, the larger gain first."""
    other = neighbors.best_vote(vote, weightings(metric))
    options = f"-k {other.k}"
    if other.weights != vote.weights:
        options += f" --weights {other.weights}"
    advice = _if_better({options: neighbors.correct(other)}, neighbors.correct(vote))

    metrics = ["euclidean", "cosine"]
    if selector.X.shape[1] <= MANHATTAN_DIMENSIONS:
        metrics.append("manhattan")
    geometries = {
        f"--metric {name}{flag}": selector.correct(name, scaled, vote)
        for scaled, flag in ((False, ""), (True, " --standardize"))
        for name in metrics
        if (name, scaled) != (metric, standardize)
    }
    advice += _if_better(geometries, selector.correct(metric, standardize, vote))
    return sorted(advice, key=lambda item: item.against - item.accuracy)


def _if_better(options: dict[str, Array], present: Array) -> list[Advice]:
    """The first that is better than the present, and that no other clearly beats."""
    best = max(options.values(), key=lambda correct: correct.mean())
    for name, correct in options.items():
        is_better = correct.mean() - present.mean() >= WORTH_SAYING
        is_better = is_better and is_clearly_better(correct, present, STANDARD_ERRORS)
        if is_better and not is_clearly_better(best, than=correct):
            return [Advice(name, float(correct.mean()), float(present.mean()))]
    return []
