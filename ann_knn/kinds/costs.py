"""The cost model: rough nanoseconds for one query of a batch.

Work is counted and priced here and never timed, so the same data and seed give the same index.
The prices are rough estimates, of which only the ratios matter. The `sweep` benchmark checks them:
it compares the settings that they lead to with the fastest that a search of all settings finds.
Re-ranking is priced apart, by `FullVectors.rerank_cost`.
"""

from ann_knn.data.vectors import VectorStore

SCAN_ROW = 0.5
SCAN_DIMENSION = 0.02  # within a matrix product
MANHATTAN_DIMENSION = 0.1  # it has no matrix product
FROM_MEMORY = 3  # times the cost of scanning codes, for queries too few to share them

TREE_QUERY, TREE_NEIGHBOR = 500, 50
TREE_ROW, TREE_DIMENSION = 1.5, 1 / 5

INT8_QUERY, INT8_PROJECTION = 400, 1 / 100
INT8_LIST, INT8_LIST_DIMENSION = 30, 1 / 10
INT8_ROW, INT8_ROW_DIMENSION = 0.1, 1 / 400
INT8_CANDIDATE = 10

SIGNS_QUERY, SIGNS_LIST = 2500, 80
SIGNS_ROW, SIGNS_ROW_DIMENSION = 0.1, 1 / 1000
RECORD, RECORD_DIMENSION = 10, 1 / 30

WALKED, WALKED_DIMENSION = 8, 1 / 25
LINKED_ROW, LINKED_DIMENSION = 10_000, 50  # to build a graph, for each row
IVF_CENTROID_DIMENSION = 1 / 50
IVF_ROW, IVF_ROW_DIMENSION = 3, 1 / 10

PQ_CODE = 1 / 100
PQ_CANDIDATE = 60
IVFPQ_MULTIPLICATION = 1 / 30  # in the projection and among the centroids
IVFPQ_LIST, IVFPQ_CODE = 100, 1 / 60

HNSW_DESCENT, HNSW_VISITS = 100, 8  # rows visited on the way down, and for each unit of breadth
HNSW_ROW, HNSW_DIMENSION = 30, 1 / 8

LSH_BIT = 1 / 400
LSH_CANDIDATE = 200


def scan_row(vectors: VectorStore) -> float:
    """Return the cost of comparing a query with one row by brute force."""
    per_dimension = MANHATTAN_DIMENSION if vectors.metric == "manhattan" else SCAN_DIMENSION
    return SCAN_ROW + vectors.values_a_row * per_dimension


def scan(vectors: VectorStore) -> float:
    """Return the cost of comparing a query with every row."""
    return len(vectors) * scan_row(vectors)
