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
from ann_knn.errors import InputError


@reads(LABELS, METADATA)
def build(
    choices: Any,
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
    shards: Annotated[
        int | None, Option(metavar="N", help="Split the index into N files; --memory is for each.")
    ] = None,
    scheduler: o.Scheduler = None,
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
        from ann_knn import atomic_files, choosing, sharding
        from ann_knn.cli import files
        from ann_knn.index import Index
        from ann_knn.job import Job
        from ann_knn.memory import spilling_beside
        from ann_knn.readers import Layout
        from ann_knn.readers.sources import unpacked_name
        from ann_knn.votes import resolve_k

        o.one_promise(recall, agreement)
        if scheduler and shards is None:
            raise InputError("--scheduler builds shards. Say how many with --shards.")
        output = output or Path("indexes", f"{unpacked_name(Path(data).absolute()).stem}.knn")
        files.protect(output, data, choices.label_file, queries, writes_index=True)
        if not force:
            files.protect_changes(output)
        table = files.read(data, choices)
        (rows, width), layout = table.X.shape, table.layout
        metric = metric or table.metric
        ballot = o.given(weights=weights, temperature=temperature, agreement=agreement)
        if ballot or k == "auto":
            files.labels_of(table, data, "--label-file")
        like = choices.of_form(queries=True), layout or Layout.plain(width)

        start = perf_counter()
        wanted = (
            o.neighbours(k)
            if k
            else min(10, rows)
            if table.labels is None
            else 5
            if rows >= 5
            else 1
        )
        job = Job.checked(
            table.X,
            metric or "cosine",
            kind,
            table.positions if table.ids is None else table.ids,
            table.labels,
            table.metadata,
            k=1 if wanted == "auto" else resolve_k(wanted, rows),
            seed=seed,
            queries=files.read(queries, *like).X if queries else None,
            features=layout.names if layout else None,
            **o.given(recall=recall, standardize=standardize, compact=compact, memory=memory),
        )
        choosing.check_memory(job.goal, -(-rows // max(shards or 1, 1)), width)
        job = replace(job, layout=asdict(layout) if layout else None)
        job = _voting(job, metric is None, wanted, ballot | ({"agreement": None} if recall else {}))
        with (
            spilling_beside(output),
            files.connected(scheduler) as client,
            atomic_files.locked(output),
        ):
            if not force:  # again, as it may have been changed while the data was read
                files.protect_changes(output)
            if shards is not None:
                index = Index(sharding.build(job, output, shards, client))
            else:
                index = Index(job.run())
                index.snapshot.effort(min(10, rows))  # so that `search` need not calibrate its k
                index.save(output)

        facts = index.info() | {"path": str(output), "build_seconds": perf_counter() - start}
        if as_json:
            print_json(facts)
        else:
            print(f"Saved {plain(output)} in {facts['build_seconds']:.1f} s\n{describe(facts)}")


def _voting(job: Any, any_metric: bool, k: int | str, ballot: dict[str, Any]) -> Any:
    """The job with its vote, and with what the user left open taken from the labels."""
    from ann_knn.selection import Survey
    from ann_knn.votes import Vote

    codes, metric = job.columns.codes, job.metric
    survey = None if codes is None else Survey(job.X, codes, job.goal.seed)
    if any_metric:
        metric = survey.metric(k, job.standardize) if survey else metric
        note(f"Took the {metric} metric; --metric changes that.")
    if survey is None:
        return job
    vote = Vote.checked(metric, job.goal.k, **ballot)
    if k == "auto":
        vote = survey.vote(metric, job.standardize, vote, "weights" in ballot)
        note(f"Took k = {vote.k} with {vote.weights} weights: the best on the training rows.")
    if vote.k > len(survey.X):
        note(f"k is {vote.k}, above the number of rows, so this index can search but not predict.")
    return replace(job, metric=metric, vote=vote, goal=replace(job.goal, k=vote.k))
