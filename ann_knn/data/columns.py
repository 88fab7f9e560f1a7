"""What an index knows about its rows besides their vectors: ids, labels, weights and metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ann_knn.data import ids as id_values
from ann_knn.data.ids import IdLookup
from ann_knn.data.keywords import Keywords
from ann_knn.data.labels import Labels
from ann_knn.data.records import is_one_record, metadata_columns
from ann_knn.data.values import Origin, is_text, safe_to_append, to_array, to_weights
from ann_knn.errors import InputError
from ann_knn.support import texts, validation
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.batching import round_up
from ann_knn.support.named_columns import METADATA_PREFIX, PRIVATE_PREFIX
from ann_knn.support.types import Array

if TYPE_CHECKING:
    from ann_knn.data.metadata import MetadataColumn

ID_LIMIT = 2**63  # generated ids are int64
# So few above the highest id, `next_id` tells no more than the neighbouring ids do.
MAX_COUNTED_ID = 1000
SAVED_ID_BITS = 4


@dataclass(frozen=True, eq=False)
class Columns:
    """Immutable columns. A removed row keeps its place, as a tombstone, until `take` drops it."""

    rows: int
    ids: Array | None = None  # without them, a row's number is its id
    labels: Labels | None = None
    metadata: dict[str, "MetadataColumn"] = field(default_factory=dict)
    weights: Array | None = None  # in a vote
    next_id: int = 0  # above every whole number that has been an id
    live: Array | None = None  # a mask, once some row is removed
    has_uuid_ids: bool = False  # they are stored as text
    label_order: tuple[Any, ...] = ()  # from the lowest up, if the labels are ordered categories
    keywords: Keywords | None = None  # of the texts, once any search has needed them

    @classmethod
    def from_values(
        cls,
        rows: int,
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        weights: Any = None,
    ) -> Self:
        """Check and copy a user's columns."""
        has_uuid_ids = ids is not None and id_values.are_uuids(ids)
        if ids is not None:
            ids = id_values.to_ids(id_values.uuids_as_text(ids) if has_uuid_ids else ids, rows)
        return cls(
            rows,
            ids=ids,
            labels=None if labels is None else Labels.encode(labels, rows),
            metadata={} if metadata is None else metadata_columns(metadata, rows),
            weights=None if weights is None else to_weights(weights, rows),
            next_id=rows if ids is None else id_values.first_unused(ids),
            has_uuid_ids=has_uuid_ids,
            label_order=_order_of(labels),
        )

    @property
    def is_untouched(self) -> bool:
        """Whether it has never had a row, so that the first ones set its types."""
        return not (self.rows or self.next_id or self.ids is not None)

    @property
    def has_text_ids(self) -> bool:
        """Whether the ids are strings."""
        return self.ids is not None and is_text(self.ids)

    @property
    def id_sort(self) -> str:
        """What the ids are, in a word."""
        return "UUIDs" if self.has_uuid_ids else "strings" if self.has_text_ids else "integers"

    def require_labels(self) -> Labels:
        """Return the labels, or refuse to classify."""
        if self.labels is None:
            raise InputError(
                "This index has no labels, so it cannot classify. Build it with labels."
            )
        return self.labels

    def ids_at(self, rows: Array) -> Array:
        """Return the ids of these rows."""
        if self.ids is None:
            return rows
        return id_values.text_as_uuids(self.ids[rows]) if self.has_uuid_ids else self.ids[rows]

    def stored_ids(self, rows: Array | None = None) -> Array:
        """Return the ids of some rows or of all, with UUIDs as text."""
        if rows is None:
            return np.arange(self.rows) if self.ids is None else self.ids
        return rows if self.ids is None else self.ids[rows]

    def next_id_to_save(self) -> int:
        """Return `next_id`, rounded up where it would tell of a large id that was removed."""
        if self.ids is None or self.next_id <= MAX_COUNTED_ID + id_values.first_unused(self.ids):
            return self.next_id
        return round_up(self.next_id, 2 ** (self.next_id.bit_length() - SAVED_ID_BITS))

    def positions_of(self, rows: Array) -> Array:
        """Return where these rows come among the live ones."""
        return rows if self.live is None else np.cumsum(self.live)[rows] - 1

    def labels_at(self, rows: Array) -> Array | None:
        """Return the labels of these rows, if there are labels."""
        return None if self.labels is None else self.labels.at(rows)

    def names(self, private: bool = False) -> list[str]:
        """Return those of the user's metadata columns, or else of a front end's own."""
        return [name for name in self.metadata if name.startswith(PRIVATE_PREFIX) == private]

    def metadata_at(self, rows: Array, private: bool = False) -> dict[str, Array]:
        """Return each of those columns' values for these rows."""
        return {name: self.metadata[name].values_at(rows) for name in self.names(private)}

    def targets(self, names: Sequence[str], rows: Array | None = None) -> Array:
        """Return some metadata as floats, with a last axis for the names, or refuse a gap."""
        rows = np.arange(self.rows) if rows is None else rows
        targets = np.empty((*rows.shape, len(names)))
        for place, name in enumerate(names):
            try:
                targets[..., place] = self.metadata[name].values_at(rows)
            except (KeyError, TypeError, ValueError):
                raise InputError(
                    f"There is no column of numbers named {name!r}. Give each row a number there."
                ) from None
            if not np.isfinite(targets[..., place]).all():
                raise InputError(f"A row has no target in column {name!r}. Give it a number there.")
        return targets

    def live_mask(self) -> Array:
        """Return a new mask of the rows that are not removed."""
        return np.ones(self.rows, bool) if self.live is None else self.live.copy()

    def live_rows(self) -> Array:
        """Return the numbers of the rows that are not removed."""
        return np.arange(self.rows) if self.live is None else np.flatnonzero(self.live)

    def weighted_rows(self) -> Array:
        """Return the numbers of the live rows, without those of weight zero."""
        rows = self.live_rows()
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def rows_with(self, ids: Any, lookup: IdLookup, missing: str = "error") -> Array:
        """Return the live row that has each id. One that none has is refused, or else ignored."""
        validation.choice(missing, "missing", ("error", "ignore"))
        wanted = id_values.as_wanted(ids)
        found, rows = self.find(wanted.ravel(), lookup)
        if missing == "ignore":
            return np.asarray(rows[found])
        if not found.all():
            absent = wanted.item(int(found.argmin()))
            raise InputError(f"No row has the id {absent!r}. Check its value and type.")
        return rows.reshape(wanted.shape)

    def find(self, wanted: Array, lookup: IdLookup) -> tuple[Array, Array]:
        """Return which ids a live row has, and for those, the row."""
        found = np.zeros(len(wanted), bool)
        rows = np.zeros(len(wanted), np.int64)
        if self.has_uuid_ids:
            wanted = np.array(id_values.uuids_as_text(wanted.tolist()), object)
        usable = np.flatnonzero(id_values.of_right_type(wanted, self.has_text_ids))
        if not (len(usable) and self.rows):
            return found, rows
        wanted = to_array(wanted[usable], "ids", len(usable))
        if self.ids is None:
            found[usable] = (wanted >= 0) & (wanted < self.rows)
            rows[usable] = np.where(found[usable], wanted, 0)
        else:
            found[usable], rows[usable] = lookup.find_last(self.ids, wanted)
        if self.live is not None:
            found &= self.live[rows]
        return found, rows

    def append(self, more: Self, spare: SpareCapacity) -> Self:
        """Return columns with more rows. Rows without ids get numbers that no row has had."""
        keywords = self.keywords and self.keywords.append(more.texts())
        if self.is_untouched:
            return replace(more, keywords=keywords)
        if self.labels is None and more.labels is not None:
            raise InputError("This index has no labels. Leave them out for the new rows too.")
        if self.labels is not None and more.labels is None:
            raise InputError("This index has labels. Give them for the new rows too.")
        ids, next_id = self._appended_ids(more, spare)
        labels = weights = live = None
        if self.labels is not None and more.labels is not None:
            labels = self.labels.append(more.labels, spare)
        if self.weights is not None or more.weights is not None:
            weights = spare.append("weights", self._weights_or_ones(), more._weights_or_ones())
        if self.live is not None:
            live = spare.append("live", self.live, more.live_mask())
        metadata = self._appended_metadata(more)
        rows = self.rows + more.rows
        grown = replace(self, rows=rows, ids=ids, labels=labels, metadata=metadata)
        return replace(grown, weights=weights, next_id=next_id, live=live, keywords=keywords)

    def _weights_or_ones(self) -> Array:
        return np.ones(self.rows) if self.weights is None else self.weights

    def _appended_ids(self, more: Self, spare: SpareCapacity) -> tuple[Array | None, int]:
        if self.ids is None and more.ids is None:
            return None, self.next_id + more.rows
        old = np.arange(self.rows) if self.ids is None else self.ids
        if self.id_sort != more.id_sort:
            raise InputError(
                f"This index's ids are {self.id_sort}. Give the new rows such ids too."
            )
        if more.ids is not None:
            new = more.ids
            next_id = max(self.next_id, more.next_id)
        else:
            next_id = self.next_id + more.rows
            if next_id > ID_LIMIT:
                raise InputError("No whole numbers are left to serve as ids. Give the rows ids.")
            new = np.arange(self.next_id, next_id)
        if not len(old):
            return new, next_id
        return spare.append("ids", old, safe_to_append(old, new)), next_id

    def _appended_metadata(self, more: Self) -> dict[str, "MetadataColumn"]:
        """A column that one side lacks is missing there."""
        joined = {}
        for name, either in (self.metadata | more.metadata).items():
            old = self.metadata.get(name, type(either)(self.rows))
            new = more.metadata.get(name, type(either)(more.rows))
            joined[name] = old.append(new)
        return joined

    def coerced(self, new: Self, origin: Origin) -> Self:
        """Return new rows with their metadata in the types of these columns, or refuse them."""
        metadata = dict(new.metadata)
        for name in new.metadata.keys() & self.metadata.keys():
            from ann_knn.data.metadata.coercion import coerced  # slow to import

            metadata[name] = coerced(metadata[name], self.metadata[name], name, origin)
        return replace(new, metadata=metadata)

    def of_one_row(self, metadata: Any) -> Any:
        """Return one row's metadata as columns or records. A list stays whole in a list column."""
        if not isinstance(metadata, Mapping):
            return metadata

        def as_column(name: str, value: Any) -> Any:
            takes_lists = name in self.metadata and self.metadata[name].holds_only_lists
            is_flat_list = isinstance(value, list | tuple) and is_one_record(dict(enumerate(value)))
            return (
                [value] if is_one_record({name: value}) or (takes_lists and is_flat_list) else value
            )

        return {name: as_column(name, value) for name, value in metadata.items()}

    def filtered_column(self, name: str) -> "MetadataColumn | None":
        """Return the metadata column that a filter means by a name.

        "id" and "label" are the row's own, and `metadata.` before any name means the metadata.
        """
        if name == "id" or (name == "label" and self.labels is not None):
            return None
        bare = str(name).removeprefix(METADATA_PREFIX)
        return self.metadata.get(name, self.metadata.get(bare))

    def groups(self, name: str) -> Array:
        """Number the rows by their label or their value in a column. A row with none is alone."""
        if name == "label" and self.labels is not None:
            return self.labels.codes
        if (column := self.filtered_column(name)) is None:
            known = ", ".join(self.names() + ([] if self.labels is None else ["label"])) or "none"
            raise InputError(f"There is no column {name!r} to group by. The index has {known}.")
        if not column.has_single_values and column.types:
            raise InputError(f"Column {name!r} holds lists. Group by one of single values.")
        numbers: dict[Any, int] = {}
        values = column.values_at(np.arange(self.rows)).tolist()
        keys = (object() if each is None or each != each else _hashable(each) for each in values)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)

    def with_texts(self, values: list[str]) -> Self:
        """Return columns that also hold each row's text."""
        if texts.COLUMN in self.metadata:
            raise InputError(
                f"The texts are kept as the metadata column {texts.COLUMN!r}, and another has "
                "that name. Rename that one, or leave it out."
            )
        own = metadata_columns({texts.COLUMN: values}, self.rows)
        return replace(self, metadata=own | self.metadata)

    def texts(self) -> list[Any]:
        """Return each row's text, or None."""
        if (column := self.metadata.get(texts.COLUMN)) is None:
            return [None] * self.rows
        return list(column.values_at(np.arange(self.rows)).tolist())

    def with_keywords(self) -> Self:
        """Return columns that also hold the words of the texts."""
        if self.keywords is not None:
            return self
        if self.rows and texts.COLUMN not in self.metadata:
            raise InputError(
                f"Keywords are searched in the metadata column {texts.COLUMN!r}, which this index "
                "lacks. Build it from texts, or give them that name."
            )
        return replace(self, keywords=Keywords.of_texts(self.texts()))

    def relabel(self, rows: Array, new: Labels) -> Self:
        """Return columns in which these rows have a new label each."""
        if self.labels is None:
            raise InputError("This index has no labels to change. Build it with labels.")
        changed = self.labels.replace_at(rows, new)
        is_same = len(changed.classes) == len(self.labels.classes)
        if not (is_same and changed.has_live_rows(self.labels.codes[rows], self.live)):
            changed = changed.without_empty_classes(self.live)
        return replace(self, labels=changed)

    def with_values(self, name: str, rows: Array, new: "MetadataColumn") -> Self:
        """Return columns in which these rows have a new value each in a metadata column."""
        old = self.metadata.get(name, type(new)(self.rows))
        if old.holds_only_lists and new.has_single_values:
            raise InputError(
                f"Column {name!r} holds lists, and the new values are no lists. "
                f"Give a record for each row, as in [{{{name!r}: [...]}}]."
            )
        changed = replace(self, metadata=self.metadata | {name: old.replace_at(rows, new)})
        return replace(changed, keywords=None) if name == texts.COLUMN else changed

    def remove(self, rows: Array) -> Self:
        """Return columns in which these rows are tombstones."""
        live = self.live_mask()
        live[rows] = False
        labels = self.labels
        if labels is not None and not labels.has_live_rows(labels.codes[rows], live):
            labels = labels.without_empty_classes(live)
        return replace(self, live=live, labels=labels)

    def take(self, rows: Array) -> Self:
        """Return columns of only these rows, which keep their ids."""
        labels = self.labels
        if labels is not None:
            labels = Labels(labels.classes, labels.codes[rows]).without_empty_classes()
        ids = self.stored_ids(rows)
        if self.has_text_ids and not len(rows):  # an empty array of objects would not say so
            ids = np.empty(0, str)
        return type(self)(
            len(rows),
            ids=ids,
            labels=labels,
            metadata={name: column.take(rows) for name, column in self.metadata.items()},
            weights=None if self.weights is None else self.weights[rows],
            next_id=self.next_id,
            live=None if self.live is None or self.live[rows].all() else self.live[rows],
            has_uuid_ids=self.has_uuid_ids,
            label_order=self.label_order,
            keywords=self.keywords and self.keywords.take(rows),
        )


def _hashable(value: Any) -> Any:
    return repr(value) if isinstance(value, list | dict) else value


def _order_of(labels: Any) -> tuple[Any, ...]:
    if labels is None or isinstance(labels, np.ndarray | list):
        return ()
    from ann_knn.data.metadata.conversion import order_of  # slow to import

    return order_of(labels)
