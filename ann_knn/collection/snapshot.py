"""All that an index holds at one moment."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn.calibration.tuner import Calibration
from ann_knn.config import LEARNED, IndexConfig, Regression
from ann_knn.data.columns import Columns
from ann_knn.data.table.mapping import TableMap
from ann_knn.data.vectors import FullVectors, VectorStore
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError, Option
from ann_knn.kinds.params import EXACT, Params
from ann_knn.kinds.registry import KINDS
from ann_knn.search.segments import Segments, Selection
from ann_knn.support import named_columns, texts
from ann_knn.support.types import Array, Json
from ann_knn.voting.two_pass import TwoPassPlan
from ann_knn.voting.vote import Vote

# The share of rows that may change, or be left out, before the calibration no longer covers them.
MAX_UNCHECKED = 1 / 16


class Source(NamedTuple):
    """What the rows were built from, so that later input is read in the same way."""

    features: list[str] | None = None  # the names of the dimensions
    layout: Json | None = None  # the roles of a file's columns
    notes: Json | None = None  # a front end's own settings
    embedder: Embedder | None = None  # where the rows are texts or images
    table: TableMap | None = None  # where the metric is learned
    regression: Regression | None = None
    mode: str = "vector"  # of a search for a text

    def vectors_of(self, values: Any, as_queries: bool = False) -> Any:
        """Return a user's input as rows: texts are embedded, and named columns put in order."""
        if self.table is not None:
            return self.table.transform(self.table.cells_of(values))
        if self.embedder is not None and self.embedder.takes(values):
            return self.embedder.embed(values, as_queries)
        if isinstance(values, str | list | tuple | np.ndarray) and texts.is_text(values):
            raise InputError(
                "This index has no text model, so it takes vectors. For texts, build it with ",
                Option("embed"),
                ".",
            )
        return named_columns.in_order(values, self.features)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Data that never changes. A search reads one snapshot, and a change makes another.

    Attributes
    ----------
    unchecked : int
        Rows that were added, removed or relabelled since the promise was measured.
    changes : int
        Rows that were added, removed or updated since the build. It numbers a journal's entries.
    trained_cost : float or None
        The cost of a search when the kind was trained.
    edited : bool or None
        Whether any row has changed since the build. None if an older file did not say.
    """

    segments: Segments
    columns: Columns
    config: IndexConfig
    calibration: Calibration = field(default_factory=Calibration)
    vote: Vote | None = None
    plan: TwoPassPlan = field(default_factory=TwoPassPlan)
    source: Source = field(default_factory=Source)
    unchecked: int = 0
    changes: int = 0
    trained_cost: float | None = None
    edited: bool | None = False

    @property
    def vectors(self) -> VectorStore:
        """All the rows, tombstones included."""
        return self.segments.vectors

    @property
    def metric(self) -> str:
        """The metric as a user names it."""
        return self.vectors.metric if self.source.table is None else LEARNED

    @property
    def dimensions(self) -> int:
        """The length of a row as a user gives it."""
        table = self.source.table
        return self.vectors.dimensions if table is None else len(table.names)

    def originals(self, rows: Array) -> Array:
        """Return some rows as they were given."""
        if self.source.table is not None:
            return self.source.table.originals(self.columns, rows)
        return self.vectors.full("give them back").originals(rows)

    @property
    def kind_name(self) -> str:
        """The kind in use. An index with no rows, which trains nothing, keeps the one asked for."""
        if not self.segments.indexed_rows and self.config.kind in KINDS:
            return self.config.kind
        return self.segments.kind.name

    def params(self, k: int) -> Params:
        """Return parameters that keep the recall at this k, or else ask for exact search."""
        params = self.calibration.params
        if params is EXACT or k <= params.k:
            return params
        if k > self.calibration.largest_k and isinstance(self.vectors, FullVectors):
            return EXACT
        return self.segments.params_for(k, params)

    def with_notes(self, notes: Json) -> Self:
        """Return the snapshot with these notes, which is itself if it has them."""
        if notes == self.source.notes:
            return self
        return replace(self, source=self.source._replace(notes=notes))

    def row_weights(self) -> Array | None:
        """Return each row's weight with that of its class, unless all are equal."""
        if self.vote is None or self.columns.labels is None:
            return self.columns.weights
        return self.vote.weighted_labels(self.columns).weights

    def select_weighted(self) -> Selection:
        """Select the live rows that vote. Those of weight zero are left out."""
        weights = self.row_weights()
        if weights is None or weights.all():
            return self.segments.select_live()
        mask = self.columns.live_mask() & (weights > 0)
        left_out = len(mask) - int(mask.sum())
        # A few such rows are passed over, as tombstones are.
        return self.segments.select(mask, left_out > MAX_UNCHECKED * self.segments.indexed_rows)
