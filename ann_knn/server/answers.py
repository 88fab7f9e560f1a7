"""What each route does with the index."""

from typing import Any

import numpy as np

from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.server import schemas
from ann_knn.support.types import Json

OWN_NAMES = {"id", "label"}  # which a filter knows beside the metadata columns


def search(index: Index, body: schemas.Search) -> Json:
    """Find the nearest rows."""
    queries = _rows(body)
    k = min(body.k or index.config.k, schemas.MOST_K, len(index))
    if len(queries) * k > schemas.MOST_RESULTS:
        raise InputError(
            f"That asks for {len(queries) * k:,} results, and the limit is "
            f"{schemas.MOST_RESULTS:,}. Send fewer queries at a time, or use a smaller k."
        )
    hits = index.search(queries, k or None, body.where, exact=body.exact)
    labels = hits.labels
    count, width = hits.ids.shape
    columns = {name: values.tolist() for name, values in hits.metadata.items()}
    return {
        "ids": hits.ids.tolist(),
        "distances": hits.distances.tolist(),
        "labels": None if labels is None else labels.tolist(),
        "metadata": [
            [
                {name: values[query][rank] for name, values in columns.items()}
                for rank in range(width)
            ]
            for query in range(count)
        ],
    }


def predict(index: Index, body: schemas.Predict) -> Json:
    """Classify rows."""
    found = index.predict(
        _rows(body),
        body.where,
        abstain=body.abstain,
        min_confidence=body.min_confidence,
        coverage=body.coverage,
    )
    answer = {"labels": found.labels.tolist(), "confidence": found.confidence.tolist()}
    if found.sets is not None:
        answer["sets"] = [found.classes[marks].tolist() for marks in found.sets]
    return answer


def add(index: Index, body: schemas.Add) -> Json:
    """Add rows."""
    _check_columns(index, body.metadata)
    ids: Any = body.ids
    if index.schema.has_uuid_ids and ids is not None:  # JSON has them as text
        ids = index.schema.convert_ids(np.array(ids, object))
    labels: Any = body.labels
    added = index.add(_rows(body), ids, labels, body.metadata, replace=body.replace)
    return {"ids": added.tolist()}


def update(index: Index, body: schemas.Update) -> Json:
    """Change labels or metadata."""
    _check_columns(index, body.metadata)
    ids: Any = body.ids
    labels: Any = body.labels
    index.update(ids, labels, body.metadata)
    return {"rows": len(index)}


def remove(index: Index, body: schemas.Remove) -> Json:
    """Remove rows."""
    ids: Any = body.ids
    index.remove(ids, where=body.where, missing=body.missing)
    return {"rows": len(index)}


def _rows(body: schemas.Rows) -> Any:
    if body.vectors is None and body.texts is not None:
        return body.texts
    if body.vectors is None or body.texts is not None:
        raise InputError('Give either "vectors" or "texts", as a list.')
    if len(set(map(len, body.vectors))) > 1:
        raise InputError("The vectors differ in length. Give them all the index's dimensions.")
    vectors = np.array(body.vectors)
    with np.errstate(over="ignore"):
        narrow = vectors.astype(np.float32)  # which the fastest search takes
    return narrow if (narrow == vectors).all() else vectors


def _check_columns(index: Index, metadata: Any) -> None:
    known = set(index.schema.metadata)
    records = metadata if isinstance(metadata, list) else [metadata]
    names = known.union(*(record or () for record in records))
    if len(index) and (taken := (names - known) & OWN_NAMES):
        raise InputError(
            f"A metadata column named {taken.pop()!r} would change what that name means in "
            "everyone's filters. Give it another name."
        )
    if len(names) > max(len(known), schemas.MOST_COLUMNS):
        raise InputError(
            f"That makes {len(names):,} metadata columns, and the limit is "
            f"{schemas.MOST_COLUMNS}. Use fewer names."
        )
