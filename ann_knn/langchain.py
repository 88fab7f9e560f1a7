"""An index as a LangChain vector store. It needs the `langchain` extra."""

import json
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self
from uuid import uuid4

import numpy as np

from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.results import Hits, Records
from ann_knn.support import texts as text_values
from ann_knn.support import validation
from ann_knn.support.extras import extra
from ann_knn.support.types import Filter, Json, PathLike

extra("langchain_core", "langchain")

from langchain_core.documents import Document  # noqa: E402
from langchain_core.embeddings import Embeddings  # noqa: E402
from langchain_core.vectorstores import VectorStore  # noqa: E402
from langchain_core.vectorstores.utils import maximal_marginal_relevance  # noqa: E402

# A document's metadata that no column can hold, such as None or a dict, is JSON in this column.
OTHER_METADATA = "other_metadata"
NO_VALUE = "no_value"  # an empty column, which stands in for a key that no document has
NESTED = "nested_metadata."  # before a key, it names an empty column that marks the key as nested


class AnnKnnVectorStore(VectorStore):
    """A vector store that tunes itself as it grows.

    A search takes a `filter` on the documents' metadata, as `Index.search` takes `where`. A score
    is a distance, so lower is nearer.

    Parameters
    ----------
    embedding : Embeddings
    index : Index, optional
        One that holds documents already, such as that of `Index.open`.
    metric : {"cosine", "euclidean", "manhattan", "dot"}
    **options
        Those of `Index.empty`, such as `recall`.

    Attributes
    ----------
    index : Index or None
        None until the first documents show the length of the vectors.
    """

    def __init__(
        self,
        embedding: Embeddings,
        index: Index | None = None,
        *,
        metric: str = "cosine",
        **options: Any,
    ) -> None:
        Index.empty(1, metric, **options)  # which checks them
        self.embedding, self.index = embedding, index
        self._metric = metric if index is None else index.metric
        self._options = options
        self._creating = threading.Lock()

    @property
    def embeddings(self) -> Embeddings:
        """The model that turns texts into vectors."""
        return self.embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[Json] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        """Return a store of these texts."""
        store = cls(embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[Json] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Add texts, or replace those whose ids are there already, and return the ids."""
        texts = list(texts)
        for name, values in (("metadatas", metadatas), ("ids", ids)):
            if values and len(values) != len(texts):
                raise InputError(f"There are {len(values)} {name} for {len(texts)} texts.")
        given: Sequence[str | None] = ids or [None for _ in texts]
        names = [str(uuid4() if id_ is None else id_) for id_ in given]
        if rows := list({name: row for row, name in enumerate(names)}.values()):  # the last wins
            records = [
                _record(texts[row], (metadatas[row] or {}) if metadatas else {}) for row in rows
            ]
            vectors = self.embedding.embed_documents([texts[row] for row in rows])
            index = self._index(len(vectors[0]))
            index.add(vectors, [names[row] for row in rows], metadata=records, replace=True)
        return names

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Remove the documents that have these ids, or else those that match `filter`."""
        if self.index is not None:
            self.index.remove(
                self._own_ids(ids), where=self._where(kwargs.get("filter")), missing="ignore"
            )
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        """Return those of these documents that exist."""
        if self.index is None:
            return []
        return _documents(self.index.get(self._own_ids(ids), missing="ignore"))

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        """Return the nearest documents."""
        return self.similarity_search_by_vector(self.embedding.embed_query(query), k, **kwargs)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        """Return the nearest documents to a vector."""
        found = self.similarity_search_with_score_by_vector(embedding, k, **kwargs)
        return [document for document, _ in found]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """Return the nearest documents, with their distances."""
        vector = self.embedding.embed_query(query)
        return self.similarity_search_with_score_by_vector(vector, k, **kwargs)

    def similarity_search_with_score_by_vector(
        self, embedding: list[float], k: int = 4, filter: Filter | None = None, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """Return the nearest documents to a vector, up to any `score_threshold`, with distances."""
        if not self.index:
            return []
        k = min(validation.whole_number(k, "k"), len(self.index))
        where = self._where(kwargs.get("where") if filter is None else filter)
        hits = self.index.search(embedding, k, where, exact=kwargs.get("exact", False))
        found = zip(_documents(hits), hits.distances[0].tolist(), strict=True)
        furthest = kwargs.get("score_threshold")
        return [each for each in found if furthest is None or each[1] <= furthest]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        """Return near documents that differ from each other."""
        vector = self.embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(
            vector, k, fetch_k, lambda_mult, **kwargs
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        """Return documents near a vector that differ from each other."""
        near = self.similarity_search_by_vector(embedding, max(k, fetch_k), **kwargs)
        if not (near and self.index):
            return []
        stored = self.index.get(self._own_ids([each.id for each in near]), missing="ignore")
        picks = maximal_marginal_relevance(
            np.array(embedding), stored.vectors.tolist(), lambda_mult, k
        )
        documents = _documents(stored)
        return [documents[place] for place in picks]

    def save(self, path: PathLike) -> None:
        """Write the index to one file. The embedding model is not in it."""
        index = self.index
        if index is None:
            index = self._index(len(self.embedding.embed_query("dimensions")))
        index.save(path)

    @classmethod
    def load(cls, path: PathLike, embedding: Embeddings, mmap: bool = False) -> Self:
        """Open a saved store, with the embedding model that it was filled by."""
        return cls(embedding, Index.load(path, mmap))

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """From a distance to a score from 0 to 1. For cosine and dot, that is the similarity."""
        if self._metric not in ("cosine", "dot"):
            return lambda distance: 1 / (1 + distance)
        at_zero = 1.0 if self._metric == "cosine" else 0.0
        return lambda distance: min(1.0, max(0.0, at_zero - distance))

    def _index(self, dimensions: int) -> Index:
        with self._creating:
            if self.index is None:
                self.index = Index.empty(dimensions, self._metric, **self._options)
            return self.index

    def _where(self, condition: Any) -> Any:
        """A key that no document has yet is missing from all of them, and no error."""
        assert self.index is not None
        known = self.index.schema.metadata
        if isinstance(condition, list):
            return list(map(self._where, condition))
        if not (isinstance(condition, dict) and condition and NO_VALUE in known):
            return condition
        parts = []
        for key, value in condition.items():
            if str(key).startswith("$"):
                parts.append({key: self._where(value)})
            else:
                _check_not_nested(str(key), value, known)
                parts.append({key if key in (*known, "id") else NO_VALUE: value})
        return {"$and": parts}

    def _own_ids(self, ids: Sequence[Any] | None) -> Any:
        """A document's id is always text, and those of an index that `build` made may not be."""
        assert self.index is not None
        if ids is None:
            return None
        return self.index.schema.parse_ids([ids] if isinstance(ids, str) else list(map(str, ids)))


def _record(text: str, metadata: Json) -> Json:
    columns = {name: value for name, value in metadata.items() if _fits_column(name, value)}
    others = {name: value for name, value in metadata.items() if name not in columns}
    try:
        encoded = {OTHER_METADATA: json.dumps(others)} if others else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"The metadata cannot be stored ({error}). Use plain values.") from None
    marks = {f"{NESTED}{name}": None for name, value in others.items() if _is_nested(value)}
    return {text_values.COLUMN: text, NO_VALUE: None} | columns | encoded | marks


def _fits_column(name: str, value: object) -> bool:
    is_reserved = name in (text_values.COLUMN, OTHER_METADATA, NO_VALUE)
    return not (is_reserved or value is None or _is_nested(value))


def _is_nested(value: object) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, dict) for item in items)


def _check_not_nested(key: str, condition: object, columns: list[str]) -> None:
    """A filter would take nested values for missing ones, and so match the wrong documents."""
    nested = [name.removeprefix(NESTED) for name in columns if name.startswith(NESTED)]
    has_keys = isinstance(condition, dict) and not all(str(k).startswith("$") for k in condition)
    if has_keys or any(f"{key}.".startswith(f"{name}.") for name in nested):
        raise InputError(
            f"The filter on {key!r} reaches into nested metadata, which cannot be filtered on. "
            "Store the value under a key of its own."
        )


def _documents(rows: Hits | Records) -> list[Document]:
    columns = {name: values.ravel().tolist() for name, values in rows.metadata.items()}
    documents = []
    for place, id_ in enumerate(rows.ids.ravel().tolist()):
        values = ((name, column[place]) for name, column in columns.items())
        metadata = {name: value for name, value in values if value is not None and value == value}
        text = metadata.pop(text_values.COLUMN, "")
        metadata |= json.loads(metadata.pop(OTHER_METADATA, "{}"))
        documents.append(Document(text, id=str(id_), metadata=metadata))
    return documents
