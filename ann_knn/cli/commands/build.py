"""`ann-knn build`."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.output import note, plain, print_json
from ann_knn.cli.reading import EMBEDDING, LABELS, METADATA, TARGET, reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError

if TYPE_CHECKING:
    from ann_knn.readers import ReadOptions

MIN_ROWS_TO_CHOOSE = 20


@reads(EMBEDDING, LABELS, TARGET, METADATA)
def build(
    reading: "ReadOptions",
    data: Annotated[str, Argument(metavar="DATA", help=o.DATA)],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default indexes/NAME.knn.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace an index even if it was changed after its build.")
    ] = False,
    kind: Annotated[str, Option(metavar="K", help=f"auto, exact, or one of {o.KINDS}.")] = "auto",
    metric: o.Metric = None,
    k: Annotated[
        str | None,
        Option(
            "-k", metavar="N|sqrt|auto", help="Neighbours: by default auto with labels, 10 without."
        ),
    ] = None,
    mode: o.Mode = None,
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
    shards: Annotated[
        int | None, Option(metavar="N", help="Split the index into N files; --memory is for each.")
    ] = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    seed: o.Seed = 0,
    threads: o.Threads = None,
) -> None:
    """Index a table, vectors, documents or images, tune the search, and save one file.

    With labels or a target, and no -k, it also chooses the metric, k and the weights.

    \b
    Examples:
      ann-knn build digits
      ann-knn build train.csv --label species
      ann-knn build houses.csv --target price
      ann-knn build tickets.tsv --embed sentence-transformers/all-MiniLM-L6-v2
      ann-knn build manual/ --embed sentence-transformers/all-MiniLM-L6-v2
      ann-knn build vectors.npy --kind ivfpq --recall 0.95 -o docs.knn
    """
    with running(threads):
        from ann_knn.cli import exported, files
        from ann_knn.cli.describing import describe
        from ann_knn.config import VoteOptions
        from ann_knn.evaluation.held_out import held_out_scores
        from ann_knn.index import Index
        from ann_knn.readers import Layout
        from ann_knn.readers.sources import unpacked_name

        o.one_promise(recall, agreement)
        if scheduler and shards is None:
            raise InputError("--scheduler builds shards. Say how many with --shards.")
        output = output or Path("indexes", f"{unpacked_name(Path(data).absolute()).stem}.knn")
        files.protect(output, data, reading.label_file, queries, writes_index=True)
        with Index.replacing(output, force):
            earlier = exported.settings_of(data)
            standardize = standardize or (not metric and earlier.get("standardize", False))
            metric, mode = metric or earlier.get("metric"), mode or earlier.get("mode")
            if earlier and not (reading.label or reading.label_file or reading.target):
                reading = replace(reading, target=earlier.get("target"))
            # Vectors that this very model made are only checked.
            model = None if reading.embed == earlier.get("model") else reading.embed
            open_metric = o.metric_to_read_for(metric, k, standardize)
            table = files.read(data, replace(reading, metric=open_metric, embed=model))
            rows, width = table.X.shape
            vote = o.given(weights=weights, temperature=temperature, agreement=agreement)
            if (vote or k == "auto") and not table.target:
                files.labels_of(table, data, "--label-file")
            if recall is not None:
                vote["agreement"] = None

            start = perf_counter()
            predicts = table.labels is not None or table.target is not None
            chooses = k == "auto" or (predicts and not k and rows >= MIN_ROWS_TO_CHOOSE)
            options = o.given(recall=recall, compact=compact, memory=memory, target=table.target)
            options.update(
                metric=metric or (None if reading.embed else files.metric_for(table, open_metric)),
                standardize=standardize
                or (None if chooses and files.is_plain(table, metric) else False),
                kind=kind,
                ids=files.ids_of(table),
                labels=table.labels,
                metadata=table.other_metadata,
                embed=reading.embed,
                mode=mode or table.mode,
                k="auto" if chooses else o.parse_k(k) if k else _default_k(predicts),
                seed=seed,
            )
            # With few rows and no wishes, the vote is settled when it is needed, and so can grow.
            if predicts and (k or vote or chooses or rows >= options["k"]):
                options["vote"] = VoteOptions(**vote, shuffle_ties=not k)
            if table.layout:
                options.update(features=table.layout.names, layout=table.layout.to_dict())
            if earlier:
                options = exported.restored(options, table, earlier)
            if queries:
                layout = table.layout or Layout.plain(width)
                options["queries"] = files.read(queries, reading.for_later_file(True), layout).rows

            with files.connected(scheduler) as client:
                if shards is None:
                    index = Index.build(table.rows, **options)
                    index.save(output)
                else:
                    index = Index.build_sharded(table.rows, output, shards, client, **options)
                seconds = perf_counter() - start
                facts: dict[str, Any] = index.info() | {
                    "path": str(output),
                    "build_seconds": seconds,
                }
                if chooses and not compact:
                    facts["held_out"] = held_out_scores(index)

        if not (metric or table.metric or reading.embed):
            scaled = ", on standardised columns" if index.standardizes and not standardize else ""
            note(f"Took the {index.metric} metric{scaled}; --metric changes that.")
        if facts["vote"] and facts["k"] > rows:
            too_large = f"k is {facts['k']}, above the number of rows"
            note(f"{too_large}, so this index can search but not predict.")
        if as_json:
            print_json(facts)
        else:
            print(f"Saved {plain(output)} in {facts['build_seconds']:.1f} s\n{describe(facts)}")


def _default_k(labelled: bool) -> int:
    from ann_knn.config import DEFAULT_K, DEFAULT_VOTERS

    return DEFAULT_VOTERS if labelled else DEFAULT_K
