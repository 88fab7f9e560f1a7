"""The shape of an `int8` index: which codes it scans, in how many lists, with how many replicas."""

from functools import partial

from ann_knn.data import duplicates
from ann_knn.kinds import clustering
from ann_knn.kinds.int8 import (
    byte_codes,
    graph_design,
    pruned,
    replicas,
    sign_codes,
    sign_partition,
)
from ann_knn.kinds.int8.byte_partition import Partition
from ann_knn.kinds.int8.sign_codes import Rotation
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.types import Array

FIRST_STAGE = "signs/"  # starts the names of its arrays
BYTE_LISTS_FACTOR, SIGN_LISTS_FACTOR = 2.5, 4  # times the root of the row count
FRUGAL_LISTS_FACTOR = 1  # where memory is short, as every list has a centroid and padding
MAX_BYTE_REPLICAS, MAX_SIGN_REPLICAS = 3, 3
SIGNS_FROM = 128  # components; fewer bits rule out too few rows
# Room for codes, as a share of the float32 rows. The rest of 0.75 is for padding and centroids.
CODES_SHARE = 0.68
# Signs cannot rule out any copy of a near row, so every query near it would refine them all.
CROWDING_COPIES = duplicates.SAMPLE // 20


def byte_footprint(rows: int, dimensions: int, components: int) -> int:
    """Return the resident bytes of an index with no first stage and no replicas."""
    lists = clustering.list_count(rows, BYTE_LISTS_FACTOR)
    return byte_codes.footprint(rows, dimensions, components, lists)


def sign_footprint(
    rows: int,
    dimensions: int,
    components: int,
    copies: int = 1,
    factor: float = FRUGAL_LISTS_FACTOR,
) -> int:
    """Return those of one with a first stage, whose 8-bit codes can stay on disk."""
    lists = clustering.list_count(rows, factor)
    return sign_codes.footprint(rows, dimensions, components, lists, copies)


def train(training: TrainingSet) -> dict[str, Array]:
    """Return all the arrays of an index."""
    rows, dimensions = len(training.vectors), training.vectors.dimensions
    if training.vectors.geometry.width > sign_codes.WIDEST:
        return _byte_lists(training)
    is_crowded = _is_crowded(training)
    first_stage = None if is_crowded else graph_design.lists_with_graph(training)
    if first_stage is None:
        fits = training.fits(byte_footprint(rows, dimensions, training.components))
        if fits and (is_crowded or training.components < SIGNS_FROM):
            return _byte_lists(training)
        first_stage = _sign_lists(training)
    return pruned.exact_codes(training, training.components) | {
        FIRST_STAGE + name: array for name, array in first_stage.items()
    }


def _is_crowded(training: TrainingSet) -> bool:
    return duplicates.has_common_row(training.vectors.data, CROWDING_COPIES)


def _byte_lists(training: TrainingSet) -> dict[str, Array]:
    rows, dimensions = len(training.vectors), training.vectors.dimensions
    footprint = partial(byte_footprint, rows, dimensions)
    kept = training.most_components(training.components, byte_codes.BLOCK, footprint)
    lists = clustering.list_count(rows, BYTE_LISTS_FACTOR)
    partition = Partition.train(training, training.directions_for(kept), lists)

    within_share = CODES_SHARE * 4 * dimensions // (partition.components + byte_codes.SLOT_BYTES)
    copies = int(max(1, min(MAX_BYTE_REPLICAS, within_share)))
    while copies > 1 and not training.fits(copies * footprint(partition.components)):
        copies -= 1
    assignments = partition.list_assignments(copies)
    copies = partition.useful_replicas(assignments, training.rows[-replicas.SAMPLE :])
    return partition.encode(assignments[:, :copies])


def _sign_lists(training: TrainingSet) -> dict[str, Array]:
    vectors = training.vectors
    footprint = partial(sign_footprint, len(vectors), vectors.dimensions)
    width = vectors.geometry.width
    wanted = sign_partition.components(training)
    kept = training.most_components(wanted, sign_codes.BLOCK, footprint)
    rotation = Rotation.random(training.directions_for(kept), width, training.seed)
    records = sign_codes.records_of_rows(vectors, rotation, training.config.memory is not None)
    has_room = training.fits(footprint(kept, 1, SIGN_LISTS_FACTOR))
    factor = SIGN_LISTS_FACTOR if has_room else FRUGAL_LISTS_FACTOR
    lists = clustering.list_count(len(vectors), factor)
    centroids, sample = sign_partition.cluster(records, training.rows, lists)

    room = CODES_SHARE * 4 * vectors.dimensions
    room -= records.shape[1] + training.components + byte_codes.SLOT_BYTES
    within_share = room // (rotation.stride / 8 + sign_codes.SLOT_BYTES)
    copies = int(max(1, min(MAX_SIGN_REPLICAS, within_share)))
    while copies > 1 and not training.fits(footprint(kept, copies, factor)):
        copies -= 1
    centres = sign_codes.points_of(centroids.records)
    assignments = sign_partition.list_assignments(centroids, centres, records, copies)
    return sign_codes.encode_lists(rotation, centroids, records, assignments) | {"sample": sample}
