from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ann_knn.cli import options as o
from ann_knn.cli.output import note, print_json, say
from ann_knn.cli.running import running
from ann_knn.errors import InputError


def evaluate(
    data: Annotated[str, Argument(metavar="DATA|INDEX", help=f"{o.DATA} Or a saved index.")],
    test: Annotated[str | None, Option(metavar="FILE", help="Labelled rows to test on.")] = None,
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
        str | None, Option(metavar="K,K", help=f"From {o.KINDS}; by default all that suit.")
    ] = None,
    metric: o.Metric = None,
    k: Annotated[
        str | None,
        Option(
            "-k", metavar="N,N|sqrt|auto", help="Neighbours: by default 5 with labels, 10 without."
        ),
    ] = None,
    weights: o.Weights = None,
    temperature: o.Temperature = None,
    recall: o.Recall = None,
    agreement: o.Agreement = None,
    standardize: o.Standardize = False,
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
    label: o.Label = None,
    label_file: o.LabelFile = None,
    id_: o.Id = None,
    ignore: o.Ignore = None,
    as_json: o.Json = False,
    seed: o.Seed = 0,
    threads: o.Threads = None,
) -> None:
    """Compare each kind's accuracy and speed with exact search.

    \b
    Examples:
      ann-knn evaluate digits
      ann-knn evaluate iris.data --metric euclidean --test-size 0.5 --repeats 20
      ann-knn evaluate train.npz --test test.npz --kind ivfpq,hnsw -k sqrt
      ann-knn evaluate indexes/train.knn --test test.csv --fail-under 0.95
    """
    with running(threads):
        from ann_knn import checks, evaluation, storage
        from ann_knn.cli import files
        from ann_knn.cli.report import print_report
        from ann_knn.index import Index
        from ann_knn.readers import Choices, Layout

        o.one_promise(recall, agreement)
        if report_file:
            from ann_knn.evaluation import page

            page.check(report_file)
        if fail_under:
            checks.share(fail_under, "--fail-under")
        splitting = o.given(test_size=test_size, repeats=repeats)
        if test and splitting:
            raise InputError("--test leaves nothing to split. Leave out --test-size and --repeats.")
        if test_label_file and not test:
            raise InputError("--test-label-file labels a test file. Give that file with --test.")
        settings = o.given(
            kind=kind, metric=metric, k=k and [*map(o.neighbours, k.split(","))], weights=weights
        )
        settings |= o.given(temperature=temperature, recall=recall, agreement=agreement)
        settings |= o.given(standardize=standardize, compact=compact)
        choices = Choices(label, id_, tuple(ignore or ()))

        def test_rows(
            source: str, like: Layout, choices: Choices
        ) -> tuple[checks.Array, checks.Array]:
            table = files.read(source, choices, test_label_file, like)
            return table.X, files.labels_of(table, source, "--test-label-file")

        saved = data.endswith(".knn") or storage.is_index(data)
        if saved:
            if settings:
                option = next(iter(settings))
                raise InputError(
                    f"A saved index fixes its {option}. Leave that out, or evaluate the data."
                )
            if label_file:
                raise InputError(
                    "A saved index has its labels. Give the test's with --test-label-file."
                )
            index = Index.load(data)
            if not test:
                raise InputError(
                    "Evaluating a saved index needs rows that it has not seen. Give --test."
                )
            like = files.layout_of(index)
            X = files.read(train, Choices(queries=True), like=like).X if train else None
            report = evaluation.evaluate_index(index, *test_rows(test, like, choices), X)
        else:
            if train:
                raise InputError("--train goes with a saved compact index. Leave it out.")
            table = files.read(data, choices, label_file)
            X, y = checks.matrix(table.X, data), files.labels_of(table, data, "--label-file")
            like = table.layout or Layout.plain(X.shape[1])  # it carries the choices of columns
            X_test, y_test = test_rows(test, like, Choices()) if test else (None, None)
            report = evaluation.evaluate(X, y, X_test, y_test, seed=seed, **settings, **splitting)
            if metric is None:
                note(f"Took the {report.metric} metric; --metric changes that.")

        if report_file:
            page.write(report, report_file)
            note(f"Wrote {report_file}.")
        if as_json:
            print_json(report.to_dict())
        else:
            print_report(report)
    accuracy = report.best.accuracy or 0
    if fail_under is not None and accuracy < fail_under:
        say(f"Accuracy {accuracy:.4f} is under {fail_under:g}.")
        raise Exit(1)
