from typing import Annotated

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import write_rows
from ann_knn.cli.running import running


def search(
    path: o.IndexFile,
    source: o.Queries,
    k: Annotated[int | None, Option("-k", metavar="N", help="Neighbours; 10 by default.")] = None,
    output: o.Output = None,
    id_: o.Id = None,
    ignore: o.Ignore = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Find nearest rows, as CSV of query, rank, id and distance.

    \b
    Examples:
      ann-knn search indexes/digits.knn digits -k 3
      ann-knn search docs.knn questions.npy -o hits.csv
    """
    with running(threads):
        from ann_knn import checks
        from ann_knn.cli import files
        from ann_knn.index import Index

        files.protect(output, path, source)
        index = Index.load(path)
        queries, names = files.read_queries(source, index, id_, ignore)
        count = min(10, len(index)) if k is None else checks.neighbours(k, len(index))
        found = index.snapshot.searcher.search(queries, count, index.snapshot.effort(count))
        rows = (
            (name, rank, *hit)
            for name, ids, distances in zip(
                names, index.snapshot.columns.ids_of(found.rows), found.distances, strict=True
            )
            for rank, hit in enumerate(zip(ids.tolist(), distances.tolist(), strict=True), 1)
        )
        write_rows(("query", "rank", "id", "distance"), rows, output, as_json)
