"""`ann-knn search`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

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
    source: o.Queries = None,
    query: o.Query = None,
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
    mode: o.Mode = None,
    group_by: Annotated[
        str | None, Option(metavar="COL", help="Give only the best row of each group.")
    ] = None,
    where: o.Where = None,
    show: o.Show = None,
    output: o.Output = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Find nearest rows, as CSV of query, rank, id and distance.

    A search by keywords or a hybrid one has a score in place of the distance.

    \b
    Examples:
      ann-knn search indexes/digits.knn digits -k 3
      ann-knn search indexes/digits.knn --by-id 17 --where label=7,9
      ann-knn search indexes/digits.knn digits --radius 0.02 --show label
      ann-knn search indexes/tickets.knn --query "my card is lost" --show text
      ann-knn search indexes/manual.knn --query EACCES --group-by source --show source,text
    """
    with running(threads):
        import numpy as np

        from ann_knn.cli import files, showing
        from ann_knn.cli.filters import parse_where
        from ann_knn.support import writing
        from ann_knn.support.batching import chunks

        if len([given for given in (source, query, by_id) if given]) != 1:
            raise InputError("Say what to search for: a file of queries, --query or else --by-id.")
        if radius is not None and k is not None:
            raise InputError("-k and --radius were both given. Give one of them.")
        if (by_id or radius is not None) and (group_by or mode not in (None, "vector")):
            raise InputError("--by-id and --radius take no --mode or --group-by. Leave those out.")
        files.protect(output, path, source)
        writing.check(output)
        with files.opened(path, scheduler) as index:
            among = parse_where(index, where)
            shown = showing.shown_columns(index, show)
            if asked_about := source or query:
                as_words = radius is None and (mode or index.schema.mode) != "vector"
                queries = files.queries(asked_about, index, reading, True, as_words)
            else:
                ids = np.array(index.schema.parse_ids(by_id or []), object)
                queries = iter([(ids, ids)])
            available = len(index) - 1 if by_id else len(index)
            count = max(1, min(o.SEARCH_K, available)) if k is None else k

            def find(rows: "Array") -> tuple["Hits", "Array"]:
                """Return the hits, and how many each query has."""
                if radius is not None:
                    find_within = index.search_radius_by_id if by_id else index.search_radius
                    found = find_within(rows, radius, among)
                    return found.all, np.diff(found.offsets)
                if by_id:
                    hits = index.search_by_id(rows, count, among, exact=exact)
                else:
                    hits = index.search(
                        rows, count, among, exact=exact, mode=mode, group_by=group_by
                    )
                return hits, hits.counts

            def batches() -> Iterator[writing.Batch]:
                cells_a_query = max(count, 1) if radius is None else RADIUS_CELLS
                for rows, names in queries:
                    for part in chunks(len(rows), cells_a_query):
                        yield _columns(*find(rows[part]), names[part], shown)

            writing.write(batches(), output, as_json)


def _columns(hits: "Hits", counts: "Array", names: "Array", shown: list[str]) -> dict[str, Any]:
    """A line for each hit of the queries that have these names."""
    import numpy as np

    from ann_knn.cli import showing
    from ann_knn.results import ScoredHits
    from ann_knn.support.batching import places_in_runs

    asked = np.repeat(np.arange(len(counts)), counts)
    kept = np.flatnonzero(~np.ma.getmaskarray(hits.ids))
    figures = (
        {"score": hits.scores} if isinstance(hits, ScoredHits) else {"distance": hits.distances}
    )
    columns: dict[str, Any] = {"query": names[asked], "rank": 1 + places_in_runs(asked)}
    for name, values in ({"id": hits.ids} | figures).items():
        columns[name] = np.asarray(values).ravel()[kept]
    for name, stored in showing.stored_values(hits, shown).items():
        columns[showing.title(name, columns)] = [stored[place] for place in kept]
    return columns
