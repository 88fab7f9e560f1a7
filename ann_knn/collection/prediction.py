"""Labels and targets for queries, with the evidence for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ann_knn.calibration import all_rows
from ann_knn.collection.build import with_vote
from ann_knn.collection.choices import choose_vote
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import VoteOptions
from ann_knn.data.labels import Labels
from ann_knn.data.neighbors import Neighbors
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.table.mapping import unseen_rows
from ann_knn.errors import InputError, Option
from ann_knn.results import Hits, Predictions
from ann_knn.search.segments import Selection
from ann_knn.support import validation
from ann_knn.support.batching import LARGE_CELLS, chunks
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array
from ann_knn.voting.model_selection import ModelSelector
from ann_knn.voting.terms import Queries
from ann_knn.voting.two_pass import Ballots, Voter
from ann_knn.voting.vote import Vote
from ann_knn.voting.voters import NO_VOTERS


def predict(
    engine: QueryEngine,
    values: Any,
    where: object,
    *,
    abstain: float | None,
    min_confidence: float | None,
    coverage: float | None,
    probabilities: bool,
    explain: bool,
) -> Predictions:
    """Classify a user's queries, or else every stored row. `Index.predict` has the options."""
    if engine.snapshot.source.regression:
        raise InputError("This index has a target, and no labels. Call estimate instead.")
    engine.snapshot.columns.require_labels()
    is_plain = abstain is None and min_confidence is None and coverage is None and not explain
    if is_plain and (found := _directly(engine, values, where, probabilities)):
        return found
    own_rows = None
    if values is not None:
        queries = engine.prepare_queries(values, as_rows=True)
    elif abstain is None:
        own_rows = engine.snapshot.columns.live_rows()
        queries = engine.snapshot.vectors.full("query with its own rows").data[own_rows]
    else:
        raise InputError("A stored row is no outlier. Give queries, or leave out abstain.")
    if min_confidence is not None:
        validation.share(min_confidence, "The least confidence", example=0.8)
    sets = None if coverage is None else _label_sets(engine, queries, own_rows, where, coverage)
    among = engine.voting_rows(where)
    threshold = None if abstain is None else engine.novelty_threshold(abstain, among)

    predictions = _voted(engine, queries, own_rows, among, probabilities or explain, explain)
    labels, confidence, novelty = predictions.labels, predictions.confidence, None
    if min_confidence is not None:
        labels = _masked(labels, confidence < min_confidence)
    if threshold is not None:
        novelty = engine.novelty(queries, among)
        labels = _masked(labels, novelty > threshold)
        confidence = _masked(confidence, novelty > threshold)
    if labels is predictions.labels and sets is None:
        return predictions
    return replace(predictions, labels=labels, confidence=confidence, novelty=novelty, sets=sets)


def _directly(
    engine: QueryEngine, query: Any, where: object, with_shares: bool
) -> Predictions | None:
    """One row, by the shorter way."""
    if type(query) is not np.ndarray or (query.ndim > 1 and len(query) != 1):
        return None
    if engine.snapshot.source.table is not None:
        return None
    voter = engine.voter_among(engine.voting_rows(where))
    classes = voter.classes
    if classes.ndim > 1 or (tally := voter.vote_directly(query)) is None:
        return None
    shares = tally.dense(len(classes)) if with_shares else None
    return Predictions(classes[tally.winners()], tally.confidence(), classes, shares)


def _voted(
    engine: QueryEngine,
    queries: Array,
    own_rows: Array | None,
    among: Selection,
    with_shares: bool,
    with_neighbors: bool,
) -> Predictions:
    voter = engine.voter_among(among)
    if own_rows is not None and among is not engine.weighted and voter.vote.k >= len(among) > 1:
        voter = replace(voter, vote=replace(voter.vote, k=len(among) - 1))
    voters, has_outputs = voter.voters, voter.voters.labels.has_outputs
    classes = [output.classes for output in voters.outputs] if has_outputs else [voter.classes]
    winners, confidences, shares, neighbors = [], [], [], []
    joined = None if own_rows is None else _joined_ballots(engine, voter)
    for tally, found in joined or voter.ballots(queries, with_neighbors, own_rows):
        winners.append(tally.winners())
        confidences.append(tally.confidence())
        if with_shares:
            pairs = zip(tally.outputs if has_outputs else [tally], classes, strict=True)
            shares.append([each.dense(len(names)) for each, names in pairs])
        if with_neighbors:
            neighbors.append(found.nearest(voter.vote.k))
    probabilities = [np.vstack(parts) for parts in zip(*shares, strict=True)]
    return Predictions(
        voters.decode(np.concatenate(winners)),
        np.concatenate(confidences),
        classes if has_outputs else classes[0],
        (probabilities if has_outputs else probabilities[0]) if with_shares else None,
        Hits(Neighbors.concatenate(neighbors), engine.snapshot.columns) if neighbors else None,
    )


def _joined_ballots(engine: QueryEngine, voter: Voter) -> Iterator[Ballots] | None:
    """The votes of all the stored rows, if a join keeps the agreement in less time."""
    vote, config = voter.vote, engine.snapshot.config
    if vote.agreement is None or voter.voters.labels.has_outputs:
        return None

    def tally(rows: Array, found: Neighbors) -> Any:
        return vote.tally(found, voter.voters, Queries.stored(engine.snapshot.vectors, rows))

    def agrees(rows: Array, truth: Neighbors, found: Neighbors) -> Array:
        is_whole = found.rows[:, -1] >= 0
        found = Neighbors(found.rows.clip(0), np.where(is_whole[:, None], found.distances, 0))
        return np.asarray(is_whole & (tally(rows, truth).winners() == tally(rows, found).winners()))

    found = all_rows.joined(
        engine.searcher, voter.among, config, vote.k, voter.plan.thorough, vote.agreement, agrees
    )
    if found is None:
        return None
    rows, cells = np.arange(len(found.rows)), vote.k + engine.snapshot.vectors.dimensions
    parts = chunks(len(rows), cells, cells=LARGE_CELLS)
    return (Ballots(tally(rows[p], found.of_queries(p)), found.of_queries(p)) for p in parts)


def _masked(values: Array, queries: Array) -> Array:
    masked = np.ma.array(values, copy=True)
    masked[queries] = np.ma.masked
    return masked


def _label_sets(
    engine: QueryEngine, queries: Array, own_rows: Array | None, where: object, coverage: object
) -> Array:
    """Conformal sets come from calibrated probabilities, whichever vote gives the labels."""
    coverage = validation.share(coverage, "The coverage", example=0.95)
    columns, among = engine.snapshot.columns, engine.whatever_class_weight
    if engine.select(where) is not engine.searcher.live:
        raise InputError("Coverage is measured among all the rows. Leave out the filter.")
    labels = columns.require_labels().single("A set of labels")
    if engine.snapshot.vectors.metric == "dot":
        raise InputError("Sets of labels need distances that are not negative. Use cosine.")
    vote, voters = engine.calibrated_vote, engine.equal_voters
    if vote.model is None or not len(among):
        raise InputError(NO_VOTERS)
    sets = []
    for part in chunks(len(queries), vote.k + len(labels.classes), cells=LARGE_CELLS):
        if own_rows is None:
            found = engine.search(queries[part], vote.k, among, shuffles_ties=vote.shuffles_ties)
        else:
            found = engine.search_stored(
                own_rows[part], vote.k, among, shuffles_ties=vote.shuffles_ties
            )
        sets.append(vote.model.sets(found, voters, Queries(queries, own_rows).of(part), coverage))
    return np.vstack(sets)


def with_vote_options(engine: QueryEngine, k: object, options: VoteOptions | None) -> Snapshot:
    """Return the snapshot with another vote. What is None stays as it is."""
    if k is None and options is None:
        return engine.voting_snapshot
    snapshot = engine.snapshot
    shuffles_ties = k is None and engine.voter.vote.shuffles_ties
    k = engine.voter.vote.k if k is None else k
    options = engine.voter.vote.to_options() if options is None else options
    vectors, labels = snapshot.vectors, snapshot.columns.require_labels()
    rows = snapshot.columns.weighted_rows()

    def originals(some: slice) -> Array:
        return vectors.full("choose k").originals(rows[some])

    X = Stream.of((len(rows), vectors.dimensions), np.float64, originals)  # read only for "auto"
    labels = Labels(labels.classes, labels.codes[rows])
    training = ModelSelector(X, labels, snapshot.config.seed, compact=snapshot.config.compact)
    if (unseen := unseen_rows(snapshot.columns)) is not None:
        training = replace(training, unseen=unseen[rows])
    if isinstance(vectors, ScannedVectors):
        stored = (vectors.data if vectors.given is None else vectors.given)[rows]
        training = replace(training, X=stored, metric_params=vectors.metric_params)
    standardize = vectors.scaler is not None
    vote = choose_vote(options, k, vectors.metric, standardize, training)
    return with_vote(snapshot, replace(vote, shuffles_ties=vote.shuffles_ties or shuffles_ties))


def average(engine: QueryEngine, found: Neighbors, vote: Vote, names: Sequence[str]) -> Array:
    """Return the weighted mean of some metadata columns over each query's neighbours."""
    columns = engine.snapshot.columns
    return vote.average(found, partial(columns.targets, names), columns.weights)


def estimate(engine: QueryEngine, values: Any, where: object, rows: Array | None = None) -> Array:
    """Predict the index's targets for a user's queries, or else for some stored rows or all."""
    regression = engine.snapshot.source.regression
    if regression is None:
        raise InputError(
            "This index has no target to estimate. Build it with ", Option("target"), "."
        )
    among = engine.voting_rows(where)
    k = min(regression.k, len(among) - 1 if values is None else len(among))
    if k < 1:
        raise InputError(NO_VOTERS)
    if values is None:
        rows = engine.snapshot.columns.live_rows() if rows is None else rows
        found = engine.search_stored(rows, k, among, shuffles_ties=True)
    else:
        queries = engine.prepare_queries(values, as_rows=True)
        found = engine.search(queries, k, among, shuffles_ties=True)
    means = average(engine, found, Vote.of_regression(regression), regression.columns)
    return means[:, 0] if len(regression.columns) == 1 else means
