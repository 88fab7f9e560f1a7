"""Product quantisation on Faiss's fast-scan path: 4-bit codes, scored inside SIMD registers."""

from typing import NamedTuple

import faiss
import numpy as np

from ann_knn.data.vectors import FullVectors
from ann_knn.kinds import costs, projection
from ann_knn.kinds.faiss.base import (
    HEADER_BYTES,
    RESERVE,
    Design,
    FaissIndex,
    FaissKind,
    projection_on,
)
from ann_knn.kinds.params import Declared, SearchParams
from ann_knn.kinds.training import TrainingSet
from ann_knn.support.batching import ceil_divide, round_up
from ann_knn.support.types import Array

BITS = 4
CODEBOOK_SIZE: int = 2**BITS
BLOCK_ROWS = 32  # fast-scan pads its codes to this many rows
MAX_CODES = 256  # a row's 8-bit table entries are summed in 16 bits
ONE_CODE_EACH_UP_TO = 32  # components; more share a code in pairs
MIN_COMPONENTS, COMPONENTS_STEP = 16, 8
# Nothing re-ranks in a compact index, so it spends what a 32nd of the float32 size allows.
COMPACT_DIMENSIONS_A_CODE, MIN_COMPACT_CODES = 4, 64
SAMPLE, ITERATIONS = 4096, 10  # for the codebooks: Faiss itself takes at most 256 rows a centroid


class CodeSize(NamedTuple):
    """The bytes of a row's code, and the components that it stands for."""

    bytes: int
    components: int


def code_size(dimensions: int, components: int | None) -> CodeSize:
    """Return the size of the code for so many components, or for the fewest."""
    kept = components or min(dimensions + 1, MIN_COMPONENTS)
    codes = _code_count(kept)
    return CodeSize(codes * BITS // 8, round_up(kept, codes))


def _code_count(components: int) -> int:
    codes = components if components <= ONE_CODE_EACH_UP_TO else ceil_divide(components, 2)
    return round_up(min(codes, MAX_CODES), 2)


def train_codebooks(index: FaissIndex, sample: Array, seed: int) -> None:
    """Train an index's product quantiser, on a sample that may be tiny."""
    index.pq.cp.seed = seed
    index.pq.cp.niter = ITERATIONS
    index.pq.cp.min_points_per_centroid = 1
    index.train(np.resize(sample, (max(CODEBOOK_SIZE, len(sample)), index.d)))


class Pq(FaissKind):
    """Faiss's `IndexPQFastScan`, after PCA where that pays."""

    name = "pq"
    can_be_compact = True

    @classmethod
    def design(cls, training: TrainingSet) -> Design:
        basis, codes = cls._basis_and_codes(training)
        index = faiss.IndexPQFastScan(len(basis), codes, BITS)
        train_codebooks(index, projection_on(basis)(training.sample(SAMPLE)), training.seed)
        return Design(index, basis)

    @classmethod
    def _basis_and_codes(cls, training: TrainingSet) -> tuple[Array, int]:
        """The basis to project on, and how many codes a row gets."""
        vectors, config = training.vectors, training.config
        width = vectors.geometry.width
        compact_codes = max(MIN_COMPACT_CODES, width // COMPACT_DIMENSIONS_A_CODE)
        compact_codes = min(compact_codes, width, MAX_CODES)

        kept = max(training.components, compact_codes) if config.compact else training.components
        while kept > MIN_COMPONENTS:
            if training.fits(cls.footprint(len(vectors), vectors.dimensions, kept)):
                break
            kept = max(MIN_COMPONENTS, round_up(kept, COMPONENTS_STEP) - COMPONENTS_STEP)

        spends_freely = config.compact and not config.memory
        codes = round_up(compact_codes, 2) if spends_freely else _code_count(kept)
        outputs = round_up(kept, codes)
        is_usual = kept == training.components
        directions = training.directions if is_usual else training.strongest_directions(kept)
        if directions is None:
            rotation = projection.random_rotation(outputs, width, training.seed)
            return np.ascontiguousarray(rotation, np.float32), codes
        return projection.rotated_basis(directions, outputs, training.seed), codes

    @classmethod
    def footprint(cls, rows: int, dimensions: int, components: int | None = None) -> float:
        """Count the codes, the basis and the codebooks."""
        code = code_size(dimensions, components)
        basis_and_codebooks = 4 * code.components * (dimensions + 1 + CODEBOOK_SIZE)
        return (rows + BLOCK_ROWS) * code.bytes + basis_and_codebooks + HEADER_BYTES

    def structure(self) -> dict[str, int]:
        """Return the components kept, and the size of a code."""
        return {"components": self.index.d, "code_bytes": self.index.M * BITS // 8}

    def parameters(self, k: int) -> Declared:
        """It has a shortlist, if there are rows to re-rank it on."""
        if not isinstance(self.vectors, FullVectors):
            return {}
        return {"candidates": self._rows_to_rerank(k), "reserve": RESERVE}

    def faiss_cost(self, params: SearchParams) -> float:
        scan = len(self.vectors) * self.index.M * costs.PQ_CODE
        return float(scan + costs.PQ_CANDIDATE * params["candidates"])
