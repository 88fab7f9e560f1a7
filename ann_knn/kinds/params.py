"""How hard a search tries. Each kind declares its own parameters, and the tuner sets them."""

from collections.abc import Mapping
from enum import Enum
from math import ceil
from typing import NamedTuple, Self


class Exact(Enum):
    """Asks for the true neighbours, whatever the kind."""

    EXACT = "exact"


EXACT = Exact.EXACT


class Role(Enum):
    """When the tuner raises a parameter."""

    EFFORT = "until ordinary queries reach the recall, and then until hard ones do"
    ORDINARY = "until ordinary queries reach the recall; it does little for hard ones"
    RERANKING = (
        "as an effort, but for hard queries only once they reach the rows that it would miss"
    )
    GUARD = "while that costs ordinary queries little, and then until hard ones reach the recall"
    FALLBACK = "only if the others cannot keep the promise"
    SIZE = "never: the kind fits it to the queries"


TUNED_FIRST = Role.EFFORT, Role.ORDINARY, Role.RERANKING


class Parameter(NamedTuple):
    """What a kind declares about one of its search parameters.

    Attributes
    ----------
    least, most : float
        Its useful range. Integers mean a count.
    stride_power : float
        A step of the tuner multiplies it by the stride to this power.
    work_power : float
        A search that is to take some times the work multiplies it by that to this power.
    k_power : float
        A search for some times the neighbours multiplies it by that to this power.
    is_safeguard : bool
        Whether a search that is to take less work than was calibrated does without it.
    """

    least: float
    most: float
    role: Role = Role.EFFORT
    stride_power: float = 1
    work_power: float = 1
    k_power: float = 0
    is_safeguard: bool = False

    def rounded(self, value: float) -> float:
        """Return the value, rounded up if it is a count."""
        return ceil(value) if isinstance(self.least, int) else value

    def clip(self, value: float) -> float:
        """Return the nearest value in its range."""
        return min(max(self.rounded(value), self.least), self.most)


Declared = dict[str, Parameter]


def with_roles(declared: Declared, *roles: Role) -> Declared:
    """Return the parameters that have one of these roles."""
    return {name: parameter for name, parameter in declared.items() if parameter.role in roles}


def tuned_first(declared: Declared) -> Declared:
    """Return the parameters that set the effort of every query."""
    return with_roles(declared, *TUNED_FIRST)


class SearchParams:
    """Values by name, which never change. Any that is not set is zero.

    They are for `k` neighbours. A search for fewer finds that many and drops the rest.
    """

    __slots__ = ("_key", "k", "values")

    def __init__(self, k: int = 1, **values: float) -> None:
        self.k = k
        self.values: Mapping[str, float] = {name: each for name, each in values.items() if each}
        self._key = k, frozenset(self.values.items())

    def __getitem__(self, name: str) -> float:
        return self.values.get(name, 0)

    def count(self, name: str) -> int:
        """Return a parameter that is a count."""
        return int(self.values.get(name, 0))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SearchParams) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"SearchParams({self.k}, **{self.values})"

    def with_values(self, **values: float) -> Self:
        """Return these parameters with some replaced."""
        return type(self)(self.k, **{**self.values, **values})

    def scaled(self, factor: float, declared: Declared) -> Self:
        """Return parameters that take about `factor` times the work."""
        values = {}
        for name, parameter in declared.items():
            value = parameter.rounded(self[name] * factor**parameter.work_power)
            if factor < 1 and parameter.is_safeguard:
                value = 0
            elif parameter.role in TUNED_FIRST:
                value = parameter.clip(value)
            values[name] = value
        return self.with_values(**values)

    def for_k(self, k: int, declared: Declared) -> Self:
        """Return the parameters for another k."""
        values = {
            name: parameter.rounded(self[name] * (k / self.k) ** parameter.k_power)
            for name, parameter in declared.items()
        }
        return type(self)(k, **values)


Params = SearchParams | Exact
