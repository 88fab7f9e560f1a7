"""Training and calibrating a snapshot."""

from dataclasses import replace

import numpy as np

from ann_knn.calibration import auto
from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.calibration.tuner import calibrate
from ann_knn.collection.request import BuildRequest
from ann_knn.collection.snapshot import Snapshot, Source
from ann_knn.config import MODES, IndexConfig
from ann_knn.data.columns import Columns
from ann_knn.data.scanned import ScannedVectors, empty_store, store
from ann_knn.data.table.mapping import unseen_rows
from ann_knn.data.vectors import FullVectors
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError
from ann_knn.kinds.exact.flat import Flat
from ann_knn.kinds.registry import RULES, check_kind, may_scan
from ann_knn.search.scans import scan_of
from ann_knn.search.searcher import Searcher
from ann_knn.search.segments import Segments
from ann_knn.support import validation
from ann_knn.support.types import PathLike
from ann_knn.voting.agreement import calibrate_vote
from ann_knn.voting.leave_one_out import fit_probabilities
from ann_knn.voting.two_pass import TwoPassPlan
from ann_knn.voting.vote import Vote

MIN_ROWS_TO_DEFER = 20_000


def build(request: BuildRequest, defer: bool = False) -> Snapshot:
    """Return the first snapshot of an index. With `defer`, slow training is left to maintenance."""
    on_disk = request.config.memory is not None
    vectors = store(request.X, request.metric, request.scaler, on_disk, request.metric_params)
    if isinstance(vectors, ScannedVectors):  # a metric that does not suit the rows fails now
        scan_of(vectors, np.arange(1)).search(vectors.data[:1], 1)
        defer = False
    columns, config = request.columns, request.config_for(vectors)
    may_wait = config.kind in RULES and not (request.vote or config.compact or config.memory)
    if defer and may_wait and len(vectors) >= MIN_ROWS_TO_DEFER:
        segments = Segments(Flat(vectors, {}), vectors, trained_rows=0)
        snapshot = Snapshot(segments, columns, config, unchecked=len(vectors))
    else:
        snapshot = train(vectors, columns, config, request.vote)
    return replace(snapshot, source=request.source)


def empty(vectors: FullVectors, columns: Columns, config: IndexConfig) -> Snapshot:
    """Return a snapshot of no rows. The kind that `config` names is trained once there are some."""
    return Snapshot(Segments.of(Flat(vectors, {})), columns, config)


def start_empty(
    dimensions: int | None,
    metric: str | None,
    config: IndexConfig,
    embed: PathLike | None,
    mode: str,
) -> Snapshot:
    """Check the arguments of `Index.empty`, and return its snapshot."""
    embedder = None if embed is None else Embedder.load(embed)
    metric = metric or (embedder.metric if embedder else "cosine")
    check_kind(config.kind, metric)
    own = embedder.embed("dimensions").shape[1] if embedder else dimensions
    if own is None or dimensions not in (None, own):
        raise InputError("Give the dimensions of the vectors, or else a model as embed.")
    is_limited = config.memory is not None
    vectors = empty_store(own, metric, is_limited, may_scan(config.kind) and not is_limited)
    source = Source(embedder=embedder, mode=validation.choice(mode, "mode", MODES))
    columns = Columns(0) if mode == "vector" else Columns(0).with_keywords()
    return replace(empty(vectors, columns, config), source=source)


def train(
    vectors: FullVectors, columns: Columns, config: IndexConfig, vote: Vote | None = None
) -> Snapshot:
    """Train a kind on all these rows, and calibrate its search and the vote."""
    must_be_exact = vote is not None and vote.agreement == 1 and not config.compact
    choice = replace(config, kind="exact") if must_be_exact and config.kind in RULES else config
    segments, calibration, truth = auto.train(vectors, choice)
    cost = segments.cost(calibration.params) * segments.kind.list_imbalance()
    snapshot = Snapshot(segments, columns, config, calibration, trained_cost=cost)
    return with_vote(snapshot, vote, truth) if vote else snapshot


def recalibrate(snapshot: Snapshot) -> Snapshot:
    """Measure the recall and the agreement anew, on the rows that are in the kind."""
    config, vote = snapshot.config, snapshot.vote
    truth = GroundTruth(snapshot.segments, config)
    calibration = calibrate(snapshot.segments, truth, config.k, config.recall)
    snapshot = replace(snapshot, calibration=calibration, unchecked=0)
    return with_vote(snapshot, vote, truth) if vote else snapshot


def with_vote(snapshot: Snapshot, vote: Vote, truth: GroundTruth | None = None) -> Snapshot:
    """Return the snapshot with a vote that is fitted to its rows, and keeps its agreement."""
    return with_plan(snapshot, fitted(snapshot, vote), truth)


def fitted(snapshot: Snapshot, vote: Vote) -> Vote:
    """Return the vote, with probabilities that are fitted to these rows if it is calibrated."""
    if not vote.is_calibrated:
        return vote
    snapshot.vectors.full("fit probabilities")
    voters = vote.weighted_labels(snapshot.columns)
    voters.labels.single("A calibrated vote").check_are_classes()
    among = replace(snapshot, vote=vote).select_weighted()
    vote = vote.sized_for(len(among))
    if not len(among):
        return vote
    searcher, seed = Searcher(snapshot.segments), snapshot.config.seed
    voters = replace(voters, among=among.mask).within(snapshot.segments)
    unseen = unseen_rows(snapshot.columns)
    model = fit_probabilities(searcher, among, voters, vote.k, snapshot.params, seed, unseen)
    return replace(vote, model=model, shuffles_ties=True)


def with_plan(snapshot: Snapshot, vote: Vote, truth: GroundTruth | None = None) -> Snapshot:
    """Return the snapshot with a fitted vote, and the search that keeps its agreement."""
    segments = snapshot.segments
    params = segments.params_for(min(vote.k, segments.indexed_rows), snapshot.calibration.params)
    voters = vote.weighted_labels(snapshot.columns).within(segments)
    voters.labels.check_are_classes()
    snapshot = replace(snapshot, vote=vote)
    if isinstance(snapshot.vectors, FullVectors):
        if snapshot.select_weighted().is_filter:
            return replace(snapshot, plan=TwoPassPlan())
        truth = truth or GroundTruth(snapshot.segments, snapshot.config)
    elif truth is None:  # the rows were dropped after the build
        return replace(snapshot, plan=TwoPassPlan(params, measured=None))
    return replace(snapshot, plan=calibrate_vote(snapshot.segments, truth, vote, voters, params))
