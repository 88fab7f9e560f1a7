"""The vector store."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self
from uuid import uuid4

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

from ann_knn.errors import InputError, InputTypeError
from ann_knn.index import Index
from ann_knn.langchain.documents import check_not_nested, to_documents, to_record
from ann_knn.support import validation
from ann_knn.support.batching import chunks
from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Filter, Json, PathLike

UNIT_TOLERANCE = 1e-3  # of a vector's length

_creating = threading.Lock()  # an index, for the first documents of a store


class AnnKnnVectorStore(VectorStore):
    """A vector store that tunes itself as it grows.

    A search takes a `filter` on the documents' metadata, as `Index.search` takes `where`, and
    that method's `mode` and `group_by`. A score is a distance, so lower is nearer.

    Parameters
    ----------
    embedding : Embeddings
    index : Index, optional
        One that holds documents already, such as that of `Index.open`.
    metric : {"cosine", "euclidean", "manhattan", "dot"}, optional
        By default cosine, or that of the index.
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
        metric: str | None = None,
        **options: Any,
    ) -> None:
        self._metric = (metric or "cosine") if index is None else index.metric
        if index is None:
            Index.empty(1, self._metric, **options)  # which checks them
        elif metric not in (None, index.metric):
            options = {"metric": metric}
        if index is not None and options:
            raise InputError(f"The index fixes its {next(iter(options))}. Leave that out.")
        self.embedding, self.index = embedding, index
        self._options = options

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
        batch_size: int | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Add texts, or replace those whose ids are there already, and return the ids.

        `batch_size` is how many are embedded at once. An index that has labels takes each from the
        metadata's "label".
        """
        _check_known(kwargs, "metadatas, ids and batch_size")
        texts = [texts] if isinstance(texts, str) else list(texts)
        for name, values in (("metadatas", metadatas), ("ids", ids)):
            if values and len(values) != len(texts):
                raise InputError(f"There are {len(values)} {name} for {len(texts)} texts.")
        given: Sequence[str | None] = ids or [None for _ in texts]
        names = [str(uuid4() if id_ is None else id_) for id_ in given]
        if not (rows := list({name: row for row, name in enumerate(names)}.values())):  # last wins
            return []
        records = [
            to_record(texts[row], (metadatas[row] or {}) if metadatas else {}) for row in rows
        ]
        vectors = []
        for part in chunks(len(rows), 1, cells=batch_size or len(rows)):
            vectors += self.embedding.embed_documents([texts[row] for row in rows[part]])
        index = self._index(len(vectors[0]))
        schema = index.schema
        labels = [record.pop("label", None) for record in records] if schema.has_labels else None
        if schema.has_integer_ids and all(id_ is None for id_ in given):
            return list(map(str, index.add(vectors, None, labels, records).tolist()))
        own_ids = schema.convert_ids([names[row] for row in rows])
        index.add(vectors, own_ids, labels, records, replace=True)
        return names

    def delete(
        self,
        ids: list[str] | None = None,
        filter: Filter | None = None,
        where: Filter | None = None,
        **kwargs: Any,
    ) -> bool:
        """Remove the documents that have these ids, or else those that match `filter`.

        A key that no document has is an error here, and so is a negation that spares no document,
        since a slip could remove them all.
        """
        _check_known(kwargs, "ids and filter")
        if self.index:
            where = self._where(filter, where)
            if self.index.schema.has_negation(where) and len(self.index.ids(where)) == len(
                self.index
            ):
                raise InputError(
                    "That filter would spare no document. Check its keys and values, or delete "
                    "them all by their ids."
                )
            self.index.remove(self._own_ids(ids), where=where, missing="ignore")
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        """Return those of these documents that exist."""
        if self.index is None:
            return []
        return to_documents(self.index.get(self._own_ids(ids), missing="ignore"))

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        """Return the nearest documents."""
        return [document for document, _ in self.similarity_search_with_score(query, k, **kwargs)]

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
        return self.similarity_search_with_score_by_vector(vector, k, text=query, **kwargs)

    def similarity_search_with_score_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        filter: Filter | None = None,
        *,
        where: Filter | None = None,
        exact: bool = False,
        score_threshold: float | None = None,
        mode: str | None = None,
        group_by: str | None = None,
        text: str | None = None,
        **kwargs: Any,
    ) -> list[tuple[Document, float]]:
        """Return the nearest documents to a vector, up to any `score_threshold`, with distances."""
        _check_known(kwargs, "k, filter, mode, group_by, exact and score_threshold")
        k = validation.whole_number(k, "k")
        if not self.index:
            return []
        where = self.index.schema.allow_unknown_columns(self._where(filter, where))
        mode = mode or (None if text is None else self.index.schema.mode)
        hits = self.index.search(
            embedding, k, where, exact=exact, mode=mode, group_by=group_by, text=text
        )
        found = zip(to_documents(hits), hits.distances[0].tolist(), strict=True)
        return [each for each in found if score_threshold is None or each[1] <= score_threshold]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        """Return near documents that differ from each other."""
        vector = self.embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(
            vector, k, fetch_k, lambda_mult, text=query, **kwargs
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
        vectors: Any = stored.vectors
        rows = vectors.toarray() if is_sparse(vectors) else vectors
        picks = maximal_marginal_relevance(np.array(embedding), rows.tolist(), lambda_mult, k)
        documents = to_documents(stored)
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
        """From a distance to a score from 0 to 1. For unit vectors, that is the similarity."""
        if self._metric not in ("cosine", "dot"):
            return lambda distance: 1 / (1 + distance)
        if self._metric == "dot" and not self._has_unit_vectors():
            return lambda distance: (1 - distance / (1 + abs(distance))) / 2
        at_zero = 1.0 if self._metric == "cosine" else 0.0
        return lambda distance: min(1.0, max(0.0, at_zero - distance))

    def _index(self, dimensions: int) -> Index:
        with _creating:
            if self.index is None:
                self.index = Index.empty(dimensions, self._metric, **self._options)
            return self.index

    def _has_unit_vectors(self) -> bool:
        if not self.index:
            return True
        vector = self.index.get(self.index.ids()[:1]).vectors
        return bool(abs((vector**2).sum() - 1) <= UNIT_TOLERANCE)

    def _where(self, filter: Filter | None, where: Filter | None) -> Filter | None:
        """`where` is the index's own name for a filter."""
        assert self.index is not None
        if filter is not None and where is not None:
            raise InputError("filter and where are two names for one thing. Give one of them.")
        condition = where if filter is None else filter
        check_not_nested(condition, self.index.schema.private_metadata)
        schema = self.index.schema
        named = schema.ids_named_in(condition) if "id" in schema.metadata else []
        if named and not any(each in self.index for each in named):  # as other stores take it
            raise InputError(
                'A filter on "id" means the id of the document, and none has that one. '
                'For the metadata key of that name, write "metadata.id".'
            )
        return condition

    def _own_ids(self, ids: Sequence[Any] | None) -> Any:
        """A document's id is always text, and those of an index that `build` made may not be."""
        assert self.index is not None
        if ids is None:
            return None
        return self.index.schema.parse_ids([ids] if isinstance(ids, str) else list(map(str, ids)))


def _check_known(others: Json, known: str) -> None:
    """Another store's keyword may be a filter, which must not be dropped."""
    if others:
        raise InputTypeError(f"This store has no keyword {next(iter(others))!r}. It takes {known}.")
