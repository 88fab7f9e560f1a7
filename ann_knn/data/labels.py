"""Labels, encoded as positions among the sorted classes."""

from typing import Any, NamedTuple, Self

import numpy as np

from ann_knn.data.values import FEW_MARKS, is_text, safe_to_append, to_array
from ann_knn.errors import InputError
from ann_knn.support.allocation import SpareCapacity
from ann_knn.support.types import Array


class Labels(NamedTuple):
    """The distinct labels in order, and each row's position among them."""

    classes: Array
    codes: Array

    @classmethod
    def encode(cls, labels: Any, rows: int, noun: str = "label") -> Self:
        """Check and encode one label for each row."""
        values = to_array(labels, f"{noun}s", rows)
        missing = values != values  # NaN
        if values.dtype == object:
            missing |= np.array([value is None for value in values], bool)
        if missing.any():
            raise InputError(
                f"Row {missing.argmax()} (counting from 0) has no {noun}. Give it one or drop it."
            )
        try:
            classes = np.unique(values)
        except TypeError:
            raise InputError(
                f"The {noun}s mix strings and numbers. Use one or the other."
            ) from None
        codes = np.searchsorted(classes, values)
        return cls(classes, codes.astype(np.min_scalar_type(len(classes))))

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
        if is_text(known) != is_text(new):
            sort = "strings" if is_text(known) else "numbers"
            raise InputError(f"This index's labels are {sort}. Give the new labels as {sort} too.")
        if known.dtype.kind in "iu" and new.dtype.kind == "f" and not (new % 1).any():
            new = new.astype(np.int64)
        both = np.concatenate([known, safe_to_append(known, new)])
        classes, places = np.unique(both, return_inverse=True)
        places = places.astype(np.min_scalar_type(len(classes)))
        old_codes = self.codes if len(classes) == len(known) else places[self.codes]
        return classes, old_codes, places[len(known) :][other.codes]
