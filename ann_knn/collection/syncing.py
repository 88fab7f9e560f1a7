"""The one change that brings an index in step with a folder of documents."""

from pathlib import Path
from typing import Any

import numpy as np

from ann_knn.collection.changes import Add, Change, Remove
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.documents import LINE, PASSAGE, SOURCE, Passages, passage_id, read_passages
from ann_knn.errors import InputError
from ann_knn.results import Synced
from ann_knn.support import texts
from ann_knn.support.types import Json


def plan(snapshot: Snapshot, folder: Path, encoding: str | None) -> tuple[Change, Synced]:
    """Work the change out, embedding only the texts that no stored passage has.

    Rows that are no passages stay, and so do those of documents that could not be read.
    """
    embedder = snapshot.source.embedder
    if embedder is None or embedder.for_images:
        raise InputError("This index has no text model. Build one from the folder, with a model.")
    stored = _stored_passages(snapshot.columns)
    passages = read_passages(folder, embedder, encoding)
    by_text = {record[texts.COLUMN]: row for row, record in stored.values()}
    inherited = _Inheritance([record for _, record in stored.values()], passages)
    ids, records = [], []
    for place, id_ in enumerate(passages.ids):
        own = {name: values[place] for name, values in passages.metadata.items()}
        own[texts.COLUMN] = passages.texts[place]
        if id_ not in stored or any(stored[id_][1].get(name) != own[name] for name in own):
            ids.append(id_)
            records.append(inherited.by(own) | own)
    unread = set(passages.unread)
    gone = [id_ for id_ in stored.keys() - passages.ids if stored[id_][1][SOURCE] not in unread]
    new = list(dict.fromkeys(r[texts.COLUMN] for r in records if r[texts.COLUMN] not in by_text))
    done = Synced(len(passages.texts), len(ids), len(new), len(gone), passages.notes)
    removed = np.array(sorted(gone), object)
    if not ids:
        return Remove(removed), done

    embedded = dict(zip(new, snapshot.source.vectors_of(new) if new else (), strict=True))
    vectors = [
        embedded[text] if text in embedded else snapshot.originals(np.array([by_text[text]]))[0]
        for text in (record[texts.COLUMN] for record in records)
    ]
    added = Columns.from_values(len(ids), ids, metadata=records)
    return Add(np.array(vectors), added, replace=True, removed=removed), done


class _Inheritance:
    """The metadata that users gave to passages, which follows them through edits and renamings."""

    def __init__(self, records: list[Json], passages: Passages) -> None:
        now = set(zip(passages.metadata[SOURCE], passages.texts, strict=True))
        sources = set(passages.metadata[SOURCE])
        self._same = {(each[SOURCE], each[texts.COLUMN]): each for each in records}
        self._moved = {each[texts.COLUMN]: each for each in records if each[SOURCE] not in sources}
        self._edited = {
            (each[SOURCE], each[PASSAGE]): each
            for each in records
            if (each[SOURCE], each[texts.COLUMN]) not in now
        }
        self._shared: dict[str, Json] = {}  # by all the passages of a document
        for each in records:
            so_far = self._shared.get(each[SOURCE], each)
            self._shared[each[SOURCE]] = {k: v for k, v in so_far.items() if each[k] == v}
        for source, text in now:
            if text in self._moved:
                self._shared.setdefault(source, self._shared[self._moved[text][SOURCE]])

    def by(self, passage: Json) -> Json:
        """Return the metadata of the passage that this one was, or else that of its document."""
        source, text = passage[SOURCE], passage[texts.COLUMN]
        return (
            self._same.get((source, text))
            or self._edited.get((source, passage[PASSAGE]))
            or self._moved.get(text)
            or self._shared.get(source, {})
        )


def _stored_passages(columns: Columns) -> dict[str, tuple[int, dict[str, Any]]]:
    """The row and the metadata of each, by its id."""
    if not len(rows := columns.live_rows()):
        return {}
    if not (
        columns.has_text_ids and {SOURCE, PASSAGE, LINE, texts.COLUMN} <= columns.metadata.keys()
    ):
        raise InputError("This index was not built from a folder of documents. Build one that is.")
    values = {name: each.tolist() for name, each in columns.metadata_at(rows).items()}
    records = (
        dict(zip(values, cells, strict=True)) for cells in zip(*values.values(), strict=True)
    )
    return {
        id_: (row, record)
        for id_, row, record in zip(
            columns.ids_at(rows).tolist(), rows.tolist(), records, strict=True
        )
        if id_ == passage_id(record[SOURCE], record[PASSAGE])
    }
