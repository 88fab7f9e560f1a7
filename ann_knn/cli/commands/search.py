"""`ann-knn search`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError

if TYPE_CHECKING:
    from ann_knn.readers import ReadOptions


@reads()
def search(
    reading: "ReadOptions",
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

        from ann_knn.cli import files, writing
        from ann_knn.cli.filters import parse_where
        from ann_knn.support.batching import chunks

        if bool(source) == bool(by_id):
            raise InputError("Say what to search for: a file of queries, or else --by-id.")
        files.protect(output, path, source)
        writing.check(output)
        with files.opened(path, scheduler) as index:
            among = parse_where(index, where)
            if source:
                find, available = index.search, len(index)
                queries = files.queries(source, index, reading)
            else:
                find, available = index.search_by_id, len(index) - 1  # type: ignore[assignment]
                ids = np.array(index.schema.parse_ids(by_id or []), object)
                queries = iter([(ids, ids)])
            count = max(1, min(o.SEARCH_K, available)) if k is None else k

            def batches() -> Iterator[writing.Batch]:
                for rows, names in queries:
                    for part in chunks(len(rows), max(count, 1)):
                        hits = find(rows[part], count, among)
                        asked, found = hits.ids.shape
                        yield {
                            "query": np.repeat(names[part], found),
                            "rank": np.tile(np.arange(1, found + 1), asked),
                            "id": hits.ids.ravel(),
                            "distance": hits.distances.ravel(),
                        }

            writing.write(batches(), output, as_json)
