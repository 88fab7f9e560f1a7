"""Other options that the training rows show to be clearly more accurate."""

from ann_knn.checks import Array
from ann_knn.evaluation.report import Advice
from ann_knn.selection import Poll, Survey, best_vote, clearly_better, weightings
from ann_knn.votes import Vote

ERRORS = 2.5  # more than the usual two, as several options get a try
WORTH_SAYING = 0.005
MANHATTAN_DIMENSIONS = 64  # it has no fast kind, so on long rows it is no use


def advise(survey: Survey, poll: Poll, metric: str, standardize: bool, vote: Vote) -> list[Advice]:
    """The best other vote, and the best other geometry."""
    advice = []
    other = best_vote(poll, vote, weightings(metric))
    options = f"-k {other.k}" + f" --weights {other.weights}" * (other.weights != vote.weights)
    advice += _if_better({options: poll.correct(other)}, poll.correct(vote))

    metrics = ["euclidean", "cosine", *["manhattan"] * (survey.X.shape[1] <= MANHATTAN_DIMENSIONS)]
    geometries = {
        f"--metric {name}" + " --standardize" * scaled: survey.correct(name, scaled, vote)
        for scaled in (False, True)
        for name in metrics
        if (name, scaled) != (metric, standardize)
    }
    advice += _if_better(geometries, survey.correct(metric, standardize, vote))
    return sorted(advice, key=lambda item: item.against - item.accuracy)


def _if_better(options: dict[str, Array], present: Array) -> list[Advice]:
    """The first that is better than the present, and that no other clearly beats."""
    top = max(options.values(), key=lambda correct: correct.mean())
    for name, correct in options.items():
        gains = correct.mean() - present.mean() >= WORTH_SAYING
        if gains and clearly_better(correct, present, ERRORS) and not clearly_better(top, correct):
            return [Advice(name, float(correct.mean()), float(present.mean()))]
    return []
