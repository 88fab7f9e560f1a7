from collections.abc import Iterator
from typing import Any

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running


@reads()
def predict(
    choices: Any,
    path: o.IndexFile,
    source: o.Queries,
    output: o.Output = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Classify rows, as CSV of id, label and confidence.

    Confidence is the winning class's share of the vote.

    \b
    Examples:
      ann-knn predict indexes/digits.knn digits
      ann-knn predict indexes/train.knn new.csv -o labels.csv
    """
    with running(threads):
        from ann_knn.cli import files, results
        from ann_knn.index import Index

        files.protect(output, path, source)
        results.check(output)
        index = Index.load(path)
        voter = index.snapshot.voter()

        def batches() -> Iterator[results.Batch]:
            for rows, ids in files.queries(source, index, choices):
                for shares in voter.shares(index.snapshot.vectors.admit(rows)):
                    some, ids = ids[: len(shares)], ids[len(shares) :]
                    labels = voter.classes[shares.argmax(axis=1)]
                    yield {"id": some, "label": labels, "confidence": shares.max(axis=1)}

        results.write(batches(), output, as_json)
