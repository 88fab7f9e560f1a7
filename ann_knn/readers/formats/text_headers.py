"""Whether the first row of a table of texts is its header. Where that is open, we ask."""

import re
from collections import Counter

from ann_knn.readers import cells
from ann_knn.readers.formats import dialect
from ann_knn.readers.formats.dialect import Row

MIN_TO_TELL = 10  # rows, among which classes would recur
MIN_SENTENCE = 3  # words
PHRASE_SHARE = 0.9  # of a column's cells have several words, if it is one of phrases
# A first row is not expected to bring a class of its own, where fewer of the other rows do.
RARE_SHARE = 0.05
NAMES_OF_CLASSES = ("topic", "intent", "sentiment", "type", "tag", "genre", "language")


def has_known_name(first: Row, body: list[Row], names: set[str]) -> bool:
    """Say whether a cell is one of `names` or a usual name, and does not recur in its column."""
    for place, cell in enumerate(first):
        patterns = cells.LABEL_NAME, cells.ID_NAME, cells.TEXT_NAME
        is_usual = cell and len(first) > 1 and any(each.fullmatch(cell) for each in patterns)
        column = [row[place] for row in body]
        if is_usual and body and cells.TEXT_NAME.fullmatch(cell):  # "question" may be a class
            is_usual = _holds_phrases(column) or not _holds_classes(column)
        is_known = is_usual or cells.normalized_name(cell) in names
        if is_known and cell not in column:
            return True
    return False


def is_header(first: Row, body: list[Row], names: set[str]) -> bool | None:
    """Return None where it could as well be a row."""
    if not body:
        return len(first) > 1 and any(cells.normalized_name(cell) in names for cell in first)
    if has_known_name(first, body, names):
        return True
    pairs = zip(first, zip(*body, strict=True), strict=True)
    columns = [(cell, list(filter(None, column))) for cell, column in pairs if cell and any(column)]
    if any(cell in column for cell, column in columns):
        return False
    if len(first) == 1:
        is_short = cells.count_words(first[0]) < MIN_SENTENCE
        return None if is_short and any(_holds_phrases(each) for _, each in columns) else False
    if numeric := dialect.value_columns(body[: dialect.TYPICAL_ROWS]):
        filled = [first[place] for place in numeric if first[place] not in cells.MISSING]
        if filled:
            return not any(map(cells.is_value, filled))
    phrases = [cells.count_words(cell) for cell, column in columns if _holds_phrases(column)]
    classes = [(cell, Counter(column)) for cell, column in columns if _holds_classes(column)]
    words = [(cell, counts) for cell, counts in classes if not _holds_phrases(list(counts))]
    codes = [cell for cell, column in columns if _holds_codes(column)]
    if any(cell.lower() in NAMES_OF_CLASSES for cell, _ in words):
        return True
    is_odd = any(_shape(cell) not in set(map(_shape, counts)) for cell, counts in words)
    is_odd = is_odd or not all(map(_has_digit, codes))
    if is_odd and phrases and max(phrases) < 2:  # either sign alone may be a row's
        return True
    is_short = bool(phrases) and max(phrases) < MIN_SENTENCE
    is_rare = any(_share_of_new(counts) < RARE_SHARE for _, counts in classes)
    if is_odd or is_short or is_rare:
        return None
    return False if classes or codes or len(body) < MIN_TO_TELL else None


def _holds_codes(column: list[str]) -> bool:
    return all(map(_has_digit, column[: dialect.TYPICAL_ROWS])) and not _holds_phrases(column)


def _holds_phrases(column: list[str]) -> bool:
    sample = column[: dialect.TYPICAL_ROWS]
    phrases = [cell for cell in sample if cells.count_words(cell) >= 2]
    return len(phrases) >= PHRASE_SHARE * len(sample)


def _holds_classes(column: list[str]) -> bool:
    return len(set(column)) <= len(column) // dialect.ROWS_A_CLASS


def _shape(cell: str) -> tuple[bool, bool]:
    """The classes of one column are spelled alike: with capitals or not, with digits or not."""
    return cell != cell.lower(), _has_digit(cell)


def _has_digit(cell: str) -> bool:
    return bool(re.search(r"\d", cell))


def _share_of_new(counts: Counter[str]) -> float:
    """Good and Turing's estimate, of the rows whose class no other has."""
    return (list(counts.values()).count(1) + 1) / (counts.total() + 1)
