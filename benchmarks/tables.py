"""Results as Markdown tables."""

from math import nan
from statistics import fmean, geometric_mean

from ann_knn.config import MODES
from ann_knn.support.sizes import format_size
from benchmarks.search import JOBS, RECALLS

SETS = {
    "fashion-mnist": "Fashion-MNIST",
    "wordnet": "WordNet",
    "word-vectors": "word vectors",
    "sift": "SIFT",
    "wordnet-tokens": "1M tokens",
    "short-tokens": "4M tokens",
}
TITLES = SETS | {"mnist": "MNIST", "banking77": "Banking77"}


def table(header, rows):
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def closest_race(results, job, target):
    """The race against whichever peer was the fastest, or None if none reached our recall."""
    races = [race for race in results["races"] if (race["job"], race["target"]) == (job, target)]
    return min(races, key=lambda race: race["theirs"], default=None)


def ratio(race):
    return race["theirs"] / race["ours"] if race else nan


def ratios_table(*results):
    rows = []
    for job in JOBS:
        races = [[closest_race(each, job.name, target) for target in RECALLS] for each in results]
        cells = [" / ".join(f"{ratio(r):.2f}" if r else "none" for r in pair) for pair in races]
        mean = geometric_mean(ratio(race) for pair in races for race in pair if race)
        rows.append([job.name, *cells, f"**{mean:.2f}**"])
    singles = [[closest_race(each, JOBS[2].name, target) for target in RECALLS] for each in results]
    tails = [[race["their_p99"] / race["our_p99"] for race in pair] for pair in singles]
    cells = [" / ".join(f"{each:.2f}" for each in pair) for pair in tails]
    mean = geometric_mean(each for pair in tails for each in pair)
    rows.append(["the 99th percentile of one query", *cells, f"**{mean:.2f}**"])
    builds = [each["builds"]["SymphonyQG"] / each["build"] for each in results]
    cells = [f"{each:.1f}" for each in builds]
    rows.append(["build, over SymphonyQG's", *cells, f"**{geometric_mean(builds):.1f}**"])
    return table(["speed at recall 0.95 / 0.99", *SETS.values(), "geometric mean"], rows)


def races_table(*results):
    rows = []
    for title, each in zip(SETS.values(), results, strict=True):
        for target in RECALLS:
            races = [closest_race(each, job.name, target) for job in JOBS]
            cells = [
                f"{1e6 * race['ours']:,.0f} / {1e6 * race['theirs']:,.0f} {race['peer'][0]}"
                if race
                else "none"
                for race in races
            ]
            single, deep = races[2:]
            rows.append(
                [
                    f"{title}, {target}",
                    f"{single['recall']:.3f}" + (f" / {deep['recall']:.3f}" if deep else ""),
                    *cells,
                    f"{1e6 * single['our_p99']:,.0f} / {1e6 * single['their_p99']:,.0f}",
                    f"{each['two_threads'][str(target)]:.2f}",
                ]
            )
    header = ["", "recall, k = 10 / 100", *(job.name for job in JOBS)]
    return table([*header, "99th percentile", "two threads"], rows)


def builds_table(*results):
    rows = []
    for title, each in zip(SETS.values(), results, strict=True):
        builds, (count, width) = each["builds"], each["shape"]
        quickest = min(builds, key=builds.get)
        rows.append(
            [
                title,
                f"{count:,}",
                width,
                f"{each['size']:.2f}",
                f"{each['build']:.1f}",
                f"{builds['SymphonyQG']:.0f}",
                f"{builds[quickest]:.1f}, {quickest}",
            ]
        )
    header = ["", "rows", "dimensions", "size", "build, s", "SymphonyQG, s", "the quickest peer, s"]
    return table(header, rows)


def kinds_table(results):
    rows = [
        [
            each["name"],
            f"{each['recall']:.3f}",
            rate(each["batch"]),
            rate(each["single"]),
            f"{each['build']:.1f}",
            f"{each['size']:.2f}" if "size" in each else "",
        ]
        for each in results
    ]
    return table(["", "recall", "batch", "one at a time", "build, s", "size"], rows)


def memory_table(results):
    rows = [
        [
            each["name"],
            format_size(each["resident"]),
            f"{each['recall']:.3f}",
            rate(each["batch"]),
            rate(each["single"]),
        ]
        for each in results
    ]
    return table(["limit and kind", "resident", "recall", "batch", "one at a time"], rows)


def graph_table(results):
    rows = [
        [
            SETS[each["name"]],
            f"{each['their_recall']:.3f}",
            f"{each['theirs']:.1f}",
            f"{each['our_recall']:.3f}",
            f"{each['ours']:.1f}",
            f"{ratio(each):.1f}",
            f"{each['memory']:.1f}",
        ]
        for each in results
    ]
    header = ["", "PyNNDescent's recall", "its seconds", "ann-knn's recall", "its seconds"]
    return table([*header, "speed-up", "memory"], rows)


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


def auto_table(promised):
    header = ["", "`auto` takes", *(f"recall {target}" for target in promised[0]["recall"])]
    header += [f"agreement {target}" for target in promised[0]["agreement"]]
    rows = [
        [
            TITLES.get(entry["name"], entry["name"]),
            ", ".join(f"`{kind}`" for kind in entry["kinds"]),
            *(
                f"{figure:.4f}"
                for name in ("recall", "agreement")
                for figure in entry[name].values()
            ),
        ]
        for entry in promised
    ]
    return table(header, rows)


def one_off_table(results):
    sizes = sorted({entry["rows"] for entry in results})
    cells = {}
    for entry in results:
        text = f"{entry['ours'] / entry['theirs']:.2f} (`{entry['kind']}`)"
        cells.setdefault(entry["name"], {})[entry["rows"]] = text
    rows = [
        [TITLES.get(name, name), *(by_size.get(size, "") for size in sizes)]
        for name, by_size in cells.items()
    ]
    return table(["rows", *(f"{size:,}" for size in sizes)], rows)


def sparse_table(results):
    rows = [
        [
            r["name"],
            r["metric"],
            *(f"{r[name]:.2f}" for name in ("ours", "theirs")),
            f"{r['ours'] / r['theirs']:.2f}",
            *(format_size(r[name]) for name in ("matrix", "peak")),
        ]
        for r in results
    ]
    header = ["features", "metric", "ann-knn, s", "scikit-learn, s", "ratio", "matrix"]
    return table([*header, "our peak memory"], rows)


def confidence_table(results):
    rows = [
        [
            TITLES.get(r["name"], r["name"]),
            r["weights"],
            *(f"{r[name]:.4f}" for name in ("accuracy", "agreement")),
            *(f"{r[name]:.3f}" for name in ("log_loss", "calibration_error")),
            ", ".join(f"{share:.3f}" for share in r["coverage"]),
        ]
        for r in results
    ]
    header = ["", "weights", "accuracy", "agreement", "log-loss", "calibration error"]
    return table([*header, "coverage for 0.8, 0.9, 0.95, 0.99"], rows)


def server_table(results):
    share = results["ours"] / results["bare"]
    rows = [
        ["searches a second, one client", f"{results['ours']:,.0f}"],
        ["the same for a route that only parses", f"{results['bare']:,.0f}"],
        ["the ratio of those", f"{share:.2f}"],
        ["errors during writes", f"{results['errors']} in {results['requests']:,} requests"],
        ["the largest batch", f"{milliseconds(results['batch_seconds'])} ms"],
        ["the slowest `/health` meanwhile", f"{milliseconds(results['health_seconds'])} ms"],
    ]
    return table(["", "measured"], rows)


def text_table(results):
    rows = [
        ["accuracy on the test file", f"{results['accuracy']:.4f}"],
        ["the whole `build` command", f"{results['build_seconds']:.0f} s"],
        ["one text through `/predict`", f"{milliseconds(results['request_seconds'])} ms"],
    ]
    return table(["", "measured"], rows)


def milliseconds(seconds):
    return f"{1e3 * seconds:.2f}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"


def filters_table(results):
    rows = [
        [
            f"{each['share']:.0%}",
            f"{each['recall']:.3f}",
            milliseconds(each["ours"]),
            f"{each['ours'] / each['plain']:.1f}",
            *(
                f"{milliseconds(each[peer]['seconds'])} ({each[peer]['recall']:.3f})"
                for peer in ("Faiss", "LanceDB")
            ),
        ]
        for each in results
    ]
    header = [
        "rows kept",
        "recall",
        "ms",
        "over a plain query",
        "Faiss, ms (recall)",
        "LanceDB, ms (recall)",
    ]
    return table(header, rows)


def changes_table(results):
    save, after_removal = results["save"], results["save_after_removal"]
    after_adding, sync = results["after_adding"] / results["plain"], milliseconds(results["sync"])

    def spread(times):
        return (
            " / ".join(milliseconds(times[name]) for name in ("median", "p99", "slowest")) + " ms"
        )

    rows = [
        ["one query after 3% more rows were added", f"{after_adding:.2f} times a plain query"],
        ["`save` after removing a row", f"{after_removal / save:.2f} times a save of {save:.1f} s"],
        ["100,000 changes: median / 99th percentile / slowest", spread(results["in_memory"])],
        [f"5,000 durable ones, where a sync takes {sync} ms", spread(results["durable"])],
        ["the slowest durable one during a fold", f"{milliseconds(results['while_folding'])} ms"],
    ]
    return table(["", "time"], rows)


def radius_table(results):
    rows = [
        [
            f"{each['radius']:.2f}",
            f"{each['pairs'][0]:,}",
            f"{each['pairs'][1]:,}",
            rate(each["queries"] / each["ours"]),
            f"{ratio(each):.1f}",
        ]
        for each in results
    ]
    return table(
        ["radius", "rows found", "by Faiss", "queries a second", "over Faiss's speed"], rows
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
        "of that many top `audit` rows, over five seeds, and it reports "
        f"{min(results['found']):.1%} to {max(results['found']):.1%} of them.\n"
        f"On the labels as they are, it reports {results['flagged']} rows. Dropping those takes "
        "the accuracy of the default vote\n"
        "from {:.4f} to {:.4f}, and that of the calibrated one from {:.4f} to {:.4f}.".format(
            *results["uniform"], *results["calibrated"]
        )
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
            f"`{r['kind']}`" + (", with a graph" if "edges" in r["settings"] else ""),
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
            *(f"{r[key]:.4f}" if key in r else "" for key in columns),
            f"{r['speed']:.1f}" if "speed" in r else "",
        ]
        for r in results
    ]
    return table(["rows", "queries", *columns.values(), "speed over exact"], rows)


def large_query_table(results):
    rows = [
        [r["rows"], r["queries"], f"{r['int8 0.99']:.3f}", f"{r['speed']:.1f}"] for r in results
    ]
    return table(["rows", "queries", "recall", "speed over exact"], rows)


def plain_faiss_table(results):
    rows = [
        [f"`{r['kind']}`", f"{r['recall']:.3f}", f"{r['batch']:.2f}", f"{r['single']:.2f}"]
        for r in results
    ]
    return table(["speed over plain Faiss", "recall", "batch", "one at a time"], rows)


def interfaces_table(results):
    names = list(results[0]["seconds"])
    rows = [
        [TITLES[r["name"]], *(f"{1e6 * r['seconds'][name]:.0f}" for name in names)] for r in results
    ]
    return table(["µs for one row", *names], rows)


def embeddings_table(results):
    figures = [[*r["ours"], *r["linear"], r["error"], r["coverage"]] for r in results]
    names = [*(r["name"] for r in results), "**mean**"]
    figures.append(list(map(fmean, zip(*figures, strict=True))))
    rows = [[name, *(f"{x:.3f}" for x in line)] for name, line in zip(names, figures, strict=True)]
    header = ["", "accuracy", "log-loss", "the linear model's accuracy", "its log-loss"]
    return table([*header, "calibration error", "coverage for 0.9"], rows)


def boosting_table(results):
    shares = [r for r in results if "RMSE" not in r["name"]]
    rows = [
        [
            r["name"],
            *(f"{r[key]:.3f}" if r in shares else f"{r[key]:.0f}" for key in ("ours", "boosting")),
            r["metric"],
            f"{r['seconds']:.1f}",
        ]
        for r in results
    ]
    means = [f"{fmean(r[key] for r in shares):.3f}" for key in ("ours", "boosting")]
    rows.append(["**mean accuracy**", *means, "", ""])
    return table(["", "ann-knn", "boosting", "the metric taken", "the whole fit, s"], rows)


def passages_table(results):
    rows = [[r["name"], *(f"{r[mode]:.3f}" for mode in MODES)] for r in results]
    return table(["", *MODES], rows)


def hybrid_table(seconds):
    return table(["", "ms"], [[name, f"{1000 * each:.1f}"] for name, each in seconds.items()])


def growth_table(results):
    rows = [[r["name"], f"{r['seconds']:.2f}", f"{r['ratio']:.2f}"] for r in results]
    return table(["", "seconds", "over the ordinary input's"], rows)


def rate(value):
    return "not reached" if value is None else f"{float(f'{value:.3g}'):,.0f}"
