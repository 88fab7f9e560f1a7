from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.reading import reads
from ann_knn.cli.running import running


@reads()
def predict(
    choices: Any,
    path: o.IndexFile,
    source: o.Queries,
    output: o.Output = None,
    where: o.Where = None,
    abstain: Annotated[
        float | None,
        Option(metavar="RATE", help="Give no label to rows more novel than all but this share."),
    ] = None,
    explain: Annotated[
        int | None, Option(metavar="N", help="Add the votes, and the N nearest rows that voted.")
    ] = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Classify rows, as CSV of id, label and confidence.

    Confidence is the winning class's share of the vote.

    \b
    Examples:
      ann-knn predict indexes/digits.knn digits
      ann-knn predict indexes/train.knn new.csv --abstain 0.05 -o labels.csv
    """
    with running(threads):
        import numpy as np

        from ann_knn import checks, novelty
        from ann_knn.cli import files, results

        files.protect(output, path, source)
        results.check(output)
        shown = 0 if explain is None else checks.whole(explain, "--explain")
        with files.opened(path, scheduler) as index:
            now = index.snapshot
            voter = now.voter_among(files.where(index, where, must_match=True))
            limit = None if abstain is None else novelty.threshold(now, abstain)

            def batches() -> Iterator[results.Batch]:
                for rows, ids in files.queries(source, index, choices):
                    queries, start = now.vectors.admit(rows), 0
                    for tally, found in voter.ballots(queries, ranked=bool(shown)):
                        shares = tally.shares
                        part = slice(start, start := start + len(shares))
                        labels = voter.classes[tally.winners()]
                        batch = {"id": ids[part], "label": labels, "confidence": shares.max(axis=1)}
                        if limit is not None:
                            batch["novelty"] = novelty.novelty(now, queries[part])
                            for name in ("label", "confidence"):
                                batch[name] = np.ma.array(
                                    batch[name], mask=batch["novelty"] > limit
                                )
                        yield batch | (_evidence(now.columns, tally, found, shown) if shown else {})

            results.write(batches(), output, as_json)


def _evidence(columns: Any, tally: Any, found: Any, shown: int) -> dict[str, Any]:
    names = list(map(str, columns.classes.tolist()))
    votes = []
    for codes, shares in zip(*tally, strict=True):
        order = sorted(shares.nonzero()[0], key=lambda column: -shares[column])
        votes.append({names[codes[column]]: round(shares[column], 6) for column in order})
    evidence = {"votes": votes}
    for rank, (rows, distances) in enumerate(zip(*(a.T[:shown] for a in found), strict=True), 1):
        evidence[f"id_{rank}"] = columns.ids_of(rows)
        evidence[f"label_{rank}"] = columns.labels_of(rows)
        evidence[f"distance_{rank}"] = distances
    return evidence
