"""Inverted lists of fast-scan PQ codes."""

import faiss

from ann_knn.kinds import clustering, costs
from ann_knn.kinds.faiss import ivf, pq
from ann_knn.kinds.faiss.base import Design, projection_on
from ann_knn.kinds.faiss.inverted_lists import InvertedLists
from ann_knn.kinds.params import SearchParams
from ann_knn.kinds.training import TrainingSet

COMPACT_LISTS_FACTOR = 1  # centroids would otherwise weigh on so small an index
ROW_NUMBER_BYTES = 8
BYTES_BESIDE_A_LIST = 32


class IvfPq(InvertedLists, pq.Pq):
    """Faiss's `IndexIVFPQFastScan`, after PCA where that pays."""

    name = "ivfpq"

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        """Choose the projection, cluster a sample, and train the codebooks."""
        compact = training.config.compact
        basis, codes = cls._basis_and_codes(training)
        factor = COMPACT_LISTS_FACTOR if compact else ivf.LISTS_FACTOR
        lists = clustering.list_count(len(training.vectors), factor)
        sample = projection_on(basis)(training.sample(max(pq.SAMPLE, ivf.SAMPLE_A_LIST * lists)))
        quantizer = clustering.coarse_quantizer(sample, lists, training.seed)
        index = faiss.IndexIVFPQFastScan(quantizer, len(basis), quantizer.ntotal, codes, pq.BITS)
        # Residuals are more precise but need a table for each list, which re-ranking beats.
        index.by_residual = compact
        pq.train_codebooks(index, sample, training.seed)
        return Design(index, basis)

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count the row numbers, and each list's centroid and padding, beside the codes."""
        code = pq.code_size(dimensions, components)
        per_list = 4 * code.components + pq.BLOCK_ROWS * code.bytes + BYTES_BESIDE_A_LIST
        lists = clustering.list_count(rows, ivf.LISTS_FACTOR) * per_list
        return super().footprint(rows, dimensions, components) + ROW_NUMBER_BYTES * rows + lists

    def faiss_cost(self, params: SearchParams) -> float:
        index = self.index
        fixed = index.d * (index.nlist + self.vectors.dimensions) * costs.IVFPQ_MULTIPLICATION
        shortlist = costs.PQ_CANDIDATE * params["candidates"]
        return float(fixed + params["probes"] * self.list_cost + shortlist)

    @property
    def list_cost(self) -> float:
        codes = len(self.vectors) / self.index.nlist * self.index.M
        return float(costs.IVFPQ_LIST + codes * costs.IVFPQ_CODE)
