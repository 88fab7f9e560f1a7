"""How hard a search tries."""

from dataclasses import asdict, dataclass, replace
from enum import Enum
from math import ceil
from typing import NamedTuple, Self


class Exact(Enum):
    """Asks for the true neighbours, whatever the kind."""

    EXACT = "exact"


EXACT = Exact.EXACT


class Range(NamedTuple):
    """The least and the greatest useful value of a search parameter."""

    least: int
    most: int


@dataclass(frozen=True, slots=True)
class SearchParams:
    """The parameters of an approximate search. A kind leaves those that it lacks at zero.

    Attributes
    ----------
    probes : int
        The inverted lists to scan, which Faiss calls `nprobe`.
    candidates : int
        The rows to re-rank by true distance. A search always takes at least k.
    breadth : int
        The beam width of a graph search, which Faiss calls `efSearch`.
    percent : int
        For a sharded index, the percentage of each shard's own parameters.
    """

    probes: int = 0
    candidates: int = 0
    breadth: int = 0
    percent: int = 0

    def in_use(self) -> dict[str, int]:
        """Return the parameters that are set, by name."""
        return {name: value for name, value in asdict(self).items() if value}

    def scaled(self, factor: float, ranges: dict[str, Range]) -> Self:
        """Multiply every parameter, within its useful range."""
        values = {
            name: min(max(ceil(getattr(self, name) * factor), least), most)
            for name, (least, most) in ranges.items()
        }
        return type(self)(**values)

    def with_extra_candidate(self) -> Self:
        """Make room for a stored row, which finds itself when it is the query."""
        return replace(self, candidates=self.candidates + 1) if self.candidates else self


Params = SearchParams | Exact
