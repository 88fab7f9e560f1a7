"""Giving a text model to vectors that exist already."""

from dataclasses import replace
from typing import Any

import numpy as np

from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.data.metrics import normalize
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError
from ann_knn.support import texts
from ann_knn.support.batching import spaced
from ann_knn.support.types import Array, PathLike

SAMPLE = 16
MAX_ERROR = 0.05  # of a vector's length; half precision errs far less, and another model far more


def with_model(snapshot: Snapshot, model: PathLike) -> Snapshot:
    """Return the snapshot with a model, which must be its own or give its vectors."""
    if (own := snapshot.source.embedder) is not None:
        embedder = own.moved_to(model)
    else:
        columns, embedder = snapshot.columns, Embedder.load(model)
        rows = sample_with_texts(columns)
        embedder = reproducing(embedder, columns, rows, snapshot.originals(rows), snapshot.metric)
    layout = snapshot.source.layout if own else None  # so that files are read as texts from now on
    return replace(snapshot, source=snapshot.source._replace(embedder=embedder, layout=layout))


def sample_with_texts(columns: Columns) -> Array:
    """Return a few rows that have a text."""
    column = columns.metadata.get(texts.COLUMN)
    if column is None or not column.holds_only_text:
        raise InputError(
            "A model is checked on the texts that the vectors came from. "
            f"Give them as the metadata column {texts.COLUMN!r}."
        )
    rows = np.flatnonzero(~column.matches("$in", [None], texts.COLUMN) & columns.live_mask())
    return rows[spaced(len(rows), SAMPLE)]


def reproducing(
    embedder: Embedder, columns: Columns, rows: Array, given: Any, metric: str
) -> Embedder:
    """Return the model, with or without its prompts, if it gives these rows' vectors."""
    words = columns.metadata[texts.COLUMN].values_at(rows).tolist()
    for candidate in (embedder, embedder.without_prompts()):
        found = candidate.embed(words)
        if found.shape != given.shape:
            raise InputError(
                f"The model {embedder.name} gives {found.shape[1]} dimensions, and the vectors "
                f"have {given.shape[1]}. Name the model that made them."
            )
        own, found = (normalize(given), normalize(found)) if metric == "cosine" else (given, found)
        errors = np.linalg.norm(found - own, axis=1)
        if (errors <= MAX_ERROR * np.linalg.norm(own, axis=1)).all():
            return candidate
    raise InputError(
        f"The model {embedder.name} does not give these vectors for their texts. Name the model "
        "that made them, or build from the texts alone."
    )
