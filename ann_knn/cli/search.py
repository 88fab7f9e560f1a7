from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running


@reads()
def search(
    choices: Any,
    path: o.IndexFile,
    source: o.Queries,
    k: Annotated[int | None, Option("-k", metavar="N", help="Neighbours; 10 by default.")] = None,
    output: o.Output = None,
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
        import numpy as np

        from ann_knn.cli import files, results
        from ann_knn.index import Index
        from ann_knn.progress import chunks

        files.protect(output, path, source)
        results.check(output)
        index = Index.load(path)
        count = min(10, len(index)) if k is None else k

        def batches() -> Iterator[results.Batch]:
            for rows, names in files.queries(source, index, choices):
                for part in chunks(len(rows), max(count, 1)):
                    hits = index.search(rows[part], count)
                    queries, width = hits.ids.shape
                    yield {
                        "query": np.repeat(names[part], width),
                        "rank": np.tile(np.arange(1, width + 1), queries),
                        "id": hits.ids.ravel(),
                        "distance": hits.distances.ravel(),
                    }

        results.write(batches(), output, as_json)
