"""Inverted lists: compare only with the rows of the nearest clusters."""

import faiss
import numpy as np

from ann_knn.kinds import clustering, costs
from ann_knn.kinds.faiss.base import HEADER_BYTES, Candidates, Design, FaissIndex, FaissKind
from ann_knn.kinds.params import Range, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.types import Array

LISTS_FACTOR = 2  # times the root of the row count
SAMPLE_A_LIST = 48  # Faiss advises at least 39
BYTES_BESIDE_A_ROW = 20


def scan_lists(index: FaissIndex, points: Array, k: int, params: SearchParams) -> Candidates:
    """Search any of Faiss's inverted-list indexes. The frontier is the next centroid."""
    probes, count = min(params.probes, index.nlist), max(k, params.candidates)
    squared, lists = index.quantizer.search(points, probes + 1)  # past the last, it is far away
    probed = np.ascontiguousarray(lists[:, :probes]), np.ascontiguousarray(squared[:, :probes])
    scores = np.empty((len(points), count), np.float32)
    rows = np.empty((len(points), count), np.int64)
    # The parameters are made anew for each call, as Faiss crashes if two searches share them.
    index.search_preassigned_c(
        len(points),
        faiss.swig_ptr(points),
        count,
        *map(faiss.swig_ptr, (*probed, scores, rows)),
        False,  # whether to return places in lists instead of rows
        faiss.SearchParametersIVF(nprobe=probes),
    )
    return Candidates(rows, scores, frontier=squared[:, probes].astype(np.float64))


class Ivf(FaissKind):
    """Faiss's `IndexIVFFlat`."""

    name = "ivf"

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        """Cluster a sample."""
        lists = clustering.list_count(len(training.vectors), LISTS_FACTOR)
        sample = training.sample(SAMPLE_A_LIST * lists)
        quantizer = clustering.coarse_quantizer(sample, lists, training.seed)
        return Design(faiss.IndexIVFFlat(quantizer, quantizer.d, quantizer.ntotal))

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count a float32 copy of every row and centroid."""
        points = rows + clustering.list_count(rows, LISTS_FACTOR)
        return points * (4 * dimensions + BYTES_BESIDE_A_ROW) + HEADER_BYTES

    def structure(self) -> dict[str, int]:
        """Return the number of lists."""
        return {"lists": self.index.nlist}

    def param_ranges(self, k: int) -> dict[str, Range]:
        """It has only probes, since its distances need no re-ranking."""
        return {"probes": clustering.probe_range(k, len(self.vectors), self.index.nlist)}

    def cost(self, params: SearchParams) -> float:
        """Price the centroids and the rows scanned."""
        lists, width = self.index.nlist, self.index.d
        scanned = params.probes * len(self.vectors) / lists
        per_row = costs.IVF_ROW + costs.IVF_ROW_DIMENSION * width
        return float(lists * width * costs.IVF_CENTROID_DIMENSION + scanned * per_row)

    def list_imbalance(self) -> float:
        """Return Faiss's imbalance factor."""
        return float(self.index.invlists.imbalance_factor())

    def guard_ranges(self) -> dict[str, Range]:
        """It has a least ratio."""
        return {"ratio": clustering.LIST_RATIO}

    def candidates(self, points: Array, k: int, params: SearchParams) -> Candidates:
        """Scan the nearest lists."""
        return scan_lists(self.index, points, k, params)
