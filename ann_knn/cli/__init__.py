"""The `ann-knn` command. Heavy imports wait until a command runs, so that --help is quick."""

from typing import Annotated

import typer

from ann_knn import __version__
from ann_knn.cli.commands import (
    audit,
    build,
    change,
    evaluate,
    info,
    predict,
    search,
    serve,
    transfer,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich's Markdown would double the wait for --help
    # With no default for its own flag, Typer imports Pydantic on the way to a command's --help.
    context_settings={"help_option_names": ["-h", "--help"], "default_map": {"help": False}},
)
COMMANDS = (
    build.build,
    evaluate.evaluate,
    predict.predict,
    search.search,
    serve.serve,
    info.info,
    change.add,
    change.update,
    change.remove,
    transfer.sync,
    change.rebuild,
    transfer.export,
    audit.audit,
)
for command in COMMANDS:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ann-knn {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fast nearest-neighbour search and k-NN classification, with a measured promise.

    \b
    Examples:
      ann-knn evaluate digits
      ann-knn build train.csv -o indexes/train.knn
      ann-knn predict indexes/train.knn new.csv
    """
