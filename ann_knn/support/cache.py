"""Caches that threads can share."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, cast

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class BoundedCache(Generic[Key, Value]):
    """Keeps the values that were made last.

    It takes no lock, so no thread waits and a fork breaks nothing. The dictionary is replaced and
    never changed, and at worst two threads make the same value.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[Key, Value] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        """Return the value for `key`, from `make` if it is not here."""
        entries = self._entries
        if key in entries:
            return entries[key]
        value = make()
        newest = [*self._entries.items(), (key, value)][-self._size :]
        self._entries = dict(newest)
        return value

    def items(self) -> dict[Key, Value]:
        """Return what is here now."""
        return dict(self._entries)


class lazy(Generic[Value]):
    """A property that is computed on first use and then kept.

    Before Python 3.12, `functools.cached_property` holds one lock for all instances of a class. So
    a slow first use would stall other indexes, and a fork during it would hang the child.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        value = self._compute(instance)
        return cast(Value, vars(instance).setdefault(self._compute.__name__, value))
