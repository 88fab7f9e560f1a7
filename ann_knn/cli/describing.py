"""An index's facts, as `info` prints them for people."""

from ann_knn.cli.output import counted, plain
from ann_knn.support.sizes import format_size
from ann_knn.support.types import Json

NAME_WIDTH = 11
LIST_WIDTH = 60
SETTING_DECIMALS = 2
SHORT_HASH = 7
NOTABLE_COPIES = 0.05  # of the held-out rows, which flatter their score


def describe(facts: Json, **more: str) -> str:
    """Return a line for each fact that applies, and for `more`."""
    lines = {"rows": f"{facts['rows']:,} of {counted(facts['dimensions'], 'dimension')}"}
    if facts["sparse"]:
        lines["rows"] += ", sparse"
    if facts["classes"]:
        lines["classes"] = f"{len(facts['classes']):,}: {_shortened(facts['classes'])}"
    if facts["metadata"]:
        lines["metadata"] = _shortened(facts["metadata"])
    if embedding := facts["embedding"]:
        revision = (
            f", revision {embedding['revision'][:SHORT_HASH]}" if embedding["revision"] else ""
        )
        lines["model"] = embedding["model"] + revision
    if facts["mode"] != "vector":
        lines["mode"] = f"{facts['mode']}, for texts"
    lines["kind"] = _kind(facts)
    lines["metric"] = facts["metric"]
    if facts["standardize"]:
        lines["metric"] += ", on standardised columns"

    if columns := facts["columns"]:
        lines["columns"] = importances(columns["importances"])
        if columns["left_out"]:
            lines["left out"] = f"{_shortened(columns['left_out'])} (constant, free text or ids)"

    vote, regression = facts["vote"], facts["regression"]
    if regression:
        lines["target"] = _shortened(regression["columns"])
    weighted = vote or regression
    lines["k"] = (
        f"{facts['k']}, with {weighted['weights']} weights" if weighted else str(facts["k"])
    )
    if scores := facts.get("held_out"):
        lines |= _held_out(scores)
    evidence = facts["evidence"]
    lines["recall"] = _promise(facts, facts["recall"], evidence, evidence["effort"] is None)
    if evidence["hard_recall"] is not None and evidence["effort"] is not None:
        lines["hard cases"] = (
            f"recall {evidence['hard_recall']:.4f} or more on each type of hard query made from "
            "the rows; observed, not promised"
        )
    if vote:
        plan = vote["plan"]
        is_exact = plan["thorough"] is None and plan["cheap"] is None
        lines["agreement"] = _promise(facts, vote["agreement"], plan, is_exact)

    lines["size"] = f"{format_size(facts['bytes'])}, format version {facts['format_version']}"
    if facts["rebuild_pays"]:
        lines["rebuild"] = f"would pay: searches about {facts['rebuild_gain']:.1f} times as fast"
    lines["memory"] = format_size(facts["resident_bytes"])
    if facts["memory"]:
        lines["memory"] += f", of {format_size(facts['memory'])} allowed"
    return "\n".join(f"{name:<{NAME_WIDTH}}{plain(text)}" for name, text in (lines | more).items())


def importances(shares: dict[str, float]) -> str:
    """Name the columns that matter most to a learned metric."""
    return _shortened([f"{name} {share:.0%}" for name, share in shares.items()])


def _held_out(scores: Json) -> dict[str, str]:
    rows = f"on {counted(scores['rows'], 'held-out row')}"
    if scores["copies"] > NOTABLE_COPIES * scores["rows"]:
        rows += f", of which {scores['copies']:,} have a copy among the others"
    if "rmse" in scores:
        return {"RMSE": f"{scores['rmse']:,.4g} {rows}; the mean has {scores['mean']:,.4g}"}
    majority = f"the commonest class has {scores['majority']:.3f}"
    return {"accuracy": f"{scores['accuracy']:.3f} {rows}; {majority}"}


def _kind(facts: Json) -> str:
    text = f"{facts['kind']}, compact" if facts["compact"] else str(facts["kind"])
    settings = [
        f"{name.replace('_', ' ')} {round(value, SETTING_DECIMALS)}"
        for name, value in facts["settings"].items()
        if name != "exact"
    ]
    if settings:
        text += f" ({', '.join(settings)})"
    if facts["asked_for"] != facts["kind"]:
        text += f", chosen by {facts['asked_for']}"
    return text


def _promise(facts: Json, promised: float | None, evidence: Json, is_exact: bool) -> str:
    sample = f"{evidence['queries']:,} {facts['calibrated_on']}"
    if is_exact:
        if evidence.get("reached") is not None:
            reached = f"approximating reached {evidence['reached']:.4f}, not {promised:g}"
            return f"1, by exact search: {reached}"
        if evidence["queries"] and facts["asked_for"] == facts["kind"]:
            return f"1, by exact search: {sample} do not show {promised or 1:g} for less"
        return "1, by exact search"
    if evidence["measured"] is None:
        return "not measured"
    if facts["compact"]:
        promise = "no promise when compact"
    else:
        promise = f"{promised:g} promised" if promised else "no promise"
    if evidence["assured"] is None:
        return f"{promise}; {evidence['measured']:.4f} measured"
    bound = f"at least {evidence['assured']:.4f} at 95% confidence"
    return f"{promise}; {evidence['measured']:.4f} on {sample}, {bound}"


def _shortened(values: list[object]) -> str:
    text = ", ".join(map(str, values[:LIST_WIDTH]))
    if len(text) <= LIST_WIDTH:
        return text
    return f"{text[: LIST_WIDTH - len(', ...')].rsplit(', ', 1)[0]}, ..."
