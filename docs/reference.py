"""Write command-line.md from the commands themselves: `python docs/reference.py`."""

from inspect import cleandoc
from pathlib import Path

import typer

from ann_knn.cli import app
from ann_knn.cli.reading import ALWAYS

PAGE = Path(__file__).with_name("command-line.md")
TOP = """# Command line

<!-- Written by reference.py. Change the commands' help, and run that. -->

Results go to standard output; notes and progress bars go to standard error. The exit status is 0
when done, 1 below `--fail-under`, and 2 for a refusal, which is one message with the cause and the
remedy. The [guide](guide.md) has examples, and so has each command's `--help`.
"""


def table(parameters):
    def line(parameter):
        names = [*parameter.opts, *parameter.secondary_opts]
        usage = ", ".join(names) if names[0].startswith("-") else ""
        usage = f"{usage} {parameter.metavar or ''}".strip().replace("|", "\\|")
        return f"| `{usage}` | {parameter.help} |"

    return "\n".join(["| | |", "| --- | --- |", *map(line, parameters)])


def text():
    sections, shared = [TOP], []
    for name, command in typer.main.get_command(app).commands.items():
        own = [parameter for parameter in command.params if parameter.name not in ALWAYS]
        reading = [parameter for parameter in command.params if parameter.name in ALWAYS]
        arguments = [p.metavar for p in own if not p.opts[0].startswith("-")]
        about = cleandoc(command.help).split("\b")[0].strip()
        more = "\n\nIt also takes the [options for reading](#reading-files)." * bool(reading)
        usage = f"`ann-knn {name} {' '.join(arguments)}`"
        sections.append(f"## {name}\n\n{usage}\n\n{about}\n\n{table(own)}{more}\n")
        shared = reading or shared
    about = "[Input](input.md) says what is guessed without these."
    return "\n".join([*sections, f"## Reading files\n\n{about}\n\n{table(shared)}\n"])


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
