from ann_knn.cli import options as o
from ann_knn.cli.output import write_rows
from ann_knn.cli.running import running


def predict(
    path: o.IndexFile,
    source: o.Queries,
    output: o.Output = None,
    id_: o.Id = None,
    ignore: o.Ignore = None,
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
        from ann_knn.cli import files
        from ann_knn.index import Index

        files.protect(output, path, source)
        index = Index.load(path)
        voter = index.snapshot.voter()
        queries, ids = files.read_queries(source, index, id_, ignore)
        labels, confidences = [], []
        for shares in voter.shares(queries):
            labels += voter.classes[shares.argmax(axis=1)].tolist()
            confidences += shares.max(axis=1).tolist()
        rows = zip(ids, labels, confidences, strict=True)
        write_rows(("id", "label", "confidence"), rows, output, as_json)
