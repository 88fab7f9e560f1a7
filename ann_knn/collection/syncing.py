"""The one change that brings an index in step with a folder of documents."""

from typing import Any

import numpy as np

from ann_knn.collection.changes import Add, Change, Remove
from ann_knn.collection.snapshot import Snapshot
from ann_knn.data.columns import Columns
from ann_knn.documents import LINE, PASSAGE, SOURCE, Passages, passage_id
from ann_knn.errors import InputError
from ann_knn.results import Synced
from ann_knn.support import texts


def plan(snapshot: Snapshot, passages: Passages) -> tuple[Change, Synced]:
    """Work the change out, embedding only the texts that no stored passage has.

    Rows that are no passages stay, and so do those of documents that could not be read.
    """
    stored = _stored_passages(snapshot.columns)
    by_text = {record[texts.COLUMN]: row for row, record in stored.values()}
    by_place = {(record[SOURCE], record[texts.COLUMN]): record for _, record in stored.values()}
    ids, records = [], []
    for place, id_ in enumerate(passages.ids):
        own = {name: values[place] for name, values in passages.metadata.items()}
        own[texts.COLUMN] = passages.texts[place]
        if id_ not in stored or any(stored[id_][1].get(name) != own[name] for name in own):
            ids.append(id_)
            records.append(by_place.get((own[SOURCE], own[texts.COLUMN]), {}) | own)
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
