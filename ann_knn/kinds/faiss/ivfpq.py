"""Inverted lists of fast-scan PQ codes."""

import faiss

from ann_knn.kinds import clustering, costs
from ann_knn.kinds.faiss import ivf, pq
from ann_knn.kinds.faiss.base import Candidates, Design, project
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.types import Array

COMPACT_LISTS_FACTOR = 1  # centroids would otherwise weigh on so small an index
ROW_NUMBER_BYTES = 8
BYTES_BESIDE_A_LIST = 32


class IvfPq(pq.Pq):
    """Faiss's `IndexIVFPQFastScan`, after PCA where that pays."""

    name = "ivfpq"

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        """Choose the projection, cluster a sample, and train the codebooks."""
        compact = training.config.compact
        basis, codes = cls._basis_and_codes(training)
        factor = COMPACT_LISTS_FACTOR if compact else ivf.LISTS_FACTOR
        lists = clustering.list_count(len(training.vectors), factor)
        sample = project(training.sample(max(pq.SAMPLE, ivf.SAMPLE_A_LIST * lists)), basis)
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

    def structure(self) -> dict[str, int]:
        """Return the number of lists too."""
        return {"lists": self.index.nlist} | super().structure()

    def param_ranges(self, k: int) -> dict[str, Range]:
        """It has probes too."""
        probes = clustering.probe_range(k, len(self.vectors), self.index.nlist)
        return {"probes": probes} | super().param_ranges(k)

    def cost(self, params: SearchParams) -> float:
        """Price the projection, the centroids, the lists scanned and the candidates kept."""
        index = self.index
        fixed = index.d * (index.nlist + self.vectors.dimensions) * costs.IVFPQ_MULTIPLICATION
        per_list = costs.IVFPQ_LIST + len(self.vectors) / index.nlist * index.M * costs.IVFPQ_CODE
        return float(fixed + params.probes * per_list + costs.PQ_CANDIDATE * params.candidates)

    def list_imbalance(self) -> float:
        """Return Faiss's imbalance factor."""
        return float(self.index.invlists.imbalance_factor())

    def guard_ranges(self) -> dict[str, Range]:
        """It has a least ratio too."""
        return {"ratio": clustering.LIST_RATIO} | super().guard_ranges()

    def candidates(self, points: Array, k: int, params: SearchParams) -> Candidates:
        """Scan the nearest lists."""
        return ivf.scan_lists(self.index, points, k, params)
