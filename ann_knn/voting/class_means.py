"""How near a query lies to each class's mean, once the spread within classes is whitened away.

Nothing here is saved. It follows from the live rows, so it shows no removed one, and whoever has
the same rows gets the same answers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ann_knn.data.metrics import normalize
from ann_knn.data.vectors import FullVectors
from ann_knn.support import threads
from ann_knn.support.batching import LARGE_CELLS, chunks, spaced
from ann_knn.support.cache import lazy
from ann_knn.support.types import Array
from ann_knn.voting.terms import Queries

SHRINKAGES = (0.15, 0.85)  # of the covariance, towards a multiple of the identity
TERMS = 2 * len(SHRINKAGES)
MAX_DIMENSIONS = 1536  # the work grows as their cube
MAX_ROWS, MAX_PRODUCTS = 30_000, 5e9  # of the sample that stands for the indexed rows
MIN_FREEDOM = 20  # rows beyond one for each class
MAX_LEVERAGE = 0.99
DENSE_UP_TO = 8  # classes for each that a query lists, up to which one product scores them all


@dataclass(frozen=True, eq=False)
class Spread:
    """The principal axes of some rows about their classes' means. Adding rows leaves it alone."""

    rows: Array
    codes: Array
    sums: Array  # of each class's points
    origin: Array
    axes: Array
    variances: Array  # along the axes
    freedom: int

    @classmethod
    def of(cls, vectors: FullVectors, rows: Array, codes: Array, classes: int) -> Self:
        """Measure some rows, whose classes these are."""
        points = points_of(vectors, vectors.data[rows])
        origin = points.mean(axis=0)
        points -= origin
        sums, sizes = _sums(points, codes, classes), np.bincount(codes, minlength=classes)
        points -= (sums / sizes.clip(1)[:, None])[codes]
        freedom = max(1, len(rows) - int(np.count_nonzero(sizes)))
        variances, axes = np.linalg.eigh(points.T @ points / freedom)
        return cls(rows, codes, sums, origin, axes, variances.clip(0), freedom)


class ClassMeans:
    """The means of the classes, among a sample of the indexed rows and all the added ones."""

    def __init__(self, vectors: FullVectors, spread: Spread, added: Array, codes: Array) -> None:
        self._vectors, self._spread, self._codes = vectors, spread, codes
        classes = len(spread.sums)
        self._members = np.append(spread.rows, added)
        self._sizes = np.bincount(codes[self._members], minlength=classes)
        sums = spread.sums + _sums(self._centred(vectors.data[added]), codes[added], classes)
        self._means = (sums / self._sizes.clip(1)[:, None]) @ spread.axes

    @classmethod
    def of(
        cls,
        vectors: FullVectors,
        voting: Array,
        codes: Array,
        classes: int,
        indexed: int,
        spreads: list[Spread],
    ) -> Self | None:
        """Measure the rows that `voting` marks. `spreads` keeps the last, which may still hold."""
        rows = np.flatnonzero(voting[:indexed])
        most = min(MAX_ROWS, int(MAX_PRODUCTS / vectors.dimensions**2))
        rows = rows[spaced(len(rows), most)] if len(rows) > most else rows
        if vectors.dimensions > MAX_DIMENSIONS or len(rows) < classes + MIN_FREEDOM:
            return None
        for spread in spreads[:1]:
            is_same = np.array_equal([spread.rows, spread.codes], [rows, codes[rows]])
            if is_same and len(spread.sums) == classes:
                break
        else:
            spread = Spread.of(vectors, rows, codes[rows], classes)
            spreads[:] = [spread]
        if not 0 < spread.variances.mean() < np.inf:
            return None
        return cls(vectors, spread, indexed + np.flatnonzero(voting[indexed:]), codes)

    def _centred(self, rows: Array) -> Array:
        return np.asarray(points_of(self._vectors, rows) - self._spread.origin)

    @lazy
    def _whitened(self) -> list[tuple[Array, Array, Array]]:
        """For each shrinkage, the scale of each axis, the means, and their squared lengths."""
        variances, whitened = self._spread.variances, []
        for shrinkage in SHRINKAGES:
            scales = 1 / np.sqrt((1 - shrinkage) * variances + shrinkage * variances.mean())
            means = self._means * scales
            whitened.append((scales, means, np.vecdot(means, means)))
        return whitened

    def terms(self, queries: Queries, places: Array, codes: Array) -> Array:
        """Score pairs of a query and a class: by the distance to its mean, and by the angle."""
        with np.errstate(all="ignore"), threads.single_blas():
            turned = self._centred(queries.values) @ self._spread.axes
            terms = [
                self._terms(turned * scales, means, lengths, shrinkage, queries, places, codes)
                for shrinkage, (scales, means, lengths) in zip(
                    SHRINKAGES, self._whitened, strict=True
                )
            ]
        return np.asarray(np.nan_to_num(np.hstack(terms), posinf=0, neginf=0))

    def _terms(
        self,
        points: Array,
        means: Array,
        lengths: Array,
        shrinkage: float,
        queries: Queries,
        places: Array,
        codes: Array,
    ) -> Array:
        own, mean = np.vecdot(points, points)[places], lengths[codes]
        both, sizes = _products(points, means, places, codes), self._sizes[codes]
        if queries.rows is not None:
            # A stored row leaves its class's mean exactly, and the covariance by Sherman-Morrison.
            labels = self._codes[queries.rows]
            total = self._sizes[labels]
            copies = np.minimum(1 if queries.copies is None else queries.copies, total - 1).clip(0)
            copies = np.where(np.isin(queries.rows, self._members), copies, 0)
            residuals = points - means[labels]
            squared, along = np.vecdot(residuals, residuals), np.vecdot(residuals, points)[places]
            toward = _products(residuals, means, places, codes)
            is_own = codes == labels[places]
            shift = np.where(is_own, (copies / (total - copies).clip(1))[places], 0)
            mean = mean - 2 * shift * toward + shift**2 * squared[places]
            both, toward = both - shift * along, toward - shift * squared[places]
            sizes = np.where(is_own, sizes - copies[places], sizes)
            weight = (
                (1 - shrinkage) / self._spread.freedom * copies * total / (total - copies).clip(1)
            )
            gain = (weight / (1 - (weight * squared).clip(max=MAX_LEVERAGE)))[places]
            own, mean = own + gain * along**2, mean + gain * toward**2
            both = both + gain * along * toward
        # A mean of few rows lies further from any new row.
        distances = (own + mean - 2 * both).clip(0) / (1 + 1 / sizes.clip(1))
        return np.column_stack([-np.log1p(distances), both / np.sqrt(own * mean)])


def points_of(vectors: FullVectors, rows: Array) -> Array:
    """Return rows or queries in float64, and for cosine on the unit sphere."""
    return normalize(rows) if vectors.metric == "cosine" else rows.astype(np.float64)


def _sums(points: Array, codes: Array, classes: int) -> Array:
    from scipy.sparse import csr_array  # slow to import

    members = np.ones(len(codes)), (codes, np.arange(len(codes)))
    return np.asarray(csr_array(members, (classes, len(codes))) @ points, np.float64)


def _products(points: Array, means: Array, places: Array, codes: Array) -> Array:
    """Each pair's product, in memory that does not grow with classes times queries."""
    if len(means) * len(points) <= min(DENSE_UP_TO * len(places), LARGE_CELLS) + len(means):
        return np.asarray((points @ means.T)[places, codes])
    parts = chunks(len(places), points.shape[1])
    return np.concatenate([np.vecdot(points[places[part]], means[codes[part]]) for part in parts])
