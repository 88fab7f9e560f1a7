"""`ann-knn info`."""

from typing import Annotated

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import print_json
from ann_knn.cli.running import running


def info(
    path: o.IndexFile,
    verify: Annotated[
        bool, Option("--verify", help="Read it all and check every checksum.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Show what a saved index holds and promises.

    \b
    Examples:
      ann-knn info indexes/digits.knn
      ann-knn info indexes/digits.knn --verify --json
    """
    with running():
        from ann_knn.cli.describing import describe
        from ann_knn.index import Index

        facts = Index.load(path, mmap=not verify).info()
        if as_json:
            print_json(facts)
        elif verify:
            print(describe(facts, checksums="all correct"))
        else:
            print(describe(facts))
