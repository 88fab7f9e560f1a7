"""How hard a search tries, and when a query may stop."""

from enum import Enum
from math import ceil
from typing import NamedTuple, Self

# How the parameters of a stopping rule follow a change in effort. The lists scanned grow about as
# the 2/3 power of the patience, and in many dimensions a ratio grows slowly with them.
PATIENCE_POWER, RATIO_POWER, DEVIATIONS_POWER = 1.5, 0.1, 0.25


class Exact(Enum):
    """Asks for the true neighbours, whatever the kind."""

    EXACT = "exact"


EXACT = Exact.EXACT


class Range(NamedTuple):
    """The least and the greatest useful value of a search parameter. Integers mean a count."""

    least: float
    most: float

    def clip(self, value: float) -> float:
        """Return the nearest value in the range, rounded up if it is a count."""
        if isinstance(self.least, int):
            value = ceil(value)
        return min(max(value, self.least), self.most)


class SearchParams(NamedTuple):
    """The parameters of an approximate search. A kind leaves those that it lacks at zero.

    Attributes
    ----------
    k : int
        The neighbours that they are for. A search for fewer finds this many and drops the rest.
    probes : int
        The inverted lists to scan at first.
    usual_probes : int
        The lists that an `int8` query usually ends up scanning. It sizes buffers and costs.
    candidates : int
        The length of the shortlist from which rows are re-ranked by true distance, at first.
    breadth : int
        The beam width of a graph search at first, which Faiss calls `efSearch`.
    percent : int
        For a sharded index, the percentage of each shard's own parameters.
    patience : float
        `int8` scans lists until lists * ratio**8 >= patience * depth**0.75, where the depth is the
        rank of the last list that gave one of the k nearest rows.
    ratio : float
        A query searches on until its own ratio is this large: the squared distance to the nearest
        place that it has not searched, over that to its k-th neighbour.
    deviations : float
        `int8` re-ranks the rows whose estimates lie within this many deviations of their error
        from the k-th true distance.
    margin : float
        `int8` refines the rows whose 1-bit estimates lie within this many deviations of their
        error from its shortlist.
    reserve : float
        A Faiss kind's shortlist must be this many times as long as its part that holds the k
        nearest rows.
    """

    k: int = 1
    probes: int = 0
    usual_probes: int = 0
    candidates: int = 0
    breadth: int = 0
    percent: int = 0
    patience: float = 0.0
    ratio: float = 0.0
    deviations: float = 0.0
    margin: float = 0.0
    reserve: float = 0.0

    def with_values(self, values: dict[str, float]) -> Self:
        """Return these parameters with some replaced."""
        return self._replace(**values)  # type: ignore[arg-type]

    def scaled(self, factor: float, ranges: dict[str, Range]) -> Self:
        """Return parameters that take about `factor` times the work.

        Those for less work do not lengthen their shortlists, or they would save little.
        """
        powers = {
            "patience": PATIENCE_POWER,
            "deviations": DEVIATIONS_POWER,
            "margin": DEVIATIONS_POWER,
        }
        values = {
            name: limits.clip(getattr(self, name) * factor ** powers.get(name, 1))
            for name, limits in ranges.items()
        }
        scaled = self.with_values(values)._replace(ratio=self.ratio * factor**RATIO_POWER)
        if "patience" in ranges:
            probes, usual = ceil(self.probes * factor), ceil(self.usual_probes * factor)
            candidates = self.k if factor < 1 else ceil(self.candidates * factor**0.5)
            scaled = scaled._replace(probes=probes, usual_probes=usual, candidates=candidates)
        return scaled._replace(deviations=0.0, reserve=0.0) if factor < 1 else scaled

    def for_k(self, k: int) -> Self:
        """Return the parameters for another k. The stopping rules follow k by themselves."""
        factor = k / self.k
        # More neighbours share more lists. Without a rule, there is no making up for too few.
        probes_factor = factor**0.5 if self.ratio or self.patience else factor
        return self._replace(
            k=k,
            probes=ceil(self.probes * probes_factor),
            usual_probes=ceil(self.usual_probes * probes_factor),
            candidates=ceil(self.candidates * factor),
            breadth=ceil(self.breadth * factor),
        )

    def with_extra_candidate(self) -> Self:
        """Make room for a stored row, which finds itself when it is the query."""
        return self._replace(candidates=self.candidates + 1) if self.candidates else self


Params = SearchParams | Exact
