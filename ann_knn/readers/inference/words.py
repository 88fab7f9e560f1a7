"""The columns of words that a learned metric takes as categories, beside the numbers."""

import numpy as np

from ann_knn.config import LEARNED
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.inference import ids, labels
from ann_knn.readers.inference.categories import holds_words
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.roles import Roles
from ann_knn.readers.table import ReadOptions
from ann_knn.support.categories import MAX_TABLE_COLUMNS, are_coordinates, categories_among

SAMPLE = 100_000  # cells that show whether a column holds categories
MIN_CODES, CODES_SHARE = 5, 0.1


def may_learn(roles: Roles, options: ReadOptions) -> bool:
    """Say whether a metric could be learned for this table, and may be."""
    has_answers = roles.target or options.label_file or (roles.label and options.wants_labels)
    names = [column.name for column in roles.columns if column.name]
    if not has_answers or (roles.features and roles.has_vectors) or len(set(names)) < len(names):
        return False
    if options.metric != "auto":
        return options.metric == LEARNED
    if len(roles.features) > MAX_TABLE_COLUMNS:
        return False
    samples = [column.sample_numbers for column in roles.features if column.kind is Kind.NUMBER]
    rows = min(map(len, samples), default=0)
    return not rows or not are_coordinates(np.column_stack([each[:rows] for each in samples]))


def assign(roles: Roles) -> None:
    """Make features of the columns of categories. They stay metadata too, to filter on."""
    coded = [column for column in roles.features if holds_words(column) or _holds_codes(column)]
    roles.features = [column for column in roles.features if column not in coded]
    roles.metadata += coded
    roles.words = {
        column.position: column
        for column in roles.metadata
        if column in roles.kept or _holds_categories(column, roles, column in coded)
    }


def _holds_codes(column: Column) -> bool:
    """Many different words among numbers, as in ticket numbers, are no typing errors."""
    if not arrow_types.is_text(column.sample.type) or column.is_boolean_text:
        return False
    texts = {text.strip() for text in column.sample.drop_null().to_pylist()} - set(cells.MISSING)
    words = [text for text in texts if not cells.is_number(text)]
    has_units = all(map(cells.NUMBER_WITH_UNIT.fullmatch, words))
    return len(words) >= max(MIN_CODES, CODES_SHARE * len(texts)) and not has_units


def _holds_categories(column: Column, roles: Roles, is_coded: bool) -> bool:
    is_chosen = column in roles.chosen_metadata or column is roles.target
    if is_chosen or not (is_coded or column.kind is Kind.TEXT) or labels.is_split(column):
        return False
    words = column.as_text()[:SAMPLE].fill_null("").to_pylist()
    return not ids.is_named_id(column) and len(categories_among(words)) > 1
