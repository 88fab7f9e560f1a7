"""A million embeddings under filters and single changes, and radius search on WordNet."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import faiss
import numpy as np

from ann_knn import Index
from ann_knn.collection.maintenance import with_room
from benchmarks import datasets, peers, truth
from benchmarks.search import Job, calls
from benchmarks.timing import race, timed

K, LOTS = 10, 100  # every row is in one of so many lots, at random
SINGLES = Job("one at a time", K, 300, 1)
ADDED_SHARE, CHANGES, DURABLE_CHANGES = 0.03, 100_000, 5000
PROBES = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
RERANKS = (4, 10)  # times k


def seconds_a_query(*searches, Q):
    return [each / SINGLES.queries for each in race([calls(s, Q, SINGLES) for s in searches], 2)]


def faiss_selector(X, lots):
    """The cached fast-scan index, with a bitmap that is made for free."""
    variant = next(peers.faiss_fast_scan(X, cosine=True))
    index, _ = variant.open("wordnet-tokens")

    def searcher(kept_lots, probes, rerank):
        bitmap = np.packbits(lots < kept_lots, bitorder="little")
        selector = faiss.IDSelectorBitmap(bitmap)
        inner = faiss.SearchParametersIVF(sel=selector, nprobe=probes)
        params = faiss.IndexRefineSearchParameters(k_factor=rerank, base_index_params=inner)
        return lambda Q, _alive=(bitmap, selector, inner): index.search(Q, K, params=params)[1]

    return searcher


def lance(X, lots):
    """A cached table with RaBitQ lists, and a bitmap index on the column that is filtered."""
    import lancedb
    import pyarrow as pa

    folder = datasets.CACHE / "peers" / "wordnet-tokens" / "LanceDB"
    database = lancedb.connect(folder)
    if not (folder / "built").exists():
        vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
        rows = pa.table({"id": np.arange(len(X)), "lot": lots, "vector": vectors})
        table = database.create_table("rows", rows, mode="overwrite")
        table.create_index(
            index_type="IVF_RQ",
            num_partitions=round(len(X) ** 0.5),
            sample_rate=64,
            max_iterations=10,
        )
        table.create_scalar_index("lot", index_type="BITMAP")
        (folder / "built").touch()
    table = database.open_table("rows")

    def searcher(kept_lots, probes, rerank):
        def search(Q):
            query = table.search(Q[0]).where(f"lot < {kept_lots}", prefilter=True).limit(K)
            query = query.nprobes(probes).refine_factor(rerank).select(["id", "_distance"])
            return np.resize(query.to_arrow()["id"].to_numpy(), (1, K))

        return search

    return searcher


def fastest(searcher, Q, recall_of, recall):
    """A peer's seconds a query at its quickest setting that reaches the recall, or its best try."""
    tried = []
    for rerank in RERANKS:
        for probes in PROBES:
            search = searcher(probes, rerank)
            rows, seconds = timed(lambda search=search: np.vstack([search(q[None]) for q in Q]))
            reached = recall_of(rows)
            has_stalled = (
                tried and tried[-1][2] == rerank and probes > 32 and reached <= tried[-1][0]
            )
            tried.append((reached, seconds / len(Q), rerank, search))
            if reached >= recall or has_stalled:
                break
    enough = [each for each in tried if each[0] >= recall]
    reached, *_, search = (
        min(enough, key=lambda each: each[1]) if enough else max(tried, key=lambda each: each[0])
    )
    return reached, search


def filtered(index, X, Q, lots):
    rivals = {"Faiss": faiss_selector(X, lots), "LanceDB": lance(X, lots)}
    scored = Q[:100]
    for kept_lots in (50, 10, 1):
        kth = truth.kth_distances(X[lots < kept_lots], scored, K)
        recall_of = partial(truth.recall, X, scored, kth)
        ours = partial(index.search, where={"lot": {"$lt": kept_lots}})
        recall = recall_of(np.vstack([ours(query).ids for query in scored]))
        if kept_lots == 1:  # a new filter for every query
            turns = count()
            ours = partial(
                lambda turns, Q: index.search(Q, where={"lot": next(turns) % LOTS}), turns
            )
        tuned = {
            name: fastest(
                partial(rival, kept_lots), scored, recall_of, min(recall, index.config.recall)
            )
            for name, rival in rivals.items()
        }
        plain, own, *theirs = seconds_a_query(
            index.search, ours, *(s for _, s in tuned.values()), Q=Q
        )
        result = {"share": kept_lots / LOTS, "recall": recall, "plain": plain, "ours": own}
        for (name, (reached, _)), seconds in zip(tuned.items(), theirs, strict=True):
            result[name] = {"recall": reached, "seconds": seconds}
        print(result, flush=True)
        yield result


def single_changes(index, rows, total):
    """The seconds of each: mostly additions, with some removals and some new labels."""
    times = np.empty(total)
    for number in range(total):
        start = perf_counter()
        if number % 10 == 0:
            index.remove(7 * number)
        elif number % 10 == 1:
            index.update(7 * number, labels=0)
        else:
            index.add(rows[number % len(rows)], labels=0, metadata=[{"lot": number % LOTS}])
        times[number] = perf_counter() - start
    return {"median": np.median(times), "p99": np.quantile(times, 0.99), "slowest": times.max()}


def sync_seconds(folder):
    with open(Path(folder, "sync"), "wb", buffering=0) as file:
        return np.median(
            [
                timed(lambda: (file.write(bytes(4096)), os.fsync(file.fileno())))[1]
                for _ in range(50)
            ]
        )


def built():
    data = datasets.load("wordnet-tokens")
    lots = np.random.default_rng(0).integers(LOTS, size=len(data.X))
    return Index.build(data.X, labels=data.y, metadata={"lot": lots}), data.X, data.X_test, lots


def filters():
    return list(filtered(*built()))


def changes():
    index, X, Q, _ = built()
    results = {}
    more, labels = datasets.more_wordnet_tokens()
    grown, added = Index(with_room(index.snapshot)), round(ADDED_SHARE * len(X))
    grown.add(more[:added], labels=labels[:added])
    results["plain"], results["after_adding"] = seconds_a_query(index.search, grown.search, Q=Q)
    del grown, X

    with TemporaryDirectory(dir=datasets.CACHE) as folder:
        path, smaller = Path(folder, "tokens.knn"), Index(index.snapshot)
        smaller.remove(
            index.snapshot.segments.kind.lists.arrays["sample"][0, 0]
        )  # moves a centroid
        results["save_after_removal"], results["save"] = race(
            [partial(each.save, path) for each in (smaller, index)], rounds=2
        )
        del smaller
        with Index.open(path) as opened:
            results["sync"] = sync_seconds(folder)
            results["durable"] = single_changes(opened, more, DURABLE_CHANGES)
            with ThreadPoolExecutor(1) as pool:
                folding = pool.submit(opened.save, path)
                times = []
                while not folding.done():
                    times.append(timed(partial(opened.add, more[len(times)], labels=0))[1])
            results["while_folding"] = max(times)
    results["in_memory"] = single_changes(index, more, CHANGES)
    index.wait_for_maintenance()
    print(results, flush=True)
    return results


def radius():
    """Beside Faiss's flat range search, at radii that hold about so many rows a query."""
    data = datasets.load("wordnet")
    index, Q, flat = Index.build(data.X), data.X_test[:1000], faiss.IndexFlatIP(data.X.shape[1])
    flat.add(data.X)
    results = []
    for neighbors in (1, 10, 100):
        distance = float(np.median(index.search(Q, neighbors, exact=True).distances[:, -1]))
        searches = (
            partial(index.search_radius, Q, distance),
            partial(flat.range_search, Q, 1 - distance),
        )
        ours, theirs = race(searches, rounds=2)
        pairs = len(searches[0]().ids), len(searches[1]()[2])
        results.append(
            {"radius": distance, "pairs": pairs, "queries": len(Q), "ours": ours, "theirs": theirs}
        )
    return results
