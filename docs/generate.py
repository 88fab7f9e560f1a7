"""Write the two reference pages from the code itself: `python docs/generate.py`."""

import inspect
import re
from collections import Counter
from inspect import cleandoc
from pathlib import Path

import typer

import ann_knn
from ann_knn.cli import app
from ann_knn.cli.reading import ALWAYS
from ann_knn.collection.schema import Schema
from ann_knn.estimators.base import NeighborsBase
from ann_knn.langchain import AnnKnnVectorStore

API_TOP = """# API reference

<!-- Written by generate.py. Change the docstrings, and run that. -->

Everything here is imported from `ann_knn`, except `AnnKnnVectorStore`, which is in
`ann_knn.langchain`. [Python](python.md) shows how the parts fit together.
"""
COMMANDS_TOP = """# Command line

<!-- Written by generate.py. Change the commands' help, and run that. -->

Results go to standard output; notes and progress bars go to standard error. The exit status is 0
when done, 1 below `--fail-under`, and 2 for a refusal, which is one message with the cause and the
remedy. The [guide](guide.md) has examples, and so has each command's `--help`.
"""


def line(parameter):
    names = [*parameter.opts, *parameter.secondary_opts]
    usage = ", ".join(names) if names[0].startswith("-") else ""
    usage = f"{usage} {parameter.metavar or ''}".strip().replace("|", "\\|")
    return f"| `{usage}` | {parameter.help} |"


def table(parameters):
    return "\n".join(["| | |", "| --- | --- |", *map(line, parameters)])


def command_line():
    sections, shared = [COMMANDS_TOP], []
    commands = typer.main.get_command(app).commands
    uses = Counter(line(each) for command in commands.values() for each in command.params)
    common = {}
    for name, command in commands.items():
        own = [parameter for parameter in command.params if parameter.name not in ALWAYS]
        repeated = [p for p in own if uses[line(p)] > 1 and p.opts[0].startswith("-")]
        common |= {line(parameter): parameter for parameter in repeated}
        reading = [parameter for parameter in command.params if parameter.name in ALWAYS]
        arguments = [p.metavar for p in own if not p.opts[0].startswith("-")]
        about = cleandoc(command.help).split("\b")[0].strip()
        more = ", ".join(f"`{parameter.opts[0]}`" for parameter in repeated)
        more = f"\n\nIts [shared options](#shared-options) are {more}."
        if reading:
            more += " It also takes those for [reading](#reading-files)."
        own = [parameter for parameter in own if parameter not in repeated]
        usage = f"`ann-knn {name} {' '.join(arguments)}`"
        sections.append(f"## {name}\n\n{usage}\n\n{about}\n\n{table(own)}{more}\n")
        shared = reading or shared
    sections.append(f"## Shared options\n\n{table(common.values())}\n")
    about = "[Input](input.md) says what is guessed without these."
    return "\n".join([*sections, f"## Reading files\n\n{about}\n\n{table(shared)}\n"])


def markdown(docstring, known=""):
    """A docstring in NumPy's style, without its examples or the fields that are in `known`."""
    about, *parts = re.split(r"\n(\w+)\n-{3,}\n", cleandoc(docstring))
    blocks = [about.strip()]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title != "Examples":
            fields = re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.MULTILINE)
            lines = [field(*each) for each in fields]
            new = [line for line in lines if title != "Parameters" or line not in known]
            rest = ["- The others are those of `KNNClassifier`."] if new != lines else []
            blocks += [f"{title}:", "\n".join(new + rest)]
    return "\n\n".join(blocks)


def field(head, description):
    name, _, type_ = head.partition(" : ")
    type_ = re.sub(r", (default=.*|optional)", "", type_)  # the signature shows it
    line = f"- `{name}` ({type_})" if type_ else f"- `{name}`"
    return f"{line}: {' '.join(description.split())}" if description else line


def signature(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return name + re.sub(
        r"=VoteOptions\(.*?\)", "=VoteOptions()", str(inspect.Signature(parameters))
    )


def members(class_):
    """The methods and properties that a class itself defines."""
    for name, member in vars(class_).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        is_ours = getattr(function, "__module__", "").startswith("ann_knn")
        if is_ours and inspect.isfunction(function) and not name.startswith("_"):
            usage = name if isinstance(member, property) else signature(name, function)
            yield f"#### `{usage}`\n\n{markdown(function.__doc__)}"


def entry(thing):
    parts = [f"## {thing.__name__}"]
    if inspect.isfunction(thing) or "Parameters\n" in thing.__doc__:
        parts.append(f"`{signature(thing.__name__, thing)}`")
    is_later_estimator = not order(thing)[1] and thing is not ann_knn.KNNClassifier
    known = markdown(ann_knn.KNNClassifier.__doc__) if is_later_estimator else ""
    parts.append(markdown(thing.__doc__, known))
    if inspect.isclass(thing):
        if NeighborsBase in thing.__bases__:
            parts.append("It also has what [every estimator has](#neighborsbase).")
        parts += members(thing)
    return "\n\n".join(parts) + "\n"


def api():
    public = [getattr(ann_knn, name) for name in ann_knn.__all__]
    things = sorted([*public, NeighborsBase, Schema, AnnKnnVectorStore], key=order)
    names = ", ".join(f"[{each.__name__}](#{each.__name__.lower()})" for each in things)
    return "\n".join([API_TOP, f"{names}\n", *map(entry, things)])


def order(thing):
    """The index comes first, and then the estimators."""
    is_estimator = inspect.isclass(thing) and issubclass(thing, NeighborsBase)
    return thing is not ann_knn.Index, not is_estimator, thing.__name__.lower()


PAGES = {"command-line.md": command_line, "api.md": api}

if __name__ == "__main__":
    for name, text in PAGES.items():
        Path(__file__).with_name(name).write_text(text(), encoding="utf-8")
