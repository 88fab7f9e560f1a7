"""Other libraries, each built in a few ways and searched through its own Python interface.

A built index is kept in the cache with its build time, as some take minutes. For cosine, peers get
unit vectors for free.
"""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import faiss
import hnswlib
import lorann
import rabitqlib
import scann

from benchmarks.datasets import CACHE
from benchmarks.timing import timed

WANTED = re.compile(os.environ.get("ANN_KNN_PEERS", ""))  # for a shorter run
THREADS = faiss.omp_get_max_threads()
# Beyond so many rows, only the variants that lead on the smaller sets are built.
MAX_ROWS_FOR_ALL, MAX_ROWS_FOR_WIDE_LORANN = 200_000, 500_000


@dataclass(frozen=True)
class Variant:
    """One way to build a peer.

    `searcher(index, k, effort, rerank, threads)` returns a function from queries to row numbers.
    """

    peer: str
    name: str
    build: Callable
    save: Callable
    load: Callable
    searcher: Callable
    reranks: tuple = (None,)  # the depths to try, as multiples of k

    def folder(self, data_name):
        return CACHE / "peers" / data_name / f"{self.peer} {self.name}"

    def open(self, data_name):
        """Return the index and the seconds that its build took."""
        folder = self.folder(data_name)
        path, record = str(folder / "index"), folder / "build.json"
        if not record.exists():
            folder.mkdir(parents=True, exist_ok=True)
            index, seconds = timed(self.build)
            self.save(index, path)
            record.write_text(json.dumps(seconds))
            del index
        return self.load(path), json.loads(record.read_text())


def list_count(X):
    """The power of two that is nearest to twice the root of the row count."""
    return min((2**power for power in range(20)), key=lambda n: abs(n - 2 * len(X) ** 0.5))


def plain_flat(X, cosine):
    index = (faiss.IndexFlatIP if cosine else faiss.IndexFlatL2)(X.shape[1])
    index.add(X)
    return lambda Q, k=10: index.search(Q, k)[1]


def faiss_fast_scan(X, cosine):
    def build(recipe):
        index = faiss.index_factory(X.shape[1], recipe)
        index.train(X)
        index.add(X)
        return index

    def searcher(index, k, effort, rerank, threads):
        lists = faiss.extract_index_ivf(index)

        def search(Q):
            lists.nprobe, index.k_factor = effort, rerank / k
            return index.search(Q, k)[1]

        return search

    ivf = f"IVF{list_count(X)}"
    recipes = [f"{ivf},PQ{X.shape[1] // 2}x4fs,RFlat"]
    if len(X) <= MAX_ROWS_FOR_ALL:
        recipes.append(f"PCAR128,{ivf},PQ64x4fs,RFlat")
    for recipe in recipes:
        io = faiss.write_index, faiss.read_index
        yield Variant("Faiss fast-scan", recipe, partial(build, recipe), *io, searcher, (2, 4, 8))


def hnsw(X, cosine):
    def build():
        index = hnswlib.Index("ip" if cosine else "l2", X.shape[1])
        index.init_index(len(X), M=16, ef_construction=200)
        index.add_items(X, num_threads=THREADS)
        return index

    def load(path):
        index = hnswlib.Index("ip" if cosine else "l2", X.shape[1])
        index.load_index(path)
        return index

    def searcher(index, k, effort, rerank, threads):
        def search(Q):
            index.set_ef(effort)
            return index.knn_query(Q, k, num_threads=threads)[0]

        return search

    if len(X) <= MAX_ROWS_FOR_ALL:
        yield Variant("hnswlib", "M=16", build, hnswlib.Index.save_index, load, searcher)


def scann_tree(X, cosine):
    def build():
        builder = scann.scann_ops_pybind.builder(X, 10, "dot_product" if cosine else "squared_l2")
        builder = builder.tree(
            list_count(X),
            1,
            len(X),
            spherical=cosine,
            quantize_centroids=True,
            soar_lambda=1.5 if cosine else None,
        )
        threshold = 0.2 if cosine else float("nan")
        builder = builder.score_ah(2, anisotropic_quantization_threshold=threshold).reorder(100)
        builder.set_n_training_threads(THREADS)
        return builder.build()

    def save(index, path):
        index.serialize(path.removesuffix("index"))

    def load(path):
        index = scann.scann_ops_pybind.load_searcher(path.removesuffix("index"))
        index.set_num_threads(THREADS)
        return index

    def searcher(index, k, effort, rerank, threads):
        if threads == 1:
            return lambda Q: index.search(Q[0], k, rerank, effort)[0]
        return lambda Q: index.search_batched_parallel(Q, k, rerank, effort)[0]

    if len(X) <= MAX_ROWS_FOR_ALL:
        yield Variant("ScaNN", "tree", build, save, load, searcher, (2, 4, 8))


def low_rank(X, cosine):
    def build(width):
        distance = lorann.IP if cosine else lorann.L2
        index = lorann.LorannIndex(X, list_count(X), width, distance=distance)
        index.build(n_threads=THREADS)
        return index

    def searcher(index, k, effort, rerank, threads):
        lists = min(effort, list_count(X))
        return lambda Q: index.search(Q, k, lists, rerank, n_threads=threads)

    for width in (128, 256) if len(X) <= MAX_ROWS_FOR_WIDE_LORANN else (128,):
        io = lorann.LorannIndex.save, lorann.LorannIndex.load
        reranks = (2.5, 5, 10, 20, 40, 80)
        yield Variant(
            "LoRANN", f"global_dim={width}", partial(build, width), *io, searcher, reranks
        )


def symphony(X, cosine):
    def build(bits, degree):
        index = rabitqlib.SymqgIndex(X.shape[1], nbits=bits, max_degree=degree, seed=0)
        index.add(X, num_threads=THREADS)
        return index

    def searcher(index, k, effort, rerank, threads):
        return lambda Q: index.search(Q, k, effort, num_threads=threads)[0]

    shapes = [(32, 32), (32, 64)]
    if len(X) <= MAX_ROWS_FOR_ALL:
        shapes.append((8, 32))
    for bits, degree in shapes:
        io = rabitqlib.SymqgIndex.save, rabitqlib.SymqgIndex.load
        name = f"nbits={bits}, degree={degree}"
        yield Variant("SymphonyQG", name, partial(build, bits, degree), *io, searcher)


def variants(X, cosine):
    for peer in (symphony, low_rank, faiss_fast_scan, scann_tree, hnsw):
        yield from (each for each in peer(X, cosine) if WANTED.search(f"{each.peer} {each.name}"))
