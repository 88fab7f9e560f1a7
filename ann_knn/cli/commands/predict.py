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
ONLY_FOR_LABELS = (
    "This index predicts a number, and --abstain, --min-confidence, --coverage and --explain are "
    "for labels. Leave them out; `ann-knn search` shows the neighbours."
)


@reads()
def predict(
    reading: "ReadOptions",
    path: o.IndexFile,
    source: o.Queries = None,
    query: o.Query = None,
    output: o.Output = None,
    where: o.Where = None,
    abstain: Annotated[
        float | None,
        Option(
            metavar="RATE",
            help="Leave outliers unlabelled. RATE is the share of ordinary rows rejected.",
        ),
    ] = None,
    min_confidence: Annotated[
        float | None, Option(metavar="P", help="Leave rows of lower confidence unlabelled.")
    ] = None,
    coverage: Annotated[
        float | None,
        Option(
            metavar="C", help="Add a set of labels that holds the true one this share of the time."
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
    """Classify rows, as CSV of id, label and confidence, or predict a target, as id and value.

    Confidence is the winning class's share of the vote. With calibrated weights, it is the
    probability that the label is right.

    \b
    Examples:
      ann-knn predict indexes/digits.knn digits
      ann-knn predict indexes/train.knn new.csv --abstain 0.05 -o labels.csv
      ann-knn predict indexes/train.knn new.csv --min-confidence 0.8 --coverage 0.95
      ann-knn predict indexes/tickets.knn --query "my card is lost"
    """
    with running(threads):
        from ann_knn.cli import files, showing
        from ann_knn.cli.filters import parse_where
        from ann_knn.support import validation, writing
        from ann_knn.support.batching import LARGE_CELLS, chunks

        asked_about = source or query
        if not asked_about or (source and query):
            raise InputError("Say what to classify: a file of queries, or else --query.")
        files.protect(output, path, source)
        writing.check(output)
        shown = 0 if explain is None else validation.whole_number(explain, "--explain")
        if show and not shown:
            raise InputError("--show adds to the rows that voted. Give --explain too.")
        with files.opened(path, scheduler) as index:
            among = parse_where(index, where, must_match=True)
            if index.regression:
                if any(each is not None for each in (abstain, min_confidence, coverage, explain)):
                    raise InputError(ONLY_FOR_LABELS)
                queries = files.queries(asked_about, index, reading, to_search=False)
                values = (
                    {"id": ids, "value": index.estimate(rows, among)} for rows, ids in queries
                )
                writing.write(values, output, as_json)
                return
            stored = showing.shown_columns(index, show)
            k, _ = index.vote
            if shown and index.classes.ndim > 1:
                raise InputError("--explain needs one label for each row. Use Python's explain.")
            cells_a_row = k + len(index.classes) if shown or coverage else 1

            def batches() -> Iterator[writing.Batch]:
                for rows, ids in files.queries(asked_about, index, reading, to_search=False):
                    for part in chunks(len(rows), cells_a_row, cells=LARGE_CELLS):
                        found = index.predict(
                            rows[part],
                            among,
                            abstain=abstain,
                            min_confidence=min_confidence,
                            coverage=coverage,
                            explain=shown > 0,
                        )
                        yield {"id": ids[part]} | _columns(found, shown, stored)

            writing.write(batches(), output, as_json)


def _columns(predictions: "Predictions", shown: int, stored: list[str]) -> dict[str, Any]:
    from ann_knn.cli import showing

    columns: dict[str, Any] = {"label": predictions.labels, "confidence": predictions.confidence}
    if predictions.novelty is not None:
        columns["novelty"] = predictions.novelty
    if predictions.sets is not None:
        columns["set"] = [predictions.classes[marks].tolist() for marks in predictions.sets]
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
