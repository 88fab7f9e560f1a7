"""Inverted lists: compare only with the rows of the nearest clusters."""

import faiss

from ann_knn.kinds import clustering, costs
from ann_knn.kinds.faiss.base import HEADER_BYTES, Design
from ann_knn.kinds.faiss.inverted_lists import InvertedLists
from ann_knn.kinds.params import SearchParams
from ann_knn.kinds.training import TrainingSet

LISTS_FACTOR = 2  # times the root of the row count
SAMPLE_A_LIST = 48  # Faiss advises at least 39
BYTES_BESIDE_A_ROW = 20


class Ivf(InvertedLists):
    """Faiss's `IndexIVFFlat`."""

    name = "ivf"

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        lists = clustering.list_count(len(training.vectors), LISTS_FACTOR)
        sample = training.sample(SAMPLE_A_LIST * lists)
        quantizer = clustering.coarse_quantizer(sample, lists, training.seed)
        return Design(faiss.IndexIVFFlat(quantizer, quantizer.d, quantizer.ntotal))

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count a float32 copy of every row and centroid."""
        points = rows + clustering.list_count(rows, LISTS_FACTOR)
        return points * (4 * dimensions + BYTES_BESIDE_A_ROW) + HEADER_BYTES

    def faiss_cost(self, params: SearchParams) -> float:
        centroids = self.index.nlist * self.index.d * costs.IVF_CENTROID_DIMENSION
        return float(centroids + params["probes"] * self.list_cost)

    @property
    def list_cost(self) -> float:
        per_row = costs.IVF_ROW + costs.IVF_ROW_DIMENSION * self.index.d
        return float(len(self.vectors) / self.index.nlist * per_row)
