"""Other libraries, each built in a few ways and searched through its own Python interface.

A peer is a generator of variants: a name and a function that builds it. The function returns
`search(Q, effort, rerank)`, which gives row numbers. For cosine, peers get unit vectors for free.
"""

from functools import partial

import faiss
import hnswlib
import lorann
import rabitqlib
import scann
from sklearn.neighbors import NearestNeighbors

K = 10
THREADS = faiss.omp_get_max_threads()


def threads_for(Q):
    return THREADS if len(Q) > 1 else 1  # waking threads for one query would only slow a peer


def list_count(X):
    return 128 if len(X) < 20_000 else 512 if len(X) < 100_000 else 1024


def plain_flat(X, cosine):
    index = (faiss.IndexFlatIP if cosine else faiss.IndexFlatL2)(X.shape[1])
    index.add(X)
    return lambda Q, k=K: index.search(Q, k)[1]


def scikit_learn(X, cosine):
    model = NearestNeighbors(n_neighbors=K, algorithm="brute").fit(X)
    return partial(model.kneighbors, return_distance=False)


def faiss_fast_scan(X, cosine):
    def build(recipe):
        index = faiss.index_factory(X.shape[1], recipe)
        index.train(X)
        index.add(X)
        lists = faiss.extract_index_ivf(index)

        def search(Q, effort, rerank):
            lists.nprobe, index.k_factor = effort, rerank / K
            return index.search(Q, K)[1]

        return search

    ivf, width = f"IVF{list_count(X)}", X.shape[1]
    for recipe in (
        f"PCAR128,{ivf},PQ64x4fs,RFlat",
        f"{ivf},PQ{width // 2}x4fs,RFlat",
        f"{ivf},PQ{width // 4}x4fs,Refine(SQ8)",
    ):
        yield recipe, partial(build, recipe)


def hnsw(X, cosine):
    def build(links):
        index = hnswlib.Index("ip" if cosine else "l2", X.shape[1])
        index.init_index(len(X), M=links, ef_construction=200)
        index.add_items(X, num_threads=THREADS)

        def search(Q, effort, rerank):
            index.set_ef(effort)
            return index.knn_query(Q, K, num_threads=threads_for(Q))[0]

        return search

    for links in (16, 32):
        yield f"M={links}", partial(build, links)


def scann_tree(X, cosine):
    def build(spilling):
        builder = scann.scann_ops_pybind.builder(X, K, "dot_product" if cosine else "squared_l2")
        builder = builder.tree(
            list_count(X),
            1,
            len(X),
            spherical=cosine,
            quantize_centroids=True,
            soar_lambda=spilling,
        )
        threshold = 0.2 if cosine else float("nan")
        builder = builder.score_ah(2, anisotropic_quantization_threshold=threshold).reorder(100)
        builder.set_n_training_threads(THREADS)
        index = builder.build()
        index.set_num_threads(THREADS)

        def search(Q, effort, rerank):
            if len(Q) == 1:
                return index.search(Q[0], K, rerank, effort)[0]
            return index.search_batched_parallel(Q, K, rerank, effort)[0]

        return search

    yield "tree", partial(build, None)
    if cosine:
        yield "tree with SOAR", partial(build, 1.5)


def low_rank(X, cosine):
    def build(width):
        distance = lorann.IP if cosine else lorann.L2
        index = lorann.LorannIndex(X, list_count(X), width, distance=distance)
        index.build(n_threads=THREADS)
        return lambda Q, effort, rerank: index.search(
            Q, K, min(effort, list_count(X)), rerank, n_threads=threads_for(Q)
        )

    for width in (128, 256):
        yield f"global_dim={width}", partial(build, width)


def symphony(X, cosine):
    def build(bits, degree):
        index = rabitqlib.SymqgIndex(X.shape[1], nbits=bits, max_degree=degree, seed=0)
        index.add(X, num_threads=THREADS)
        return lambda Q, effort, rerank: index.search(Q, K, effort, num_threads=threads_for(Q))[0]

    for bits, degree in ((32, 32), (8, 32), (32, 64)):
        yield f"nbits={bits}, degree={degree}", partial(build, bits, degree)


EXACT = {"Faiss Flat": plain_flat, "scikit-learn": scikit_learn}
# Each with the re-rank depths to try.
APPROXIMATE = {
    "Faiss IVF fast-scan": (faiss_fast_scan, (20, 40, 80, 160, 320)),
    "hnswlib": (hnsw, (None,)),
    "ScaNN": (scann_tree, (20, 40, 80, 160)),
    "LoRANN": (low_rank, (25, 50, 100, 200, 400, 800)),
    "SymphonyQG": (symphony, (None,)),
}
