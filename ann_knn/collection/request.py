"""What an index is to be built from, checked before any work is done."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ann_knn.collection.snapshot import Source
from ann_knn.config import (
    IndexConfig,
)
from ann_knn.data.columns import Columns
from ann_knn.data.scaling import Scaler
from ann_knn.data.vectors import VectorStore
from ann_knn.support.streams import Rows
from ann_knn.support.types import Array, Json
from ann_knn.voting.vote import Vote


@dataclass(frozen=True, eq=False)
class BuildRequest:
    """Checked input, in which nothing is left to be chosen but the kind."""

    X: Rows
    metric: str
    metric_params: Json
    columns: Columns
    config: IndexConfig
    scaler: Scaler | None
    queries: Array | None  # to calibrate on, in the user's units
    vote: Vote | None
    source: Source

    def config_for(self, vectors: VectorStore) -> IndexConfig:
        """Return the settings, with the calibration queries prepared as those rows were."""
        if self.queries is None:
            return self.config
        return replace(self.config, queries=vectors.prepare_queries(self.queries))

    def of_rows(self, start: int, stop: int) -> Self:
        """Return the request for one shard, which has the scale of the whole and no vote."""
        columns = replace(self.columns, keywords=None).take(np.arange(start, stop))
        source = self.source._replace(embedder=None, table=None)
        return replace(self, X=self.X[start:stop], columns=columns, vote=None, source=source)
