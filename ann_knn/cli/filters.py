"""--where, as the filter that an index takes."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from ann_knn.cli.output import note
from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.support.texts import BOOLEANS, as_number

ORDERINGS = {">=": "$gte", "<=": "$lte", ">": "$gt", "<": "$lt"}
CONDITION = re.compile(r"(.*?)(>=|<=|!=|=|<|>)(.*)", re.DOTALL)


def parse_where(
    index: Index, conditions: list[str] | None, must_match: bool = False, removes: bool = False
) -> dict[str, Any] | None:
    """Read conditions that must all hold. COL=A,B lets either through, as naming COL twice does.

    A value that no row has gets a note. With `must_match`, a column with only such is refused.
    If the filter `removes` rows, so is such a value after !=, where a slip would remove them all.
    """
    wanted: dict[str, list[dict[str, Any]]] = {}
    filters, absences = [], []
    for condition in conditions or ():
        if condition.lstrip().startswith("{"):
            filters.append(_from_json(condition))
            continue
        name, operator, text = _split(index, condition)
        if operator in ORDERINGS:
            filters.append(_ordering(index, name, ORDERINGS[operator], text))
            continue
        alternatives = wanted.setdefault(name, []) if operator == "=" else []
        for word in _words(index, name, text):
            if found := _equality(index, name, word):
                alternatives.append(found)
            elif removes and operator == "!=":
                raise InputError(
                    f"No row has the value {word!r} in column {name!r}, so that would spare none. "
                    "Check its spelling."
                )
            else:
                absences.append(f"No row has the value {word!r} in column {name!r}.")
        if operator == "!=":
            filters.append({"$not": _any_of(name, alternatives)})
    if must_match and not all(wanted.values()):
        raise InputError(f"{absences[0]} So none can vote. Check its spelling.")
    for absence in absences:
        note(absence)
    filters += [_any_of(name, alternatives) for name, alternatives in wanted.items()]
    return {"$and": filters} if filters else None


def _from_json(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text, object_pairs_hook=_distinct_keys))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(
            f"--where is not valid JSON ({error}). Put it in single quotes, as in "
            """'{"year": {"$gte": 2020}}'."""
        ) from None


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep only the last of them."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"--where names {key!r} twice in one mapping. Join them, or use $and.")
    return dict(pairs)


def _split(index: Index, condition: str) -> tuple[str, str, str]:
    """The column, the operator and the value. A column's own name may hold < or >."""
    name, operator, text = condition.partition("=")
    if not (operator and name.strip() in index.schema.metadata):
        if not (parts := CONDITION.fullmatch(condition)):
            raise InputError(
                f"--where is {condition!r}. Give a column and a value, as in lang=en, or in quotes "
                "'year>=2020'."
            )
        name, operator, text = parts.groups()
    name = name.strip()
    return "label" if name == _label_title(index) else name, operator, text.strip()


def _any_of(name: str, alternatives: list[dict[str, Any]]) -> dict[str, Any]:
    inside = [{name: test} for test in alternatives if "$contains" in test]
    values = {name: {"$in": list({test["$eq"]: None for test in alternatives if "$eq" in test})}}
    return {"$or": [values, *inside]}


def _ordering(index: Index, name: str, operator: str, word: str) -> dict[str, Any]:
    """Compare with a number if the column holds numbers, and otherwise with the text."""
    for value in _other_readings(word):
        with suppress(InputError):
            index.ids(where := {name: {operator: value}})
            return where
    return {name: {operator: word}}


def _label_title(index: Index) -> str | None:
    """The label column's name in the file that the index was built from."""
    layout = index.schema.layout
    if not (layout and layout["header"]) or layout["label"] is None:
        return None
    return str(layout["header"][layout["label"]])


def _words(index: Index, name: str, text: str) -> list[str]:
    """A comma separates values, unless the column holds the whole text."""
    with suppress(InputError):
        if "," in text and _equality(index, name, text):
            return [text]
    return [word.strip() for word in text.split(",")]


def _equality(index: Index, name: str, word: str) -> dict[str, Any] | None:
    """The test that a typed word stands for, if any row passes it: text before a number.

    In a column of lists, it looks for the word inside them.
    """
    refusals = []
    readings = [word, *_other_readings(word)]
    tests = [{operator: value} for operator in ("$eq", "$contains") for value in readings]
    for test in tests:
        try:
            if len(index.ids({name: test})):
                return test
        except InputError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(tests):
        raise refusals[0]
    return None


def _other_readings(word: str) -> list[object]:
    value = BOOLEANS.get(word.lower(), as_number(word))
    return [] if value is word else [value]
