"""Training and calibrating a snapshot."""

from dataclasses import replace

from ann_knn.calibration import auto
from ann_knn.calibration.ground_truth import GroundTruth
from ann_knn.calibration.tuner import calibrate
from ann_knn.collection.request import BuildRequest
from ann_knn.collection.snapshot import Snapshot
from ann_knn.config import IndexConfig
from ann_knn.data.columns import Columns
from ann_knn.data.vectors import DenseVectors
from ann_knn.kinds.exact.flat import Flat
from ann_knn.kinds.params import EXACT
from ann_knn.search.segments import Segments
from ann_knn.voting.agreement import calibrate_vote
from ann_knn.voting.two_pass import TwoPassPlan
from ann_knn.voting.vote import Vote


def build(request: BuildRequest) -> Snapshot:
    """Return the first snapshot of an index."""
    on_disk = request.config.memory is not None
    vectors = DenseVectors.from_values(request.X, request.metric, request.scaler, on_disk)
    snapshot = train(vectors, request.columns, request.config_for(vectors), request.vote)
    return replace(snapshot, source=request.source)


def empty(vectors: DenseVectors, columns: Columns, config: IndexConfig) -> Snapshot:
    """Return a snapshot of no rows. The kind that `config` names is trained once there are some."""
    return Snapshot(Segments.of(Flat(vectors, {})), columns, config)


def train(
    vectors: DenseVectors, columns: Columns, config: IndexConfig, vote: Vote | None = None
) -> Snapshot:
    """Train a kind on all these rows, and calibrate its search and the vote."""
    must_be_exact = vote is not None and vote.agreement == 1 and not config.compact
    choice = replace(config, kind="exact") if must_be_exact and config.kind == "auto" else config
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
    """Return the snapshot with a calibrated vote."""
    params = snapshot.calibration.params
    if params is not EXACT:
        params = params.for_k(min(vote.k, snapshot.segments.indexed_rows))
    voters = vote.weighted_labels(snapshot.columns)
    voters.labels.check_are_classes()
    snapshot = replace(snapshot, vote=vote)
    if isinstance(snapshot.vectors, DenseVectors):
        if snapshot.select_weighted().is_filter:
            return replace(snapshot, plan=TwoPassPlan())
        truth = truth or GroundTruth(snapshot.segments, snapshot.config)
    elif truth is None:  # the rows were dropped after the build
        return replace(snapshot, plan=TwoPassPlan(params, measured=None))
    return replace(snapshot, plan=calibrate_vote(snapshot.segments, truth, vote, voters, params))
