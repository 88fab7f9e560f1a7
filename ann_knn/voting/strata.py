"""The groups of validation queries within which a vote must agree with exact search.

A mean over all rows says little about a rare class, or about queries unlike the rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ann_knn.calibration.ground_truth import DEEPEST_GROUP, GroundTruth
from ann_knn.calibration.validation import ValidationSet
from ann_knn.support.batching import places_in_runs
from ann_knn.support.types import Array

# Rare classes are topped up with more of their rows, to this many queries each and in all.
CLASS_QUERIES, MAX_EXTRA_QUERIES = 400, 2000
MIN_PER_CLASS = 150  # classes with fewer queries are judged together
# Times the promised disagreement. Made-up queries have closer votes than real ones, so get more.
CLASS_ALLOWANCE, HARD_ALLOWANCE = 0.8, 1.3


@dataclass(frozen=True)
class Strata:
    """Validation sets, whose queries are numbered in one sequence. The first set is ordinary."""

    sets: list[ValidationSet]
    groups: Array  # the stratum of each query
    allowances: Array  # each query's part in its stratum's allowance

    @classmethod
    def single(cls, ordinary: ValidationSet) -> Self:
        """Make one stratum of the ordinary queries."""
        return cls([ordinary], np.zeros(len(ordinary), np.int64), np.ones(len(ordinary)))

    @classmethod
    def of(cls, ordinary: ValidationSet, truth: GroundTruth, codes: Array) -> Self:
        """Make a stratum of each class, and of each type of hard query. `codes` are the labels."""
        asked = np.empty(0, np.int64) if ordinary.own_rows is None else ordinary.own_rows
        extra = _rows_of_rare_classes(codes, asked, np.random.default_rng(truth.seed))
        sets = [ordinary, truth.stored(extra, ordinary.k)] if len(extra) else [ordinary]

        classes = codes[np.append(asked, extra)].astype(np.int64)
        pooled = int(codes.max()) + 1
        classes[np.bincount(classes)[classes] < MIN_PER_CLASS] = pooled
        unlabelled = np.full(len(ordinary) - len(asked), pooled + 1)
        groups = [unlabelled, classes]
        allowances = [np.full(len(ordinary) + len(extra), CLASS_ALLOWANCE)]
        for hard in truth.hard(ordinary.k):
            if hard.hidden < DEEPEST_GROUP:  # that set is for testing a large k
                sets.append(hard)
                groups.append(np.full(len(hard), pooled + len(sets)))
                allowances.append(np.full(len(hard), HARD_ALLOWANCE))
        return cls(sets, np.concatenate(groups), np.concatenate(allowances))

    def subsets(self, queries: Array) -> list[ValidationSet]:
        """Return the parts of the sets that some queries make up, given in ascending order."""
        starts = np.cumsum([0, *map(len, self.sets)])
        parts = np.split(queries, np.searchsorted(queries, starts[1:-1]))
        each = zip(self.sets, parts, starts, strict=False)
        return [whole.subset(part - start) for whole, part, start in each if len(part)]

    def hold(self, agrees: Array, disagreement: float) -> bool:
        """Say whether every stratum stays within its allowance of `disagreement`."""
        allowed = disagreement * np.bincount(self.groups, self.allowances)
        misses = np.bincount(self.groups[~agrees], minlength=len(allowed))
        return bool((misses <= allowed).all())


def _rows_of_rare_classes(codes: Array, asked: Array, rng: np.random.Generator) -> Array:
    """Rows that are not yet queries, taken first from the classes that have the fewest."""
    counts = np.bincount(codes[asked], minlength=int(codes.max()) + 1)
    others = rng.permutation(np.setdiff1d(np.arange(len(codes)), asked))
    others = others[np.argsort(codes[others], kind="stable")]
    classes = codes[others]
    count_before = counts[classes] + places_in_runs(classes)
    neediest = np.argsort(count_before, kind="stable")[:MAX_EXTRA_QUERIES]
    return np.sort(others[neediest[count_before[neediest] < CLASS_QUERIES]])
