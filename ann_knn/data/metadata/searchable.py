"""Testing all the values of an Arrow array at once, with caches that make the next test quick."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.data import values as value_arrays
from ann_knn.data.metadata import comparison
from ann_knn.data.metadata.conversion import JSON, is_number, to_objects
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array

ARROW_ORDERINGS = {"$gt": "greater", "$gte": "greater_equal", "$lt": "less", "$lte": "less_equal"}
FEW_KEYS = 8  # comparing with each beats a hash table


class Searchable:
    """An array that filters test. A null matches nothing, nor does a value of another sort."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array
        self._is_text = array.type in (pa.large_string(), pa.large_binary())
        self._is_numbers = is_number(array.type) or pa.types.is_temporal(array.type)

    def matches(self, operator: str, wanted: list[Any]) -> Array:
        """Return a mask of the entries that satisfy a filter's condition."""
        type_ = self.array.type
        wanted = [value for value in wanted if comparison.can_match(operator, value, type_)]
        if not wanted:
            return np.zeros(len(self.array), bool)
        if operator == "$in":
            return self._is_in(comparison.keys(wanted, type_))
        return (
            self._contains(wanted[0])
            if operator == "$contains"
            else self._compare(operator, wanted[0])
        )

    @property
    def distinct(self) -> pa.Array:
        """Its different texts."""
        return self._words[0]

    def _is_in(self, keys: list[Any]) -> Array:
        stored = comparison.stored(self.array)
        if self._is_text:
            return self._by_word(pc.is_in(self._words[0], pa.array(keys, stored.type)))
        if self._is_numbers and len(keys) <= FEW_KEYS:
            found = np.zeros(len(self.array), bool)
            for key in keys:
                found |= self._numbers == key
            return self._present(found)
        return np.asarray(pc.is_in(stored, pa.array(keys, stored.type)).to_numpy(False))

    def _compare(self, operator: str, value: Any) -> Array:
        type_ = self.array.type
        if self._is_text:
            bound = value.encode(errors="surrogatepass") if isinstance(value, str) else value
            words = self._words[0].cast(pa.large_binary())
            return self._by_word(
                pc.call_function(ARROW_ORDERINGS[operator], [words, pa.scalar(bound, words.type)])
            )
        if self._is_numbers:
            bound = comparison.ticks(value, type_) if pa.types.is_temporal(type_) else value
            return self._present(value_arrays.compare(self._numbers, operator, bound))
        bound = Decimal(str(value))  # decimals, and integers beyond 64 bits
        compare = value_arrays.ORDERINGS[operator]
        marks = (
            isinstance(each, Real | Decimal) and compare(each, bound) for each in self._objects
        )
        return np.fromiter(marks, bool, len(self.array))

    def _contains(self, value: Any) -> Array:
        if self.array.type == JSON:
            marks = (isinstance(each, list) and value in each for each in self._objects)
            return np.fromiter(marks, bool, len(self.array))
        elements, parents = self._elements
        found = np.zeros(len(self.array), bool)
        found[parents[np.flatnonzero(elements.matches("$in", [value]))]] = True
        return found

    def _present(self, mask: Array) -> Array:
        return mask & self.is_valid if self.array.null_count else mask

    def _by_word(self, marks: pa.Array) -> Array:
        return value_arrays.marked(self._words[1], np.append(marks.to_numpy(False), False))

    @lazy
    def is_valid(self) -> Array:
        """A mask of the entries that are not null."""
        return np.asarray(self.array.is_valid().to_numpy(False))

    @lazy
    def _numbers(self) -> Array:
        stored = comparison.stored(self.array)
        numbers = np.asarray((stored.fill_null(0) if stored.null_count else stored).to_numpy())
        if numbers.dtype.kind == "f" or numbers.min(initial=0) < 0:
            return numbers
        # Years and small codes compare several times as fast in a narrow type.
        return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)

    @lazy
    def _words(self) -> tuple[pa.Array, Array]:
        """The distinct texts, and each entry's place among them. A null's is past the last."""
        encoded = self.array.dictionary_encode()
        count = len(encoded.dictionary)
        places = encoded.indices.fill_null(count).to_numpy().astype(np.min_scalar_type(count))
        return encoded.dictionary, places

    @lazy
    def _elements(self) -> tuple["Searchable", Array]:
        """The elements of all the lists, and the entry that each belongs to."""
        lengths = pc.list_value_length(self.array).fill_null(0).to_numpy()
        return Searchable(self.array.flatten()), np.repeat(np.arange(len(lengths)), lengths)

    @lazy
    def _objects(self) -> Array:
        return to_objects(self.array)
