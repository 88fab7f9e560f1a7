"""`ann-knn evaluate`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ann_knn.cli import options as o
from ann_knn.cli.output import note, print_json, say
from ann_knn.cli.reading import EMBEDDING, GROUPS, LABELS, TARGET, as_words, reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError

if TYPE_CHECKING:
    from ann_knn.evaluation.report import Report
    from ann_knn.readers import ReadOptions


@reads(EMBEDDING, LABELS, TARGET, GROUPS)
def evaluate(
    reading: "ReadOptions",
    data: Annotated[str, Argument(metavar="DATA|INDEX", help=f"{o.DATA} Or a saved index.")],
    test: Annotated[str | None, Option(metavar="FILE", help="Labelled rows to test on.")] = None,
    relevance: Annotated[
        Path | None,
        Option(metavar="QRELS", help="Judge an INDEX's searches for the --test queries by these."),
    ] = None,
    test_label_file: Annotated[
        Path | None, Option(metavar="FILE", help="Take the test labels from this file.")
    ] = None,
    test_size: Annotated[
        float | None, Option(metavar="SHARE", help="Or split this share off; 0.2 by default.")
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Give mean and variance over N random splits.")
    ] = None,
    kind: Annotated[
        str | None, Option(metavar="K,K", help=f"From {o.KINDS}; by default most that suit.")
    ] = None,
    metric: o.Metric = None,
    k: Annotated[
        str | None,
        Option(
            "-k",
            metavar="N,N|sqrt|auto",
            help="Neighbours: by default auto with labels, 10 without.",
        ),
    ] = None,
    weights: o.Weights = None,
    temperature: o.Temperature = None,
    recall: o.Recall = None,
    agreement: o.Agreement = None,
    standardize: Annotated[
        bool | None, Option(help="Scale columns to mean 0, deviation 1; by default if that helps.")
    ] = None,
    compact: o.Compact = False,
    train: Annotated[
        str | None, Option(metavar="FILE", help="The data that a compact INDEX was built from.")
    ] = None,
    report_file: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Write a page (.html), or its plot (.png, .svg)."),
    ] = None,
    fail_under: Annotated[
        float | None,
        Option(metavar="ACCURACY", help="Exit with 1 if the starred result is less accurate."),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Try hnsw, lsh and lower recalls too, and show every result.")
    ] = False,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    seed: o.Seed = 0,
    threads: o.Threads = None,
) -> None:
    """Judge the best settings beside simpler models, and compare kinds with exact search.

    \b
    Examples:
      ann-knn evaluate digits
      ann-knn evaluate iris.data --metric euclidean --test-size 0.5 --repeats 20
      ann-knn evaluate train.npz --test test.npz --kind ivfpq,hnsw -k sqrt
      ann-knn evaluate indexes/train.knn --test test.csv --fail-under 0.95
      ann-knn evaluate indexes/papers.knn --test queries.jsonl --relevance qrels.tsv
    """
    with running(threads):
        from ann_knn.cli import files
        from ann_knn.cli.report import print_report
        from ann_knn.index import Index
        from ann_knn.support import validation

        o.one_promise(recall, agreement)
        if report_file:
            from ann_knn.evaluation.reports import page

            page.check(report_file)
        if fail_under:
            validation.share(fail_under, "--fail-under")
        splitting = o.given(test_size=test_size, repeats=repeats)
        if test and splitting:
            raise InputError("--test leaves nothing to split. Leave out --test-size and --repeats.")
        if test_label_file and not test:
            raise InputError("--test-label-file labels a test file. Give that file with --test.")
        settings = o.given(
            kind=kind,
            metric=metric,
            k=[o.parse_k(each) for each in k.split(",")] if k else None,
            weights=weights,
            temperature=temperature,
            recall=recall,
            agreement=agreement,
            compact=compact,
            embed=reading.embed,
        )
        if standardize is not None:
            settings["standardize"] = standardize
        files.protect(report_file, data, test, train, reading.label_file, test_label_file)

        if relevance:
            if settings or splitting or report_file or fail_under or not test:
                raise InputError("Give --relevance a saved index and --test, and nothing else.")
            _of_relevance(data, reading, test, relevance, scheduler, as_json)
            return
        if data.endswith(".knn") or Index.is_index_file(data):
            if settings:
                raise InputError(
                    f"A saved index fixes its {next(iter(settings))}. "
                    "Leave that out, or evaluate the data."
                )
            report = _of_index(data, reading, test, test_label_file, train, scheduler)
        elif train or scheduler:
            raise InputError("--train and --scheduler go with a saved index. Leave them out.")
        else:
            labelled = bool(weights or agreement or fail_under)
            report = _of_data(
                data,
                replace(reading, metric=o.metric_to_read_for(metric, k, standardize)),
                test,
                test_label_file,
                labelled and not reading.target,
                settings | splitting | {"seed": seed, "everything": everything},
            )
        report = replace(report, name=Path(data).absolute().name)
        if fail_under is not None and not report.labelled:
            raise InputError("--fail-under judges accuracy, which needs labels. Give them.")

        if report_file:
            page.write(report, report_file)
            note(f"Wrote {report_file}.")
        if as_json:
            print_json(report.to_dict())
        else:
            print_report(report, everything)
    accuracy = report.best.accuracy or 0
    if fail_under is not None and accuracy < fail_under:
        say(f"Accuracy {accuracy:.4f} is under {fail_under:g}.")
        raise Exit(1)


def _of_relevance(
    path: str, reading: "ReadOptions", test: str, qrels: Path, scheduler: str | None, as_json: bool
) -> None:
    from ann_knn.cli import files
    from ann_knn.cli.report import print_relevance
    from ann_knn.evaluation.relevance import evaluate_relevance
    from ann_knn.readers import Layout
    from ann_knn.readers.judgements import read_judgements

    judgements = read_judgements(qrels, reading.encoding)
    with files.opened(path, scheduler) as index:
        table = files.read(test, replace(reading, queries=True), Layout.of_texts())
        if table.ids is None:
            raise InputError(f"{test} has no ids for the judgements to go by. Name them with --id.")
        found = evaluate_relevance(index, dict(zip(table.ids, table.rows, strict=True)), judgements)
    if as_json:
        print_json(found.to_dict())
    else:
        print_relevance(found)


def _of_index(
    path: str,
    reading: "ReadOptions",
    test: str | None,
    labels: Path | None,
    train: str | None,
    scheduler: str | None,
) -> "Report":
    from ann_knn.cli import files
    from ann_knn.evaluation.saved_index import evaluate_index

    if reading.label_file:
        raise InputError("A saved index has its labels. Give the test's with --test-label-file.")
    with files.opened(path, scheduler) as index:
        if not test:
            raise InputError(
                "Evaluating a saved index needs rows that it has not seen. Give --test."
            )
        layout = files.layout_of(index)
        rows = (
            files.read(train, reading.for_later_file(queries=True), layout).rows if train else None
        )
        predicts = index.schema.has_labels or index.regression
        reading = replace(
            reading, label_file=labels, queries=not predicts, no_label=bool(index.regression)
        )
        table = files.read(test, reading, layout)
        answers = files.targets_of(table, test) if index.regression else table.labels
        return evaluate_index(index, files.rows_of(table, index), answers, rows)


def _of_data(
    data: str,
    reading: "ReadOptions",
    test: str | None,
    labels: Path | None,
    labelled: bool,
    options: dict[str, Any],
) -> "Report":
    from ann_knn.cli import files
    from ann_knn.evaluation import comparison
    from ann_knn.evaluation.examples import shown_from, with_examples
    from ann_knn.readers import Layout

    if test and reading.group:
        raise InputError("--group shapes a split, and --test leaves none. Give one.")
    table = files.read(data, reading)
    X_test = y_test = None
    y = files.labels_of(table, data, "--label-file") if labelled else table.labels
    y = files.targets_of(table, data) if table.target else y
    tested = table
    if test:
        layout = table.layout or Layout.plain(table.X.shape[1])
        later = replace(reading.for_later_file(y is None, labels), metric=reading.metric)
        tested = files.read(test, later, layout)
        X_test = files.named_rows(tested, layout)
        if y is not None and not table.target:
            y_test = files.labels_of(tested, test, "--test-label-file")
        elif table.target:
            y_test = files.targets_of(tested, test)
    if chooses := "metric" not in options:
        options["metric"] = files.metric_for(table, reading.metric)
    X = files.named_rows(table, table.layout)
    options |= {"groups": table.groups, "target": table.target is not None}
    report = comparison.evaluate(X, y, X_test, y_test, **options)
    if chooses and not (table.metric or table.needs_embedding):
        note(f"Took the {report.metric} metric; --metric changes that.")
    if table.images is not None:
        report = with_examples(report, shown_from(table.images), shown_from(tested.images))
    source = shlex.join([data, *as_words(reading)])
    command = str(report.command).replace("DATA", source, 1)
    return replace(report, command=command, left_out=[*table.left_out, *report.left_out])
