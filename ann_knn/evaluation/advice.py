"""The options that the training rows show to be clearly more accurate."""

from ann_knn.evaluation.report import Advice
from ann_knn.support.types import Array
from ann_knn.voting.distances import Distance, Distances, is_worth_changing
from ann_knn.voting.model_selection import LeaveOneOut, ModelSelector
from ann_knn.voting.vote import Vote


def advise_distance(distances: Distances, present: Distance) -> list[Advice]:
    """Return a better metric or scaling, if there is one."""
    better = distances.better(present, distances.candidates())
    if better is None:
        return []
    return [_advice(str(better), distances.scores(better), distances.scores(present))]


def advise_vote(selector: ModelSelector, neighbors: LeaveOneOut, vote: Vote) -> list[Advice]:
    """Return the best other vote, if it is clearly better."""
    other = neighbors.best_vote(vote, selector.weightings(neighbors.metric))
    options = f"-k {other.k}"
    if other.weights != vote.weights:
        options += f" --weights {other.weights}"
    scores, present = neighbors.scores(other), neighbors.scores(vote)
    return [_advice(options, scores, present)] if is_worth_changing(scores, present) else []


def _advice(options: str, scores: Array, present: Array) -> Advice:
    return Advice(options, float(scores.mean()), float(present.mean()))
