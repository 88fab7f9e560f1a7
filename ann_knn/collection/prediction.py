"""Labels and targets for queries, with the evidence for them."""

from collections.abc import Sequence

import numpy as np

from ann_knn.collection.build import with_vote
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.request import choose_vote
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import VoteOptions
from ann_knn.data.labels import Labels
from ann_knn.data.neighbors import Neighbors
from ann_knn.errors import InputError
from ann_knn.results import Hits, Predictions
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array
from ann_knn.voting.model_selection import ModelSelector
from ann_knn.voting.vote import Vote


def predict(
    engine: QueryEngine,
    queries: Array,
    where: object,
    abstain: float | None,
    probabilities: bool,
    explain: bool,
) -> Predictions:
    """Classify prepared queries. `Index.predict` describes the options."""
    voter = engine.voter_among(where)
    threshold = None if abstain is None else engine.novelty_threshold(abstain)
    winners, confidences, shares, neighbors = [], [], [], []
    for tally, found in voter.ballots(queries, ranked=explain):
        winners.append(tally.winners())
        confidences.append(tally.shares.max(axis=1))
        if probabilities or explain:
            shares.append(tally.dense(len(voter.classes)))
        if explain:
            neighbors.append(found)

    labels = voter.classes[np.concatenate(winners)]
    confidence = np.concatenate(confidences)
    novelty = None
    if threshold is not None:
        novelty = engine.novelty(queries)
        labels = np.ma.array(labels, mask=novelty > threshold)
        confidence = np.ma.array(confidence, mask=novelty > threshold)
    return Predictions(
        labels,
        confidence,
        voter.classes,
        probabilities=np.vstack(shares) if shares else None,
        neighbors=Hits(Neighbors.concatenate(neighbors), engine.snapshot.columns)
        if explain
        else None,
        novelty=novelty,
    )


def with_vote_options(engine: QueryEngine, k: object, options: VoteOptions | None) -> Snapshot:
    """Return the snapshot with another vote. What is None stays as it is."""
    if k is None and options is None:
        return engine.voting_snapshot
    snapshot = engine.snapshot
    k = engine.voter.vote.k if k is None else k
    options = engine.voter.vote.to_options() if options is None else options
    vectors, labels = snapshot.vectors, snapshot.columns.require_labels()
    rows = snapshot.columns.weighted_rows()

    def originals(some: slice) -> Array:
        return vectors.dense("choose k").originals(rows[some])

    X = Stream.of((len(rows), vectors.dimensions), np.float64, originals)  # read only for "auto"
    training = ModelSelector(X, Labels(labels.classes, labels.codes[rows]), snapshot.config.seed)
    standardize = vectors.scaler is not None
    return with_vote(snapshot, choose_vote(options, k, vectors.metric, standardize, training))


def average(engine: QueryEngine, found: Neighbors, vote: Vote, names: Sequence[str]) -> Array:
    """Return the weighted mean of some metadata columns over each query's neighbours."""
    columns = engine.snapshot.columns
    weights = vote.neighbor_weights(found, columns.weights)
    means = np.empty((len(found.rows), len(names)))
    for place, name in enumerate(names):
        try:
            targets = columns.metadata[name].values_at(found.rows).astype(np.float64)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"There is no column of numbers named {name!r}. Name one.") from None
        means[:, place] = np.average(targets, axis=1, weights=weights)
        if np.isnan(means[:, place]).any():
            raise InputError(
                f"A neighbour has no target in column {name!r}. Remove it, or add it with one."
            )
    return means
