"""Whether a graph repays its build, and the lists that go with one."""

import logging
from functools import partial

from ann_knn.kinds import clustering, costs
from ann_knn.kinds.int8 import byte_codes, graph, replicas, sign_codes, sign_partition
from ann_knn.kinds.int8.graph_building import DEGREE, GraphBuilder, working_bytes
from ann_knn.kinds.int8.lists import Arrays, SignLists
from ann_knn.kinds.int8.sign_codes import Rotation
from ann_knn.kinds.training import TrainingSet
from ann_knn.support import allocation
from ann_knn.support.batching import round_up

LISTS_FACTOR = 2  # times the root of the row count; every query scores all the centroids
MIN_ROWS = 150_000  # among fewer, lists with replicas are as fast on any data that we know of
MAX_REPLICAS = 3
USUAL_WALK = 400  # rows
# An index that is kept gets this many queries for each row, and one for a single job this many.
QUERIES_A_ROW, ONE_OFF_QUERIES_A_ROW = 10, 1 / 4
MAX_SIZE = 2  # times the float32 rows, within which replicas get room first, and then nibbles

log = logging.getLogger("ann_knn")


def lists_with_graph(training: TrainingSet) -> Arrays | None:
    """Return the arrays of 1-bit lists and a graph, unless that would not pay or not fit."""
    vectors, rows = training.vectors, len(training.vectors)
    kept = sign_partition.components(training)
    if rows < MIN_ROWS or not _fits(training, kept, 1, with_nibbles=False):
        return None
    if not allocation.has_room(working_bytes(rows)):
        log.info("The machine has too little memory to build a graph of %d rows.", rows)
        return None

    rotation = Rotation.random(training.directions_for(kept), vectors.geometry.width, training.seed)
    records = sign_codes.records_of_rows(vectors, rotation, vectors.on_disk)
    count = clustering.list_count(rows, LISTS_FACTOR)
    centroids, sample = sign_partition.cluster(records, training.rows, count)
    nearest = sign_partition.nearest_lists(centroids, records)
    lists = SignLists(
        vectors, sign_codes.encode_lists(rotation, centroids, records, nearest[:, :1])
    )
    pilots = training.rows[-replicas.SAMPLE :]
    neighbors = lists.search_own(lists.native, vectors, pilots, replicas.NEIGHBORS, count)
    assign = partial(sign_partition.list_assignments, centroids, lists.centres)
    their_lists = assign(records[neighbors.ravel()], MAX_REPLICAS).reshape(*neighbors.shape, -1)
    probes = replicas.lists_needed(
        their_lists, lists.centres, sign_codes.points_of(records[pilots])
    )
    if not repays_build(training, lists, probes[0]):
        return None

    # The lists are there for the last few neighbours, where replicas gain more than a pilot shows.
    copies = MAX_REPLICAS if replicas.useful_count(probes) > 1 else 1
    while copies > 1 and not _has_room(training, kept, copies, with_nibbles=False):
        copies -= 1
    arrays = lists.arrays
    if copies > 1:
        arrays = sign_codes.encode_lists(rotation, centroids, records, assign(records, copies))
    arrays |= {"sample": sample, "edges": GraphBuilder(records, nearest).edges()}
    # A projection's tail has no place among nibbles.
    if kept == vectors.geometry.width and _has_room(training, kept, copies, with_nibbles=True):
        unit = graph.nibble_unit(records)
        arrays |= {"nibble_unit": unit, "nibbles": graph.nibbles_of(records, unit)}
    return arrays


def _fits(training: TrainingSet, kept: int, copies: int, with_nibbles: bool) -> bool:
    """Whether all that a search reads is within the limit on memory."""
    rows, dimensions = len(training.vectors), training.vectors.dimensions
    lists = clustering.list_count(rows, LISTS_FACTOR)
    signs = sign_codes.footprint(rows, dimensions, kept, lists, copies)
    stride = round_up(kept, sign_codes.BLOCK)
    return training.fits(signs + graph.footprint(rows, stride, with_nibbles))


def _has_room(training: TrainingSet, kept: int, copies: int, with_nibbles: bool) -> bool:
    """Whether the whole index is within `MAX_SIZE` too."""
    stride, as_float32 = round_up(kept, sign_codes.BLOCK), 4 * training.vectors.dimensions
    sizes = (
        min(training.vectors.data[0].nbytes, as_float32),
        round_up(training.components, byte_codes.BLOCK) + byte_codes.SLOT_BYTES,
        stride + sign_codes.FOOTER_BYTES,
        copies * (stride // 8 + sign_codes.SLOT_BYTES),
        4 * DEGREE,
        graph.nibble_bytes(stride) if with_nibbles else 0,
    )
    return sum(sizes) <= MAX_SIZE * as_float32 and _fits(training, kept, copies, with_nibbles)


def repays_build(training: TrainingSet, lists: SignLists, probes: float) -> bool:
    """Weigh the lists that a search would scan against a walk, and the build."""
    scanned = probes * lists.sizes.mean()
    saved = scanned * costs.FROM_MEMORY * lists.prices.scanned - USUAL_WALK * lists.prices.walked
    queries = ONE_OFF_QUERIES_A_ROW if training.config.kind == "one-off" else QUERIES_A_ROW
    build = costs.LINKED_ROW + costs.LINKED_DIMENSION * lists.components
    log.info("A graph would save %.0f ns a query, and take %.0f ns a row.", saved, build)
    return bool(queries * saved > build)
