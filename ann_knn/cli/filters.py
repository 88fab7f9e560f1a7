"""--where, as the filter that an index takes."""

from contextlib import suppress

from ann_knn.cli.output import note
from ann_knn.errors import InputError
from ann_knn.index import Index

BOOLEANS = {"true": True, "false": False}


def parse_where(
    index: Index, conditions: list[str] | None, must_match: bool = False
) -> dict[str, list[object]] | None:
    """Read conditions such as COL=A,B, which lets either value through, as naming COL twice does.

    A value that no row has gets a note. With `must_match`, a column with only such is refused.
    """
    wanted: dict[str, list[object]] = {}
    absences = []
    for condition in conditions or ():
        name, equals, text = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where is {condition!r}. Give a column and a value, as in lang=en.")
        if name == _label_title(index):
            name = "label"
        values = wanted.setdefault(name, [])
        for word in _words(index, name, text):
            found = _stored_values(index, name, word)
            if not found:
                absences.append(f"No row has the value {word!r} in column {name!r}.")
            values += found
    if must_match and not all(wanted.values()):
        raise InputError(f"{absences[0]} So none can vote. Check its spelling.")
    for absence in absences:
        note(absence)
    return wanted or None


def _label_title(index: Index) -> str | None:
    """The label column's name in the file that the index was built from."""
    layout = index.schema.layout
    if not (layout and layout["header"]) or layout["label"] is None:
        return None
    return str(layout["header"][layout["label"]])


def _words(index: Index, name: str, text: str) -> list[str]:
    """A comma separates values, unless the column holds the whole text."""
    with suppress(InputError):
        if "," in text and _stored_values(index, name, text):
            return [text]
    return [word.strip() for word in text.split(",")]


def _stored_values(index: Index, name: str, word: str) -> list[object]:
    """What a typed word stands for in a column, if any row has that: text before a number."""
    refusals = []
    readings = [word, *_other_readings(word)]
    for value in readings:
        try:
            if len(index.ids({name: value})):
                return [value]
        except InputError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(readings):
        raise refusals[0]
    return []


def _other_readings(word: str) -> list[object]:
    if word.lower() in BOOLEANS:
        return [BOOLEANS[word.lower()]]
    for number in (int, float):
        with suppress(ValueError):
            return [number(word)]
    return []
