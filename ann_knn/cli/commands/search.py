"""`ann-knn search`."""

from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError

if TYPE_CHECKING:
    from ann_knn.readers import ReadOptions
    from ann_knn.results import Hits
    from ann_knn.support.types import Array

RADIUS_CELLS = 500  # the rows that a query is expected to find, which sets the size of a batch


@reads()
def search(
    reading: "ReadOptions",
    path: o.IndexFile,
    source: Annotated[str | None, Argument(metavar="[QUERIES]", help=o.QUERIES)] = None,
    by_id: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Or ask about this stored row. May be repeated."),
    ] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="Neighbours; 10 by default.")] = None,
    radius: Annotated[
        float | None, Option(metavar="R", help="Or find every row within this distance, exactly.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="Find the true neighbours, however slowly.")
    ] = False,
    where: o.Where = None,
    show: o.Show = None,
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
      ann-knn search indexes/digits.knn digits --radius 0.02 --show label
    """
    with running(threads):
        import numpy as np

        from ann_knn.cli import files, showing, writing
        from ann_knn.cli.filters import parse_where
        from ann_knn.support.batching import chunks

        if bool(source) == bool(by_id):
            raise InputError("Say what to search for: a file of queries, or else --by-id.")
        if radius is not None and k is not None:
            raise InputError("-k and --radius were both given. Give one of them.")
        files.protect(output, path, source)
        writing.check(output)
        with files.opened(path, scheduler) as index:
            among = parse_where(index, where)
            shown = showing.shown_columns(index, show)
            if source:
                queries = files.queries(source, index, reading)
            else:
                ids = np.array(index.schema.parse_ids(by_id or []), object)
                queries = iter([(ids, ids)])
            available = len(index) if source else len(index) - 1
            count = max(1, min(o.SEARCH_K, available)) if k is None else k

            def find(rows: "Array") -> tuple["Hits", "Array"]:
                """Return the hits, and how many each query has."""
                if radius is not None:
                    vectors = rows if source else index.get(rows).vectors
                    found = index.search_radius(vectors, radius, among)
                    return found.all, np.diff(found.offsets)
                find_nearest = index.search if source else index.search_by_id
                hits = find_nearest(rows, count, among, exact=exact)
                return hits, np.full(*hits.ids.shape)

            def batches() -> Iterator[writing.Batch]:
                for rows, names in queries:
                    for part in chunks(
                        len(rows), max(count, 1) if radius is None else RADIUS_CELLS
                    ):
                        hits, counts = find(rows[part])
                        asked = np.repeat(np.arange(len(counts)), counts)
                        batch: writing.Batch = {
                            "query": names[part][asked],
                            "rank": None,
                            "id": hits.ids.ravel(),
                            "distance": hits.distances.ravel(),
                        }
                        stored = showing.stored_values(hits, shown)
                        batch |= {showing.title(name, batch): stored[name] for name in shown}
                        if radius is not None and not source:  # a row is not its own neighbour
                            is_other = batch["id"] != index.get(rows[part]).ids[asked]
                            batch, asked = _marked(batch, is_other), asked[is_other]
                        batch["rank"] = 1 + np.arange(len(asked)) - np.searchsorted(asked, asked)
                        yield batch

            writing.write(batches(), output, as_json)


def _marked(batch: dict[str, Any], mask: "Array") -> dict[str, Any]:
    return {
        name: None if values is None else list(compress(_plain(values), mask))
        for name, values in batch.items()
    }


def _plain(values: Any) -> list[Any]:
    return values if isinstance(values, list) else list(values.tolist())
