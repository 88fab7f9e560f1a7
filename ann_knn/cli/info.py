from typing import Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import plain, print_json, size
from ann_knn.cli.running import running


def info(
    path: o.IndexFile,
    verify: Annotated[
        bool, Option("--verify", help="Read it all and check every checksum.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Show what a saved index holds and promises.

    \b
    Examples:
      ann-knn info indexes/digits.knn
      ann-knn info indexes/digits.knn --verify --json
    """
    with running():
        from ann_knn.index import Index

        facts = Index.load(path, mmap=not verify).info()
        if as_json:
            print_json(facts)
        else:
            print(describe(facts) + (f"\n{'checksums':<11}all correct" if verify else ""))


def describe(facts: dict[str, Any]) -> str:
    classes, vote, settings = facts["classes"], facts["vote"], dict(facts["settings"])
    exact = settings.pop("exact", not settings)
    knobs = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items())

    def quality(promised: float, measured: float | None, exact: bool) -> str:
        if exact:
            return "1 (exact search)"
        if measured is None:
            return "not measured, for want of rows to hold out"
        promise = "no promise when compact" if facts["compact"] else f"{promised:g} promised"
        return f"{measured:.4f} on held-out rows; {promise}"

    lines = {
        "rows": f"{facts['rows']:,} of {facts['dimensions']:,} dimensions",
        "classes": classes and f"{len(classes):,}: {_some(classes)}",
        "metadata": _some(facts["metadata"]),
        "kind": facts["kind"] + ", compact" * facts["compact"] + (f" ({knobs})" if knobs else ""),
        "metric": facts["metric"] + ", on standardised columns" * facts["standardize"],
        "k": f"{facts['k']}" + (f", with {vote['weights']} weights" if vote else ""),
        "recall": quality(facts["recall"], facts["measured_recall"], exact),
        "agreement": vote
        and quality(
            vote["agreement"],
            vote["plan"]["measured"],
            vote["plan"]["thorough"] is None and not vote["plan"]["cheap"],
        ),
        "size": f"{size(facts['bytes'])}, format version {facts['format_version']}",
    }
    return "\n".join(f"{name:<11}{plain(text)}" for name, text in lines.items() if text)


def _some(values: list[Any]) -> str:
    text = ", ".join(map(str, values[:60]))
    return text if len(text) <= 60 else f"{text[:57]}..."
