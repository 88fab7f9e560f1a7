from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError


@reads()
def search(
    choices: Any,
    path: o.IndexFile,
    source: Annotated[
        str | None, Argument(metavar="[QUERIES]", help="Rows with the index's columns.")
    ] = None,
    by_id: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Or ask about this stored row. May be repeated."),
    ] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="Neighbours; 10 by default.")] = None,
    where: o.Where = None,
    output: o.Output = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Find nearest rows, as CSV of query, rank, id and distance.

    \b
    Examples:
      ann-knn search indexes/digits.knn digits -k 3
      ann-knn search indexes/digits.knn --by-id 17 --where label=7,9
    """
    with running(threads):
        import numpy as np

        from ann_knn.cli import files, results
        from ann_knn.progress import chunks

        if bool(source) == bool(by_id):
            raise InputError("Say what to search for: a file of queries, or else --by-id.")
        files.protect(output, path, source)
        results.check(output)
        with files.opened(path, scheduler) as index:
            count = max(1, min(10, len(index) - bool(by_id))) if k is None else k
            among, ids = files.where(index, where), np.array(files.ids(index, by_id or []))
            find = index.search if source else index.search_by_id

            def batches() -> Iterator[results.Batch]:
                for rows, names in (
                    files.queries(source, index, choices) if source else [(ids, ids)]
                ):
                    for part in chunks(len(rows), max(count, 1)):
                        hits = find(rows[part], count, among)
                        queries, width = hits.ids.shape
                        yield {
                            "query": np.repeat(names[part], width),
                            "rank": np.tile(np.arange(1, width + 1), queries),
                            "id": hits.ids.ravel(),
                            "distance": hits.distances.ravel(),
                        }

            results.write(batches(), output, as_json)
