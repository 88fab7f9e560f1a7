"""The options that say how a file is read, written once for every command that reads one."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from ann_knn.readers import ReadOptions

Command = Callable[..., None]


def _column(help_: str) -> Any:
    return Annotated[str | None, Option(metavar="COL", help=help_)], None


def _columns(help_: str) -> Any:
    return Annotated[
        list[str] | None, Option(metavar="COL", help=f"{help_} May be repeated.")
    ], None


def _value(metavar: str, help_: str, type_: Any = str) -> Any:
    return Annotated[type_ | None, Option(metavar=metavar, help=help_)], None


def _flag(name: str, help_: str) -> Any:
    return Annotated[bool, Option(name, help=help_)], False


LABELS = {
    "label": _column("The label column, by name or by position from 1."),
    "label_file": _value("FILE", "Take the labels from this file.", Path),
    "no_label": _flag("--no-label", "The data has no labels."),
}
TARGET = {"target": _column("The column of numbers to predict, in place of a label.")}
METADATA = {"metadata": _columns("Keep this column to filter on, and not as a feature.")}
EMBEDDING = {
    "embed": _value(
        "MODEL", "Index texts or images with this model: a name on the Hub, or a folder."
    )
}
GROUPS = {"group": _column("Keep rows with one value here on one side of the split.")}
ALWAYS = {
    "id": _column("The id column."),
    "vector": _column("The column, or the array, that holds whole vectors."),
    "text": _columns("The column of texts to embed. Several are joined."),
    "ignore": _columns("Leave this column out."),
    "keep": _columns("This column is a feature, whatever it looks like. Text is encoded one-hot."),
    "drop_incomplete": _flag("--drop-incomplete", "Leave out rows that lack a number or a label."),
    "header": (
        Annotated[bool | None, Option(help="Whether the first row is names; guessed by default.")],
        None,
    ),
    "encoding": _value("NAME", "Of text; UTF-8 by default."),
    "decimal": _value(".|,", "The decimal mark, where 1,234 could be read in two ways."),
    "sheet": _value("NAME", "Of a workbook with several, or the key of the rows in a JSON file."),
}


UPDATES = {
    name: (LABELS | METADATA | ALWAYS)[name]
    for name in ("id", "label", "metadata", "ignore", "encoding", "decimal", "sheet")
}


def reads(*groups: dict[str, Any], always: dict[str, Any] = ALWAYS) -> Callable[[Command], Command]:
    """Add these options to a command, which gets them as its `reading`."""
    options = {name: option for group in (*groups, always) for name, option in group.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            from ann_knn.readers import ReadOptions

            given: dict[str, Any] = {}
            for name in options:
                value = arguments.pop(name)
                if value is not None:
                    given[name] = tuple(value) if isinstance(value, list) else value
            command(reading=ReadOptions(**given), **arguments)

        own = [p for p in signature(command).parameters.values() if p.name != "reading"]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default) in options.items()
        ]
        run.__signature__ = signature(command).replace(parameters=own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in own + added}
        return run

    return decorate


def as_words(reading: "ReadOptions") -> list[str]:
    """Return the words that gave these options, for a command to paste."""
    words = []
    for name in (*EMBEDDING, *LABELS, *TARGET, *METADATA, *ALWAYS):
        flag = f"--{name.replace('_', '-')}"
        value = getattr(reading, name)
        if name == "header" and value is False:
            words.append("--no-header")
        elif value is True:
            words.append(flag)
        elif value:
            for each in value if isinstance(value, tuple) else [value]:
                words += [flag, str(each)]
    if reading.group:
        words += ["--ignore", reading.group]
    return words
