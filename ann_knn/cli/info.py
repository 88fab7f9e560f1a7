from typing import Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import plain, print_json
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
    from ann_knn.memory import in_words

    classes, vote, settings = facts["classes"], facts["vote"], dict(facts["settings"])
    settings.pop("exact", None)
    knobs = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items())
    kind = facts["kind"] + ", compact" * facts["compact"] + (f" ({knobs})" if knobs else "")
    limit = f", of {in_words(facts['memory'])} allowed" if facts["memory"] else ""
    lines = {
        "rows": f"{facts['rows']:,} of {facts['dimensions']:,} dimension"
        + "s" * (facts["dimensions"] > 1),
        "classes": classes and f"{len(classes):,}: {_some(classes)}",
        "metadata": _some(facts["metadata"]),
        "kind": kind + f", chosen by {facts['asked_for']}" * (facts["asked_for"] != facts["kind"]),
        "metric": facts["metric"] + ", on standardised columns" * facts["standardize"],
        "k": f"{facts['k']}" + (f", with {vote['weights']} weights" if vote else ""),
        "recall": _promise(facts, facts["recall"], facts["evidence"]),
        "agreement": vote and _promise(facts, vote["agreement"], vote["plan"]),
        "size": f"{in_words(facts['bytes'])}, format version {facts['format_version']}",
        "rebuild": facts["rebuild_pays"]
        and f"would pay: searches about {facts['rebuild_gain']:.1f} times as fast",
        "memory": in_words(facts["resident_bytes"]) + limit,
    }
    return "\n".join(f"{name:<11}{plain(text)}" for name, text in lines.items() if text)


def _promise(facts: dict[str, Any], promised: float | None, evidence: dict[str, Any]) -> str:
    sample = f"{evidence['queries']:,} {facts['calibrated_on']}"
    if not any(evidence.get(name) for name in ("effort", "thorough", "cheap")):
        if evidence.get("reached") is not None:
            reached = f"approximating reached {evidence['reached']:.4f}, not {promised:g}"
            return f"1, by exact search: {reached}"
        if evidence["queries"] and facts["asked_for"] == facts["kind"]:
            return f"1, by exact search: {sample} do not show {promised or 1:g} for less"
        return "1, by exact search"
    if evidence["measured"] is None:
        return "not measured"
    promise = f"{promised:g} promised" if promised else "no promise"
    promise = "no promise when compact" if facts["compact"] else promise
    if evidence["assured"] is None:
        return f"{promise}; {evidence['measured']:.4f} measured"
    bound = f"at least {evidence['assured']:.4f} at 95% confidence"
    return f"{promise}; {evidence['measured']:.4f} on {sample}, {bound}"


def _some(values: list[Any]) -> str:
    text = ", ".join(map(str, values[:60]))
    return text if len(text) <= 60 else f"{text[:57]}..."
