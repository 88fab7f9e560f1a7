"""What an index knows about its rows besides their vectors: ids, labels, weights and metadata."""

import json
from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ann_knn import memory, named_columns
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.values import column, encode, fitted, is_text, joined, own_ids, weights_of

if TYPE_CHECKING:
    from ann_knn.metadata import MetadataColumn


@dataclass(frozen=True, eq=False)
class Columns:
    """A change gives new columns. Removed rows keep their places until `taken` drops them."""

    rows: int
    ids: Array | None  # None for row numbers
    classes: Array | None  # the distinct labels of the live rows, sorted
    codes: Array | None  # each row's position in `classes`
    metadata: dict[str, "MetadataColumn"]
    weights: Array | None = None  # in a vote
    next_id: int = 0  # above every whole number that has been an id
    live: Array | None = None  # None while no row is removed
    _order: list[Array] = field(default_factory=list)  # of the earlier ids, once one is looked up

    @classmethod
    def of(cls, rows: int, ids: Any, labels: Any, metadata: Any, weights: Any = None) -> Self:
        classes, codes = (None, None) if labels is None else encode(labels, rows)
        named = _metadata_columns(metadata, rows)
        ids = None if ids is None else own_ids(ids, rows)
        return cls(rows, ids, classes, codes, named, weights_of(weights, rows), _above(ids, rows))

    def ids_of(self, rows: Array) -> Array:
        return rows if self.ids is None else self.ids[rows]

    def labels_of(self, rows: Array) -> Array | None:
        return (
            None if self.classes is None or self.codes is None else self.classes[self.codes[rows]]
        )

    def metadata_of(self, rows: Array) -> dict[str, Array]:
        return {name: values.values_at(rows) for name, values in self.metadata.items()}

    def live_rows(self) -> Array:
        return np.arange(self.rows) if self.live is None else np.flatnonzero(self.live)

    def weighted_rows(self) -> Array:
        """The live rows, without those of weight zero."""
        rows = self.live_rows()
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def rows_of(self, ids: Any) -> Array:
        listed = list(ids) if isinstance(ids, Set) else ids
        wanted = np.atleast_1d(
            listed if isinstance(listed, np.ndarray) else np.array(listed, object)
        )
        rows = self.find(wanted.ravel())
        if (rows < 0).any():
            (absent,) = wanted.ravel()[[rows.argmin()]].tolist()
            raise InputError(f"No row has the id {absent!r}. Check its value and type.")
        return rows.reshape(wanted.shape)

    def find(self, wanted: Array) -> Array:
        """The live row of each id, or -1."""
        rows, text = np.full(len(wanted), -1), self.ids is not None and is_text(self.ids)
        sort = (str,) if text else (int, np.integer)
        usable = np.flatnonzero(
            [isinstance(id_, sort) and not isinstance(id_, bool) for id_ in wanted]
            if wanted.dtype == object
            else np.full(len(wanted), wanted.dtype.kind in ("UT" if text else "iu"))
        )
        if not (len(usable) and self.rows):
            return rows
        wanted = column(wanted[usable], "ids", len(usable))
        if self.ids is None:
            rows[usable] = np.where((wanted >= 0) & (wanted < self.rows), wanted, -1)
        else:
            rows[usable] = self._latest(self.ids, wanted)
        return rows if self.live is None else np.where(self.live[rows], rows, -1)

    def _latest(self, ids: Array, wanted: Array) -> Array:
        """A replaced row leaves its id behind, so the last row that has an id is the one."""
        if not self._order or len(ids) - len(self._order[0]) > 1000 + len(ids) // 16:
            self._order[:] = [np.argsort(ids, kind="stable")]
        order = self._order[0]
        cast, fits = fitted(wanted, ids.dtype)  # or NumPy would convert all of `ids`
        rows = order[np.searchsorted(ids[: len(order)], cast, "right", order) - 1]
        rows = np.where(ids[rows] == cast, rows, -1)
        recent = np.arange(len(order), len(ids))
        recent = recent[ids[len(order) :] == cast[0]] if len(cast) == 1 else recent
        if later := dict(zip(ids[recent].tolist(), recent.tolist(), strict=True)):
            rows = np.array(list(map(later.get, cast.tolist(), rows)))
        return np.where(fits, rows, -1)

    def appended(self, more: Self) -> Self:
        """With more rows. If they have no ids, they get numbers that no row has had."""
        if (self.classes is None) != (more.classes is None):
            has, remedy = (
                ("no labels", "Leave them out") if self.classes is None else ("labels", "Give them")
            )
            raise InputError(f"This index has {has}. {remedy} for the new rows too.")
        ids, next_id = self.ids, self.next_id + more.rows
        if ids is not None or more.ids is not None:
            ids = self.ids_of(np.arange(self.rows)) if ids is None else ids
            if is_text(ids) != (more.ids is not None and is_text(more.ids)):
                sort = "strings" if is_text(ids) else "integers"
                raise InputError(f"This index's ids are {sort}. Give the new rows such ids too.")
            if more.ids is None and next_id > 2**63:
                raise InputError("No whole numbers are left to serve as ids. Give the rows ids.")
            ids = joined(ids, np.arange(self.next_id, next_id) if more.ids is None else more.ids)
            next_id = next_id if more.ids is None else max(self.next_id, more.next_id)

        def either(old: Array | None, new: Array | None, gap: Any) -> Array:
            old = np.full(self.rows, gap) if old is None else old
            return joined(old, np.full(more.rows, gap) if new is None else new)

        grown = replace(
            self,
            rows=self.rows + more.rows,
            ids=ids,
            _order=list(self._order),
            next_id=next_id,
            metadata=self._joined_metadata(more),
            live=None if self.live is None else either(self.live, None, True),
        )
        if self.weights is not None or more.weights is not None:
            grown = replace(grown, weights=either(self.weights, more.weights, 1.0))
        if more.classes is None:
            return grown
        classes, old, new = self._merged(more)
        return replace(grown, classes=classes, codes=memory.appended(old, new))

    def _joined_metadata(self, more: Self) -> dict[str, "MetadataColumn"]:
        """A column that one side lacks is missing there."""
        joined = {}
        for name, either in (self.metadata | more.metadata).items():
            old = self.metadata.get(name, type(either)(self.rows))
            new = more.metadata.get(name, type(either)(more.rows))
            joined[name] = old.append(new)
        return joined

    def relabelled(self, rows: Array, labels: Any) -> Self:
        if self.classes is None:
            raise InputError("This index has no labels to change. Build it with labels.")
        labels = [labels] * len(rows) if np.isscalar(labels) else labels
        classes, codes, new = self._merged(self.of(len(rows), None, labels, None))
        codes = codes.copy()
        codes[rows] = new
        return replace(self, classes=classes, codes=codes)._without_empty_classes()

    def without(self, rows: Array) -> Self:
        live = np.ones(self.rows, bool) if self.live is None else self.live.copy()
        live[rows] = False
        return replace(self, live=live)._without_empty_classes()

    def taken(self, rows: Array) -> Self:
        """Only these rows, with their ids."""
        some = replace(
            self,
            rows=len(rows),
            ids=self.ids_of(rows),
            codes=None if self.codes is None else self.codes[rows],
            metadata={name: values.take(rows) for name, values in self.metadata.items()},
            weights=None if self.weights is None else self.weights[rows],
            live=None,
            _order=[],
        )
        return some._without_empty_classes()

    def _merged(self, more: Self) -> tuple[Array, Array, Array]:
        """The classes of both, and the codes of each among those."""
        assert self.classes is not None and self.codes is not None and more.classes is not None
        if len(self.classes) and is_text(self.classes) != is_text(more.classes):
            sort = "strings" if is_text(self.classes) else "numbers"
            raise InputError(f"This index's labels are {sort}. Give the new labels as {sort} too.")
        known = self.classes if len(self.classes) else more.classes[:0]
        whole = (
            known.dtype.kind in "iu"
            and more.classes.dtype.kind == "f"
            and not (more.classes % 1).any()
        )
        both = joined(known.copy(), more.classes.astype(np.int64) if whole else more.classes)
        classes, places = np.unique(both, return_inverse=True)
        places = places.astype(np.min_scalar_type(len(classes)))
        old = self.codes if len(classes) == len(known) or not len(known) else places[self.codes]
        return classes, old, places[len(known) :][more.codes]

    def _without_empty_classes(self) -> Self:
        if self.classes is None or self.codes is None:
            return self
        codes = self.codes if self.live is None else self.codes[self.live]
        if (used := np.bincount(codes, minlength=len(self.classes)) > 0).all():
            return self
        places = (np.cumsum(used) - 1).clip(0).astype(self.codes.dtype)
        return replace(self, classes=self.classes[used], codes=places[self.codes])

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        named = {"ids": self.ids, "classes": self.classes, "codes": self.codes}
        arrays = {
            f"metadata{place}.arrow": values.to_bytes()
            for place, values in enumerate(self.metadata.values())
        }
        for name, values in (named | {"weights": self.weights}).items():
            if values is not None and values.dtype == object:  # NumPy would pickle these
                arrays[f"{name}.json"] = np.frombuffer(
                    json.dumps(values.tolist()).encode(), np.uint8
                )
            elif values is not None:
                arrays[name] = values
        return {"rows": self.rows, "metadata": list(self.metadata), "next_id": self.next_id}, arrays

    @classmethod
    def restore(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Self:
        def read(name: str) -> Any:
            text = arrays.get(f"{name}.json")
            return (
                arrays.get(name) if text is None else np.array(json.loads(text.tobytes()), object)
            )

        rows, ids = facts["rows"], read("ids")
        metadata = {}
        for place, name in enumerate(facts["metadata"]):
            from ann_knn.metadata import MetadataColumn

            if (content := arrays.get(f"metadata{place}.arrow")) is not None:
                metadata[name] = MetadataColumn.from_bytes(content, rows)
            else:  # formats 1 and 2 held NumPy arrays and JSON
                metadata[name] = MetadataColumn.from_values(read(f"metadata{place}"), name, rows)
        next_id = facts["next_id"] if "next_id" in facts else _above(ids, rows)
        return cls(rows, ids, read("classes"), read("codes"), metadata, read("weights"), next_id)


def _metadata_columns(metadata: Any, rows: int) -> dict[str, "MetadataColumn"]:
    if metadata is None:
        return {}
    names = None if isinstance(metadata, list | tuple) else named_columns.names_of(metadata)
    if names is None:
        raise InputError('metadata is not a mapping. Give columns by name: {"lang": [...]}.')
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError("The metadata columns' names are not distinct strings. Make them so.")
    if not names:
        return {}
    from ann_knn.metadata import MetadataColumn

    return {name: MetadataColumn.from_values(metadata[name], name, rows) for name in names}


def _above(ids: Array | None, rows: int) -> int:
    return rows if ids is None else 0 if is_text(ids) else max(0, int(ids.max()) + 1)
