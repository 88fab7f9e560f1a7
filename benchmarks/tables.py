"""Results as Markdown tables."""

from ann_knn.support.sizes import format_size

SETS = {
    "fashion-mnist": "Fashion-MNIST",
    "wordnet": "WordNet",
    "mnist": "MNIST",
    "banking77": "Banking77",
}


def best(results, name, target, figure="qps"):
    """The best figure among a contender's settings that reach the recall on the test queries."""
    reaching = [
        entry[figure]
        for entry in results["entries"]
        if entry["name"] == name and figure in entry and entry["recall"] >= min(target, 0.999)
    ]
    return max(reaching, default=None)


def build_time(results, name):
    return min(entry["build"] for entry in results["entries"] if entry["name"] == name)


def table(header, rows):
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def search_table(results):
    rows = []
    for name in dict.fromkeys(entry["name"] for entry in results["entries"]):
        rates = [best(results, name, 0.95), best(results, name, 0.99)]
        rates.append(best(results, name, 0.95, "single_qps"))
        size = best(results, name, 0, "size")
        cells = map(rate, rates)
        rows.append(
            [name, *cells, f"{build_time(results, name):.1f}", f"{size:.2f}" if size else ""]
        )
    header = ["", "batch, 0.95", "batch, 0.99", "alone, 0.95", "build, s", "size"]
    count, width = results["shape"]
    return f"{count:,} × {width}, {results['metric']}.\n\n{table(header, rows)}"  # noqa: RUF001


def against_fastest_peer(results, ours, target, figure="qps"):
    """Our speed over that of whichever other library is the fastest for this cell."""
    peers = {e["name"] for e in results["entries"] if not e["name"].startswith("ann-knn")}
    rates = {peer: best(results, peer, target, figure) or 0 for peer in sorted(peers)}
    fastest = max(rates, key=rates.get)
    own = best(results, f"ann-knn {ours}", target, figure)
    return f"{own / rates[fastest]:.2f} ({fastest})" if own else "not reached"


def ratios_table(results):
    def across(job, figure):
        return [job, *(figure(results[name]) for name in SETS)]

    def speed(ours, target, figure="qps"):
        return lambda results: against_fastest_peer(results, ours, target, figure)

    def build(results):
        return f"{build_time(results, 'ann-knn int8') / build_time(results, 'SymphonyQG'):.2f}"

    rows = [
        across("`int8` speed, batch, recall 0.95", speed("int8", 0.95)),
        across("`int8` speed, batch, recall 0.99", speed("int8", 0.99)),
        across("`int8` speed, alone, recall 0.95", speed("int8", 0.95, "single_qps")),
        across("`ivfpq` speed, batch, recall 0.95", speed("ivfpq", 0.95)),
        across("`pruned` speed, batch, exact", speed("pruned", 1)),
        across("`flat` speed, batch, exact", speed("flat", 1)),
        across("`int8` build time, calibrated, over SymphonyQG's", build),
        across(
            "`int8` size over the float32 rows",
            lambda r: f"{best(r, 'ann-knn int8', 0, 'size'):.2f}",
        ),
    ]
    return table(["speed over the fastest peer's", *SETS.values()], rows)


def promises(results):
    own = [
        (title, entry)
        for name, title in SETS.items()
        for entry in results[name]["entries"]
        if entry["name"].startswith("ann-knn") and entry["target"] < 1
    ]
    missed = [
        f"- {entry['name']} on {title}: {entry['recall']:.4f} for {entry['target']}"
        for title, entry in own
        if entry["recall"] < entry["target"]
    ]
    kept = f"{len(own) - len(missed)} of {len(own)} reached their recall on the test rows."
    return "\n".join([f"{kept} These did not:", "", *missed] if missed else [kept])


def votes_table(votes):
    header = [
        "",
        "fit, s",
        "predict, s",
        "speed-up",
        "macro F1",
        "agreement",
        "mean shift",
        "worst shift",
    ]
    rows = [
        [
            row["name"],
            f"{row['fit']:.1f}",
            f"{row['seconds']:.2f}",
            f"{votes[0]['seconds'] / row['seconds']:.1f}",
            f"{row['f1']:.6f}",
            f"{row['agreement']:.5f}",
            f"{row['moved_mean']:.4f}",
            f"{row['moved_most']:.3f}",
        ]
        for row in votes
    ]
    return table(header, rows)


def compact_table(compact):
    rows = [
        [
            f"`{r['name']}`",
            f"{r['bytes'] / 1e6:.1f}",
            f"{r['smaller']:.1f}",
            f"{r['accuracy']:.4f}",
            f"{r['recall']:.3f}",
        ]
        for r in compact
    ]
    return table(["", "file, MB", "times smaller than float32", "accuracy", "recall"], rows)


def noise_table(results):
    rows = [[r["dimensions"], f"{r['speed']:.2f}", f"`{r['exact']}`"] for r in results]
    return table(["dimensions", "`pruned` speed over `flat`'s", "`exact` picks"], rows)


def auto_table(promised, swept):
    header = ["", "`auto` takes", *(f"recall {target}" for target in promised[0]["recall"])]
    header += [f"agreement {target}" for target in promised[0]["agreement"]]
    rows = [
        [
            SETS.get(entry["name"], entry["name"]),
            ", ".join(f"`{kind}`" for kind in entry["kinds"]),
            *(
                f"{figure:.4f}"
                for name in ("recall", "agreement")
                for figure in entry[name].values()
            ),
            f"{sweep['share']:.2f} (`{sweep['best']}`)",
        ]
        for entry, sweep in zip(promised, swept, strict=True)
    ]
    return table([*header, "speed over the best"], rows)


def fitting_table(results):
    rows = [
        [
            r["name"],
            r["k"],
            r["metric"],
            *(f"{r[n]:.3g}" for n in ("ours", "theirs")),
            f"{r['ours'] / r['theirs']:.2f}",
        ]
        for r in results["fits"]
    ]
    return (
        table(["", "k", "metric", "ann-knn, s", "scikit-learn, s", "ratio"], rows)
        + f'\n\nOn the tutorial split, `n_neighbors="auto"` takes k = {results["k"]} with '
        f"{results['weights']} weights, for macro F1 {results['f1']:.4f}.\n"
        f"`ann-knn evaluate` on all of MNIST, with a plot, takes {results['evaluate']:.0f} s."
    )


def filters_table(results):
    rows = [
        [f"{100 * r['share']:g}%", f"{r['recall']:.4f}", f"{r['speed']:.0f}", f"{r['first']:.0f}"]
        for r in results["changing"]
    ]
    adding = results["adding"]
    return (
        table(["rows kept", "recall", "speed over `flat` on all rows", "on its first use"], rows)
        + f"\n\nAdding {adding['rows']:,} WordNet rows one at a time to 100,000 takes "
        f"{1000 * adding['add']:.2f} ms a row, a recalibration included:\n"
        f"1/{round(adding['build'] / adding['add'], -2):,.0f} of the build's time."
    )


def trust_table(results):
    rows = [
        [title, *(f"{figure:.3f}" for figure in results[name])]
        for name, title in [
            ("auroc", "novelty AUROC"),
            ("abstained", "known rows turned away, at rate 0.1"),
        ]
    ]
    return (
        table(["first class left out", *range(1, 8)], rows)
        + "\n\nWith 5% of the labels changed at random, the changed rows make up "
        f"{min(results['audit']):.1%} to {max(results['audit']):.1%}\n"
        "of that many top `audit` rows, over five seeds."
    )


def reading_table(results):
    rows = [
        [
            r["name"],
            format_size(r["bytes"]),
            *(f"{r[name]:.2f}" for name in ("bare", "matrix", "ours")),
            *(f"{r['ours'] / r[name]:.2f}" for name in ("bare", "matrix")),
            f"{r['ours'] / r['tenth']:.1f}",
        ]
        for r in results
    ]
    header = ["", "size", "PyArrow, s", "and to a matrix, s", "ann-knn, s", "over PyArrow"]
    return table([*header, "over that to a matrix", "over a tenth of the rows"], rows)


def scale_table(results):
    rows = [
        [
            r["name"],
            f"{r['rows']:,}",
            f"`{r['kind']}`",
            format_size(r["bytes"]),
            f"{1e6 * r['build_seconds'] / r['rows']:.1f}",
            format_size(r["build_peak"]),
            f"{1e6 * r['query_seconds']:.1f}",
            format_size(r["search_peak"]),
            f"{r['recall']:.4f}",
            f"{1000 * r['open_seconds']:.0f}",
        ]
        for r in results
    ]
    header = ["", "rows", "kind", "file", "build, µs a row", "its memory", "query, µs"]
    return table([*header, "its memory", "recall", "open, ms"], rows)


def cluster_table(results):
    rows = [
        [
            r["name"],
            f"`{r['kind']}`",
            rate(r["workers"]),
            *(f"{r['workers'] / r[name]:.2f}" for name in ("threads", "unsharded")),
        ]
        for r in results
    ]
    header = [
        "",
        "kind",
        "two workers",
        "over the same shards in one process",
        "over one unsharded index",
    ]
    return table(header, rows)


def any_query_table(results):
    recalls = {f"{kind} {r}": f"`{kind}`, {r}" for kind in ("int8", "ivf") for r in (0.99, 0.95)}
    columns = recalls | {"agreement": "agreement", "class": "worst class"}
    rows = [
        [
            r["rows"],
            r["queries"],
            *(f"{r[key]:.3f}" if key in r else "" for key in columns),
            f"{r['speed']:.1f}" if "speed" in r else "",
        ]
        for r in results
    ]
    return table(["rows", "queries", *columns.values(), "speed over exact"], rows)


def growth_table(results):
    rows = [[r["name"], f"{r['seconds']:.2f}", f"{r['ratio']:.2f}"] for r in results]
    return table(["", "seconds", "over the ordinary input's"], rows)


def rate(value):
    return "not reached" if value is None else f"{float(f'{value:.3g}'):,.0f}"
