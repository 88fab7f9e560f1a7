"""Run the benchmarks, and rewrite the tables and the plot in docs/.

`python -m benchmarks` runs every job, and naming jobs runs only those. A table is written from the
cached results of its jobs, and is left as it is while any of those is missing.
"""

import json
import sys
from functools import partial

from benchmarks import (
    accuracy,
    any_query,
    changing,
    classify,
    cluster,
    confidence,
    datasets,
    graph,
    growth,
    interfaces,
    kinds,
    promise,
    reading,
    replacing,
    report,
    retrieval,
    scale,
    search,
    serving,
    trust,
    worst_case,
)

JOBS = {name: partial(search.run, name) for name in report.SETS}
JOBS |= {"graph": graph.run, "kinds": kinds.kinds, "memory": kinds.memory}
JOBS |= {"votes": classify.votes, "compact": classify.compact, "worst-case": worst_case.run}
JOBS |= {"auto": promise.promises, "sweep": promise.sweep, "confidence": confidence.run}
JOBS |= {"one-off": replacing.one_off, "sparse": replacing.sparse}
JOBS |= {"trust": trust.run, "reading": reading.run, "scale": scale.run, "cluster": cluster.run}
JOBS |= {"filters": changing.filters, "changes": changing.changes, "radius": changing.radius}
JOBS |= {"server": serving.server, "text": serving.text}
JOBS |= {"any-query-large": any_query.run_large, "plain-faiss": kinds.plain_faiss}
JOBS |= {"bytes": scale.run_bytes, "interfaces": interfaces.run}
JOBS |= {"embeddings": accuracy.embeddings, "tables": accuracy.tables}
JOBS |= {"passages": retrieval.quality, "hybrid": retrieval.speed}
JOBS |= {"growth": growth.run, "any-query": any_query.run, "plot": classify.plot}


def main(wanted):
    if unknown := set(wanted) - set(JOBS):
        sys.exit(f"There is no job {unknown.pop()}. Choose from {', '.join(JOBS)}.")
    files = {name: datasets.CACHE / "results" / f"{name}.json" for name in JOBS}
    for name, path in files.items():
        if name in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(JOBS[name](), indent=1))
    done = {name: path for name, path in files.items() if path.exists()}
    report.write({name: json.loads(path.read_text()) for name, path in done.items()})


if __name__ == "__main__":  # Dask's workers import this module too
    main(sys.argv[1:] or list(JOBS))
