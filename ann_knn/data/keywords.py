"""The words of each row's text, as an inverted index, and their BM25 scores.

SQLite's FTS5 finds the words, stems them and inverts them. Its lists are then kept as arrays, which
a snapshot can share, a filter can mask, and a removal leaves nothing in. Its own ranking takes no
mask, and is many times slower where a query has common words.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from ann_knn.support import threads
from ann_knn.support.batching import chunks
from ann_knn.support.cache import BoundedCache
from ann_knn.support.types import Array

# Porter's stemmer changes only English endings, and changes them in queries too.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co' tokenchars '_'"
SCHEMA = f"""
CREATE VIRTUAL TABLE texts USING fts5(text, content='', columnsize=0, tokenize="{TOKENIZER}");
CREATE VIRTUAL TABLE words USING fts5vocab(texts, instance);
"""
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, whose words no spaces set apart.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+"
)
# FTS5 drops only those of Latin letters. The breve stays, since it makes a Cyrillic letter.
ACCENTS = re.compile("[\u0300-\u0305\u0307-\u036f]")
EMPHASIS = re.compile(r"(?<!\w)_(?!_)|(?<!_)_(?!\w)")  # as in _word_, but not in __init__
K1, B = 1.2, 0.75  # BM25's usual constants
MAX_COUNT = 255
# A word in this share of the rows keeps a score for every row, which is far quicker to add.
COMMON_SHARE, COMMON_CACHED = 1 / 8, 32
TEXTS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Postings:
    """The words of a run of rows.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        A 64-bit hash of each, in order.
    counts : scipy.sparse.csr_array of shape (n_words, n_rows)
    lengths : ndarray of shape (n_rows,)
    """

    words: Array
    counts: Any
    lengths: Array

    @classmethod
    def of_texts(cls, texts: Sequence[str | None]) -> Self:
        """Invert some texts."""
        words, lists = _inverted(texts)
        rows = np.fromstring(",".join(lists), np.int32, sep=",")
        places = np.repeat(np.arange(len(lists)), [each.count(",") + 1 for each in lists])
        lengths = np.bincount(rows, minlength=len(texts)).astype(np.int32)
        return cls._of_entries(words, places, rows, np.ones(len(rows), np.int32), lengths)

    @classmethod
    def from_arrays(
        cls, words: Array, starts: Array, rows: Array, counts: Array, lengths: Array
    ) -> Self:
        """Read what `arrays` returned."""
        from scipy.sparse import csr_array  # slow to import

        matrix = csr_array((counts, rows, starts), (len(words), len(lengths)))
        matrix.check_format()  # SciPy trusts the row numbers
        return cls(words, matrix, lengths)

    @classmethod
    def _of_entries(
        cls, words: Array, places: Array, rows: Array, counts: Array, lengths: Array
    ) -> Self:
        from scipy.sparse import csr_array

        words, numbers = np.unique(words, return_inverse=True)
        entries = counts, (numbers.astype(np.int32)[places], rows)
        matrix = csr_array(entries, (len(words), len(lengths)))
        matrix.data = matrix.data.clip(max=MAX_COUNT).astype(np.uint8)
        return cls(words, matrix, lengths)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put runs of rows one after another."""
        if len(parts) == 1:
            return parts[0]
        words = np.concatenate([part.words for part in parts])
        sizes = np.concatenate([np.diff(part.counts.indptr) for part in parts])
        firsts = np.cumsum([0, *(len(part.lengths) for part in parts)]).tolist()
        return cls._of_entries(
            words,
            np.repeat(np.arange(len(words), dtype=np.int32), sizes),
            np.concatenate(
                [p.counts.indices + first for p, first in zip(parts, firsts, strict=False)]
            ),
            np.concatenate([part.counts.data for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    def arrays(self) -> dict[str, Array]:
        """Return what is saved."""
        matrix = self.counts
        lists = {"starts": matrix.indptr, "rows": matrix.indices, "counts": matrix.data}
        return {"words": self.words, **lists, "lengths": self.lengths}

    def take(self, rows: Array) -> Self:
        """Keep some ascending rows, and no word that only the others had."""
        counts = self.counts[:, rows]
        used = np.flatnonzero(np.diff(counts.indptr))
        return type(self)(self.words[used], counts[used], self.lengths[rows])

    def having(self, word: Any) -> tuple[Array, Array]:
        """Return the rows that have a word, and how often each has it."""
        place, matrix = self.words.searchsorted(word), self.counts
        is_known = place < len(self.words) and self.words[place] == word
        part = slice(*matrix.indptr[place : place + 2]) if is_known else slice(0)
        return matrix.indices[part], matrix.data[part]


@dataclass(frozen=True, eq=False)
class Keywords:
    """The words of all the rows, in runs that merge until each is twice as long as the next."""

    parts: tuple[Postings, ...]

    @classmethod
    def of_texts(cls, texts: Sequence[str | None]) -> Self:
        """Invert the texts of all the rows."""
        parts = chunks(len(texts), 1, "Indexing words", cells=TEXTS_AT_ONCE)
        return cls((Postings.joined([Postings.of_texts(texts[part]) for part in parts]),))

    def append(self, texts: Sequence[str | None]) -> Self:
        """Return the words of these rows and of more."""
        kept, merging = list(self.parts), list(self.of_texts(texts).parts)
        while kept and len(kept[-1].lengths) < 2 * sum(len(part.lengths) for part in merging):
            merging.insert(0, kept.pop())
        return type(self)((*kept, Postings.joined(merging)))

    def take(self, rows: Array) -> Self:
        """Keep some ascending rows."""
        first, parts = 0, []
        for part in self.parts:
            own = rows[slice(*rows.searchsorted([first, first + len(part.lengths)]))] - first
            parts.append(part if len(own) == len(part.lengths) else part.take(own))
            first += len(part.lengths)
        return type(self)(tuple(parts))


class Bm25:
    """Scores rows for a query. Removed rows do not count towards how rare a word is."""

    def __init__(self, keywords: Keywords, live: Array | None) -> None:
        self._parts, self._live = keywords.parts, live
        lengths = np.concatenate([part.lengths for part in self._parts])
        counted = lengths if live is None else lengths[live]
        self._rows = len(counted)
        usual = max(1, int(counted.sum())) / max(1, self._rows)
        self._damping = (K1 * (1 - B + B * lengths / usual)).astype(np.float32)
        self._common: BoundedCache[np.uint64, Array] = BoundedCache(COMMON_CACHED)
        self._firsts = np.cumsum([0, *(len(part.lengths) for part in self._parts)]).tolist()

    def scores(self, query: str) -> Array:
        """Return each row's score, which is zero if it has none of the query's words."""
        scores = np.zeros(len(self._damping), np.float32)
        for word in _inverted([query])[0]:
            lists = [part.having(word) for part in self._parts]
            if sum(len(rows) for rows, _ in lists) > COMMON_SHARE * len(scores):
                scores += self._common.get(word, partial(self._for_all_rows, lists))
            else:
                self._added(scores, lists)
        return scores

    def _for_all_rows(self, lists: list[tuple[Array, Array]]) -> Array:
        return self._added(np.zeros_like(self._damping), lists)

    def _added(self, scores: Array, lists: list[tuple[Array, Array]]) -> Array:
        """Add the scores of one word, given its rows and counts in each part."""
        rows = np.concatenate(
            [own + first for (own, _), first in zip(lists, self._firsts, strict=False)],
            dtype=np.intp,
        )
        counts = np.concatenate([counts for _, counts in lists], dtype=np.float32)
        having = len(rows) if self._live is None else np.count_nonzero(self._live[rows])
        rarity = float(np.log1p((self._rows - having + 0.5) / (having + 0.5)))
        scores[rows] += rarity * (K1 + 1) * counts / (counts + self._damping[rows])
        return scores


def _inverted(texts: Sequence[str | None]) -> tuple[Array, list[str]]:
    """Each word's hash, and the row of each of its occurrences, with commas between them."""
    prepared = list(enumerate(map(_prepared, texts)))
    with threads.ForkSafeLock(), closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        database.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", prepared)
        listing = "SELECT CAST(term AS BLOB), group_concat(doc) FROM words GROUP BY term"
        found = database.execute(listing).fetchall()
    hashes = b"".join(blake2b(word, digest_size=8).digest() for word, _ in found)
    return np.frombuffer(hashes, "<u8"), [rows for _, rows in found]


def _prepared(text: str | None) -> str:
    if not isinstance(text, str):
        return ""
    if not text.isascii():
        text = ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = UNSPACED.sub(_in_pairs, unicodedata.normalize("NFC", text))
    return EMPHASIS.sub(" ", text) if "_" in text else text


def _in_pairs(run: re.Match[str]) -> str:
    """Each character of a run is a word, and so is each pair of them."""
    pairs = (run[0][place : place + 2] for place in range(len(run[0]) - 1))
    return f" {' '.join([*run[0], *pairs])} "
