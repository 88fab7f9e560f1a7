"""Labels, encoded as positions among the sorted classes."""

from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn.data.values import FEW_MARKS, is_text, safe_to_append, to_array
from ann_knn.errors import InputError
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.types import Array


class Labels(NamedTuple):
    """The distinct labels in order, and each row's position among them.

    Where a row has several outputs, `classes` has a row for each combination that occurs.
    """

    classes: Array
    codes: Array

    @classmethod
    def encode(cls, labels: Any, rows: int, noun: str = "label") -> Self:
        """Check and encode one label for each row, or one row of outputs."""
        values = _checked(labels, rows, noun)
        missing = values != values  # NaN
        if values.dtype == object:
            missing |= np.equal(values, None)  # type: ignore[call-overload]
        if values.dtype.kind in "fO":
            missing |= (values == np.inf) | (values == -np.inf)
        missing = missing.any(axis=tuple(range(1, values.ndim)))
        if missing.any():
            raise InputError(
                f"Row {missing.argmax()} (counting from 0) has no {noun}. Give it one or drop it."
            )
        try:
            return cls(*_distinct(values))
        except TypeError:
            raise InputError(
                f"The {noun}s mix strings and numbers. Use one or the other."
            ) from None

    @property
    def has_outputs(self) -> bool:
        """Whether each row has several labels, one for each output."""
        return self.classes.ndim > 1

    def single(self, purpose: str) -> Self:
        """Return these labels, or say that `purpose` needs one label a row."""
        if self.has_outputs:
            raise InputError(f"{purpose} needs one label for each row. Give one output at a time.")
        return self

    def outputs(self) -> list[Self]:
        """Return each output's own classes, with its code in each combination."""
        return [type(self)(*_distinct(column)) for column in self.classes.T]

    def at(self, rows: Array) -> Array:
        """Return the labels of these rows."""
        return np.asarray(self.classes[self.codes[rows]])

    def check_are_classes(self) -> None:
        """Refuse labels that are measurements."""
        if self.classes.dtype.kind != "f":
            return
        fractions = self.classes[self.classes % 1 != 0]
        if len(fractions):
            raise InputError(
                f"The labels are continuous numbers, such as {fractions[0]:g}. "
                "Give classes: whole numbers or text."
            )

    def append(self, more: Self, spare: SpareCapacity) -> Self:
        """Return the labels of both."""
        classes, old_codes, new_codes = self._common_classes(more)
        return type(self)(classes, spare.append("labels", old_codes, new_codes))

    def replace_at(self, rows: Array, new: Self) -> Self:
        """Return these labels with those of some rows replaced."""
        classes, codes, new_codes = self._common_classes(new)
        codes = codes.copy()
        codes[rows] = new_codes
        return type(self)(classes, codes)

    def has_live_rows(self, codes: Array, live: Array | None) -> bool:
        """Say whether each of these classes still has a row. For many, it does not try to tell."""
        codes = np.unique(codes)
        if len(codes) > FEW_MARKS:
            return False
        rows = (self.codes == code for code in codes)
        return all((marks if live is None else marks & live).any() for marks in rows)

    def without_empty_classes(self, live: Array | None = None) -> Self:
        """Drop the classes that no live row has. Removed rows are left with some valid code."""
        codes = self.codes if live is None else self.codes[live]
        used = np.bincount(codes, minlength=len(self.classes)) > 0
        if used.all():
            return self
        new_codes = (np.cumsum(used) - 1).clip(0).astype(self.codes.dtype)
        return type(self)(self.classes[used], new_codes[self.codes])

    def _common_classes(self, other: Self) -> tuple[Array, Array, Array]:
        """The classes of both, and the codes of each among those."""
        known, new = self.classes, other.classes
        if not len(known):  # every row was removed
            return new, self.codes, other.codes
        if known.shape[1:] != new.shape[1:]:
            raise InputError(
                f"This index has {known[0].size} labels for each row. Give the new rows as many."
            )
        if is_text(known.ravel()) != is_text(new.ravel()):
            sort = "strings" if is_text(known.ravel()) else "numbers"
            raise InputError(f"This index's labels are {sort}. Give the new labels as {sort} too.")
        if known.dtype.kind in "iu" and new.dtype.kind == "f" and not (new % 1).any():
            new = to_array(list(map(int, new.ravel())), "labels", new.size).reshape(new.shape)
        new = safe_to_append(known.ravel(), new.ravel()).reshape(new.shape)
        if not self.has_outputs and np.result_type(known, new) == known.dtype:
            places = np.searchsorted(known, new).clip(max=len(known) - 1)
            if (known[places] == new).all():  # as is usual, which spares sorting all the classes
                return known, self.codes, places.astype(self.codes.dtype)[other.codes]
        classes, places = _distinct(np.concatenate([known, new]))
        old_codes = self.codes if len(classes) == len(known) else places[self.codes]
        return classes, old_codes, places[len(known) :][other.codes]


def _checked(labels: Any, rows: int, noun: str) -> Array:
    table = labels if hasattr(labels, "shape") else np.array(labels, object)
    if len(table.shape) == 2 and table.shape[0] == rows and table.shape[1] > 1:
        cells = np.asarray(table).ravel()
        return to_array(cells, f"{noun}s", len(cells)).reshape(table.shape)
    return to_array(labels, f"{noun}s", rows)


def _distinct(values: Array) -> tuple[Array, Array]:
    """The distinct values or rows in order, and the position of each among them."""
    classes = np.unique(values)
    codes = np.searchsorted(classes, values).astype(np.min_scalar_type(len(classes)))
    if values.ndim == 1:
        return classes, codes
    combinations, codes = np.unique(codes, axis=0, return_inverse=True)
    return classes[combinations], codes.ravel().astype(np.min_scalar_type(len(combinations)))
