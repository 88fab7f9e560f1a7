"""What each route does with the index."""

from typing import Any

import numpy as np

from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.results import ScoredHits
from ann_knn.server import schemas
from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Array, Json


def search(index: Index, body: schemas.Search) -> Json:
    """Find the nearest rows."""
    words = body.texts if body.vectors else None
    queries = _rows(body.model_copy(update={"texts": None}) if words else body)
    k = min(body.k or index.config.k, schemas.MAX_K, max(1, len(index)))
    if len(queries) * k > schemas.MAX_RESULTS:
        raise InputError(
            f"That asks for {len(queries) * k:,} results, and the limit is "
            f"{schemas.MAX_RESULTS:,}. Send fewer queries at a time, or use a smaller k."
        )
    options: Json = {"exact": body.exact, "mode": body.mode, "group_by": body.group_by}
    hits = index.search(queries, k, _where(index, body.where), text=words, **options)
    labels, counts = hits.labels, hits.counts.tolist()
    columns = {name: _listed(values) for name, values in hits.metadata.items()}

    def lists(values: Array) -> list[list[Any]]:
        return [line[:count] for line, count in zip(values.tolist(), counts, strict=True)]

    answer: Json = {
        "ids": lists(hits.ids),
        "distances": lists(hits.distances),
        "labels": None if labels is None else lists(labels),
        "metadata": [
            [
                {name: values[query][rank] for name, values in columns.items()}
                for rank in range(count)
            ]
            for query, count in enumerate(counts)
        ],
    }
    if isinstance(hits, ScoredHits):
        answer["scores"] = lists(hits.scores)
    return answer


def get(index: Index, body: schemas.Get) -> Json:
    """Return stored rows, by their ids or a page at a time."""
    if body.ids is None:
        ids = index.ids(_where(index, body.where))
        total, found = len(ids), index.get(ids[body.offset : body.offset + body.limit], "ignore")
    elif body.model_fields_set & {"where", "limit", "offset"}:
        raise InputError('Give either "ids", or "where" with "limit" and "offset".')
    else:
        found = index.get(index.schema.convert_ids(body.ids), body.missing)
        total = len(found.ids)
    columns = {name: _listed(values[None])[0] for name, values in found.metadata.items()}
    return {
        "ids": found.ids.tolist(),
        "vectors": None if is_sparse(found.vectors) else found.vectors.tolist(),
        "labels": None if found.labels is None else found.labels.tolist(),
        "metadata": [
            {name: each[row] for name, each in columns.items()} for row in range(len(found.ids))
        ],
        "total": total,
    }


def _listed(values: Array) -> list[list[Any]]:
    """Pydantic would cut a time of pandas' down to microseconds."""
    if values.dtype != object:
        return list(values.tolist())
    return [
        [value.isoformat() if getattr(value, "nanosecond", 0) else value for value in line]
        for line in values.tolist()
    ]


def predict(index: Index, body: schemas.Predict) -> Json:
    """Classify rows, or predict the index's target."""
    if index.regression:
        if body.abstain or body.min_confidence or body.coverage:
            raise InputError("This index predicts a number. Leave out the options for labels.")
        return {"values": index.estimate(_rows(body), _where(index, body.where)).tolist()}
    found = index.predict(
        _rows(body),
        _where(index, body.where),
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
    added = index.add(_rows(body), *_columns(index, body), replace=body.replace)
    return {"ids": added.tolist()}


def update(index: Index, body: schemas.Update) -> Json:
    """Change labels or metadata."""
    index.update(*_columns(index, body))
    return {"rows": len(index)}


def remove(index: Index, body: schemas.Remove) -> Json:
    """Remove rows."""
    ids = index.schema.convert_ids(body.ids)
    index.remove(ids, where=_where(index, body.where), missing=body.missing)
    return {"rows": len(index)}


def _where(index: Index, where: Json | None) -> Any:
    return None if where is None else index.schema.convert_filter(where)


def _columns(index: Index, body: schemas.Add | schemas.Update) -> tuple[Any, Any, Any]:
    """The ids, labels and metadata of a request, in the index's types."""
    _check_columns(index, body.metadata)
    schema = index.schema
    metadata = schema.convert_metadata(body.metadata, from_json=True)
    return schema.convert_ids(body.ids), schema.convert_labels(body.labels), metadata


def _rows(body: schemas.Rows) -> Any:
    given = [each for each in (body.vectors, body.texts, body.rows) if each is not None]
    if len(given) != 1:
        raise InputError('Give either "vectors", "texts" or "rows", as a list.')
    if body.vectors is None:
        return given[0]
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
    if len(names) > max(len(known), schemas.MAX_COLUMNS):
        raise InputError(
            f"That makes {len(names):,} metadata columns, and the limit is "
            f"{schemas.MAX_COLUMNS}. Use fewer names."
        )
