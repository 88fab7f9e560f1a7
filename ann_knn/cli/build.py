from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.info import describe
from ann_knn.cli.output import note, plain, print_json
from ann_knn.cli.reading import LABELS, METADATA, reads
from ann_knn.cli.running import running


@reads(LABELS, METADATA)
def build(
    choices: Any,
    data: Annotated[str, Argument(metavar="DATA", help=o.DATA)],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default indexes/NAME.knn.")
    ] = None,
    kind: Annotated[str, Option(metavar="K", help=f"auto, exact, or one of {o.KINDS}.")] = "auto",
    metric: o.Metric = None,
    k: Annotated[
        str | None,
        Option(
            "-k", metavar="N|sqrt|auto", help="Neighbours: by default 5 with labels, 10 without."
        ),
    ] = None,
    weights: o.Weights = None,
    temperature: o.Temperature = None,
    recall: o.Recall = None,
    agreement: o.Agreement = None,
    standardize: o.Standardize = False,
    compact: o.Compact = False,
    memory: o.Memory = None,
    queries: Annotated[
        str | None, Option(metavar="FILE", help="Calibrate on these, not on held-out rows.")
    ] = None,
    as_json: o.Json = False,
    seed: o.Seed = 0,
    threads: o.Threads = None,
) -> None:
    """Index vectors, tune the search, and save one file.

    \b
    Examples:
      ann-knn build digits
      ann-knn build train.csv --label species --standardize
      ann-knn build vectors.npy --kind ivfpq --recall 0.95 -o docs.knn
    """
    with running(threads):
        from ann_knn import storage
        from ann_knn.cli import files
        from ann_knn.index import Index
        from ann_knn.readers import Layout
        from ann_knn.readers.sources import unpacked_name
        from ann_knn.selection import Survey
        from ann_knn.votes import Vote, resolve_k

        o.one_promise(recall, agreement)
        output = output or Path("indexes", f"{unpacked_name(Path(data).resolve()).stem}.knn")
        files.protect(output, data, choices.label_file, queries, writes_index=True)
        table = files.read(data, choices)
        X, labelled = table.X, table.labels is not None
        ballot = o.given(weights=weights, temperature=temperature, agreement=agreement)
        if ballot:
            files.labels_of(table, data, "--label-file")

        start = perf_counter()
        survey = Survey.of(X, table.labels, seed) if labelled else None
        wanted = o.neighbours(k) if k else min(5 if labelled else 10, len(X))
        count = 1 if survey and wanted == "auto" else resolve_k(wanted, len(X))
        if metric is None:
            metric = survey.metric(wanted, standardize) if survey else "cosine"
            note(f"Took the {metric} metric; --metric changes that.")
        vote = Vote.checked(metric, count, **ballot, **({"agreement": None} if recall else {}))
        if survey and wanted == "auto":
            vote = survey.vote(metric, standardize, vote, weights is not None)
            note(f"Took k = {vote.k} with {vote.weights} weights: the best on the training rows.")
        if labelled and count > len(X):
            note(
                f"k is {count}, above the {len(X)} rows, so this index can search but not predict."
            )
        like = table.layout or Layout.plain(X.shape[1])
        index = Index.build(
            X,
            metric,
            kind,
            table.positions if table.ids is None else table.ids,
            table.labels,
            table.metadata,
            k=vote.k,
            seed=seed,
            queries=files.read(queries, choices.of_form(queries=True), like).X if queries else None,
            vote=vote if labelled else None,
            **o.given(recall=recall, standardize=standardize, compact=compact, memory=memory),
        )
        index.snapshot.effort(min(10, len(X)))  # so that `search` need not calibrate its own k
        if layout := table.layout:
            index.snapshot = replace(index.snapshot, features=layout.names, layout=asdict(layout))
        with storage.locked(output):
            index.save(output)

        facts = index.info() | {"path": str(output), "build_seconds": perf_counter() - start}
        if as_json:
            print_json(facts)
        else:
            print(f"Saved {plain(output)} in {facts['build_seconds']:.1f} s\n{describe(facts)}")
