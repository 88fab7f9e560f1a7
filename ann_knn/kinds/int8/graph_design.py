"""Whether a graph repays its build, and the lists that go with one."""

import logging

import faiss
import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import clustering, costs
from ann_knn.kinds.int8 import byte_codes, graph, sign_codes, sign_partition
from ann_knn.kinds.int8.graph_building import DEGREE, GraphBuilder, working_bytes
from ann_knn.kinds.int8.lists import Arrays, SignLists
from ann_knn.kinds.int8.sign_codes import Rotation
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import allocation
from ann_knn.support.batching import round_up
from ann_knn.support.types import Array

LISTS_FACTOR = 2  # times the root of the row count; every query scores all the centroids
MIN_ROWS = 150_000  # among fewer, lists with replicas are as fast on any data that we know of
PILOT_QUERIES, PILOT_NEIGHBORS, PILOT_RECALL = 128, 10, 0.98
USUAL_WALK = 400  # rows
# An index that is kept gets this many queries for each row, and one for a single job this many.
QUERIES_A_ROW, ONE_OFF_QUERIES_A_ROW = 10, 1 / 4
MAX_SIZE = 2  # times the float32 rows, beyond which a walk does without nibbles

log = logging.getLogger("ann_knn")


def lists_with_graph(training: TrainingSet) -> Arrays | None:
    """Return the arrays of 1-bit lists and a graph, unless that would not pay or not fit."""
    vectors, rows = training.vectors, len(training.vectors)
    kept = sign_partition.components(training)
    stride, lists = round_up(kept, sign_codes.BLOCK), clustering.list_count(rows, LISTS_FACTOR)
    signs = sign_codes.footprint(rows, vectors.dimensions, kept, lists)
    # A projection's tail has no place among nibbles.
    with_nibbles = kept == vectors.geometry.width and _has_room_for_nibbles(training, stride)
    if rows < MIN_ROWS or not training.fits(signs + graph.footprint(rows, stride, with_nibbles)):
        return None
    if not allocation.has_room(working_bytes(rows)):
        log.info("The machine has too little memory to build a graph of %d rows.", rows)
        return None

    rotation = Rotation.random(training.directions_for(kept), vectors.geometry.width, training.seed)
    records = sign_codes.records_of_rows(vectors, rotation, vectors.on_disk)
    centroids, sample = sign_partition.cluster(records, training.rows, lists)
    nearest = sign_partition.nearest_lists(centroids, records)
    arrays = sign_codes.encode_lists(rotation, centroids, records, nearest[:, :1])
    if not repays_build(training, SignLists(vectors, arrays), nearest[:, 0]):
        return None
    arrays |= {"sample": sample, "edges": GraphBuilder(records, nearest).edges()}
    if with_nibbles:
        unit = graph.nibble_unit(records)
        arrays |= {"nibble_unit": unit, "nibbles": graph.nibbles_of(records, unit)}
    return arrays


def _has_room_for_nibbles(training: TrainingSet, stride: int) -> bool:
    vectors = training.vectors
    as_float32 = 4 * vectors.dimensions
    signs = stride + sign_codes.FOOTER_BYTES + stride // 8 + sign_codes.SLOT_BYTES
    exact_codes = round_up(training.components, byte_codes.BLOCK) + byte_codes.SLOT_BYTES
    others = min(vectors.data[0].nbytes, as_float32) + signs + exact_codes + 4 * DEGREE
    return bool(others + graph.nibble_bytes(stride) <= MAX_SIZE * as_float32)


def repays_build(training: TrainingSet, lists: SignLists, own_lists: Array) -> bool:
    """Weigh the lists that some rows need for their neighbours against a walk, and the build."""
    scanned = _lists_needed(training.vectors, lists, own_lists, training.rows[-PILOT_QUERIES:])
    scanned *= len(own_lists) / len(lists.sizes)
    saved = scanned * costs.FROM_MEMORY * lists.prices.scanned - USUAL_WALK * lists.prices.walked
    queries = ONE_OFF_QUERIES_A_ROW if training.config.kind == "one-off" else QUERIES_A_ROW
    build = costs.LINKED_ROW + costs.LINKED_DIMENSION * lists.components
    log.info("A graph would save %.0f ns a query, and take %.0f ns a row.", saved, build)
    return bool(queries * saved > build)


def _lists_needed(vectors: FullVectors, lists: SignLists, own_lists: Array, rows: Array) -> float:
    neighbors = lists.search_own(lists.native, vectors, rows, PILOT_NEIGHBORS, len(lists.sizes))
    to_centres = faiss.pairwise_distances(lists.points(vectors.subset(rows)), lists.centres)
    ranks = np.take_along_axis(to_centres.argsort(1).argsort(1), own_lists[neighbors], 1)
    return 1 + float(np.quantile(ranks, PILOT_RECALL))
