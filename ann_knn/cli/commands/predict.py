"""`ann-knn predict`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError

if TYPE_CHECKING:
    from ann_knn.readers import ReadOptions
    from ann_knn.results import Predictions
    from ann_knn.support.types import Array

SHARE_DECIMALS = 6


@reads()
def predict(
    reading: "ReadOptions",
    path: o.IndexFile,
    source: o.Queries,
    output: o.Output = None,
    where: o.Where = None,
    abstain: Annotated[
        float | None,
        Option(
            metavar="RATE",
            help="Leave outliers unlabelled. RATE is the share of ordinary rows rejected.",
        ),
    ] = None,
    explain: Annotated[
        int | None, Option(metavar="N", help="Add the votes, and the N nearest rows that voted.")
    ] = None,
    show: o.Show = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Classify rows, as CSV of id, label and confidence.

    Confidence is the winning class's share of the vote.

    \b
    Examples:
      ann-knn predict indexes/digits.knn digits
      ann-knn predict indexes/train.knn new.csv --abstain 0.05 -o labels.csv
    """
    with running(threads):
        from ann_knn.cli import files, showing, writing
        from ann_knn.cli.filters import parse_where
        from ann_knn.support import validation
        from ann_knn.support.batching import LARGE_CELLS, chunks

        files.protect(output, path, source)
        writing.check(output)
        shown = 0 if explain is None else validation.whole_number(explain, "--explain")
        if show and not shown:
            raise InputError("--show adds to the rows that voted. Give --explain too.")
        with files.opened(path, scheduler) as index:
            among = parse_where(index, where, must_match=True)
            stored = showing.shown_columns(index, show)
            k, _ = index.vote
            cells_a_row = k + len(index.classes) if shown else 1

            def batches() -> Iterator[writing.Batch]:
                for rows, ids in files.queries(source, index, reading):
                    for part in chunks(len(rows), cells_a_row, cells=LARGE_CELLS):
                        found = index.predict(rows[part], among, abstain=abstain, explain=shown > 0)
                        yield {"id": ids[part]} | _columns(found, shown, stored)

            writing.write(batches(), output, as_json)


def _columns(predictions: "Predictions", shown: int, stored: list[str]) -> dict[str, Any]:
    from ann_knn.cli import showing

    columns: dict[str, Any] = {"label": predictions.labels, "confidence": predictions.confidence}
    if predictions.novelty is not None:
        columns["novelty"] = predictions.novelty
    neighbors = predictions.neighbors
    if neighbors is None:
        return columns
    labels = neighbors.labels
    assert labels is not None and predictions.probabilities is not None
    names = list(map(str, predictions.classes.tolist()))
    columns["votes"] = [_votes(names, shares) for shares in predictions.probabilities]
    width = neighbors.ids.shape[1]
    values = showing.stored_values(neighbors, [name for name in stored if name != "label"])
    for place in range(min(shown, width)):
        columns[f"id_{place + 1}"] = neighbors.ids[:, place]
        columns[f"label_{place + 1}"] = labels[:, place]
        columns[f"distance_{place + 1}"] = neighbors.distances[:, place]
        for name, flat in values.items():
            columns[f"{showing.title(name, ('id', 'distance'))}_{place + 1}"] = flat[place::width]
    return columns


def _votes(names: list[str], shares: "Array") -> dict[str, float]:
    """The classes that got a vote, the strongest first."""
    voted = sorted(shares.nonzero()[0], key=lambda code: -shares[code])
    return {names[code]: round(shares[code], SHARE_DECIMALS) for code in voted}
