"""Get or make the benchmark sets, and keep them in a cache outside the checkout.

A set comes from a local copy where there is one (the folder named by ANN_KNN_DATA, or Debian's
packages) and from its publisher otherwise. `python -m benchmarks.datasets` makes them all.
"""

import csv
import gzip
import io
import json
import os
import sys
import urllib.request
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize
from sklearn.utils import shuffle

CACHE = Path(os.environ.get("ANN_KNN_CACHE", Path.home() / ".cache" / "ann-knn"))
LOCAL = Path(os.environ.get("ANN_KNN_DATA", CACHE))
FASHION = Path("/usr/share/datasets/fashion-mnist")
WORDNET = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
MANUAL = Path("/usr/share/doc/python3.11/html/_sources")
PHOTOGRAPHS = Path("/usr/share/backgrounds")
BANKING = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data"
ENCODER = "Xenova/all-MiniLM-L6-v2"
ENCODER_WIDTH = 384


@dataclass
class Dataset:
    name: str
    metric: str
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def images(folder, openml_name):
    if not (folder / "train-images-idx3-ubyte.gz").exists():
        X, y = fetch_openml(
            openml_name, version=1, as_frame=False, return_X_y=True, parser="liac-arff"
        )
        X, y = X.astype(np.uint8), y.astype(np.uint8)
        return X[:60_000], y[:60_000], X[60_000:], y[60_000:]

    def idx(name, header):
        raw = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header)

    return (
        idx("train-images-idx3", 16).reshape(-1, 784),
        idx("train-labels-idx1", 8),
        idx("t10k-images-idx3", 16).reshape(-1, 784),
        idx("t10k-labels-idx1", 8),
    )


def mnist():
    return images(LOCAL / "mnist", "mnist_784")


def fashion_mnist():
    return images(FASHION, "Fashion-MNIST")


def tutorial_split(X, y, X_test, y_test):
    """Split MNIST as the tutorial whose published figures the project reproduces."""
    train, test = np.argsort(y, kind="stable"), np.argsort(y_test, kind="stable")
    X, y = np.vstack([X[train], X_test[test]]), np.concatenate([y[train], y_test[test]])
    X, y = shuffle(X, y, random_state=114514)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=114514)
    return X, y, X_test, y_test


def tokenize(texts):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.no_padding()
    return [text.ids for text in tokenizer.encode_batch(list(texts))]


def hidden_states(tokens):
    """Batches of text numbers, with all-MiniLM-L6-v2's last state for each of their tokens."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    model = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"))
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):  # batches of one length need no padding
        texts = np.flatnonzero(lengths == length)
        for batch in np.array_split(texts, -(-len(texts) // 64)):
            ids = np.array([tokens[text] for text in batch], np.int64)
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            yield batch, model.run(None, feed)[0]


def embed(texts):
    """Mean-pooled, normalised vectors."""
    vectors = np.empty((len(texts), ENCODER_WIDTH), np.float32)
    for batch, states in hidden_states(tokenize(texts)):
        vectors[batch] = states.mean(axis=1)
    return normalize(vectors)


def embed_tokens(texts, count):
    """A normalised vector for each of the texts' first `count` tokens, and the token's number."""
    tokens = tokenize(texts)
    starts = np.cumsum([0] + [len(ids) for ids in tokens])
    tokens = tokens[: np.searchsorted(starts, count)]
    vectors = np.empty((starts[len(tokens)], ENCODER_WIDTH), np.float32)
    for batch, states in hidden_states(tokens):
        vectors[starts[batch, None] + np.arange(states.shape[1])] = states
    return normalize(vectors[:count], copy=False), np.concatenate(tokens)[:count]


def glosses():
    """WordNet's definitions in a random order, and the lexicographer's file of each."""
    if not (WORDNET / "data.noun").exists():
        sys.exit("WordNet 3.0 is missing: install wordnet-base, or set WNSEARCHDIR to its dict/.")
    synsets = [
        line
        for part in ("noun", "verb", "adj", "adv")
        for line in (WORDNET / f"data.{part}").read_text().splitlines()
        if not line.startswith(" ")  # the licence is indented
    ]
    texts = [line.split("|", 1)[1].strip() for line in synsets]
    return shuffle(texts, np.array([int(line.split()[1]) for line in synsets]), random_state=0)


def wordnet():
    texts, y = glosses()
    X = embed(texts)
    return X[10_000:], y[10_000:], X[:10_000], y[:10_000]


def wordnet_tokens():
    """A million tokens in their contexts. The queries are tokens of other definitions."""
    texts, _ = glosses()
    queries = shuffle(*embed_tokens(texts[:10_000], 40_000), n_samples=5000, random_state=0)
    return *embed_tokens(texts[10_000:], 1_000_000), *queries


def more_wordnet_tokens():
    """80,000 tokens of definitions that are neither indexed nor asked about, and their numbers."""
    if not (path := CACHE / "wordnet-more-tokens.npz").exists():
        X, y = embed_tokens(glosses()[0][:-10_000:-1], 80_000)
        np.savez(path, X=X, y=y)
    with np.load(path) as more:
        return more["X"], more["y"]


def manual_paragraphs():
    """The paragraphs of Python's manual, cut to a length that the encoder reads whole."""
    if not MANUAL.exists():
        sys.exit("Python's manual is missing: install python3.11-doc.")
    pages = (path.read_text() for path in sorted(MANUAL.rglob("*.txt")))
    paragraphs = (" ".join(part.split()) for page in pages for part in page.split("\n\n"))
    return [text[:300] for text in paragraphs if len(text.split()) >= 5]


def short_tokens():
    """Four million tokens of definitions and of a manual, on their first 128 components."""
    texts = shuffle(glosses()[0] + manual_paragraphs(), random_state=0)
    queries = shuffle(embed_tokens(texts[:10_000], 100_000)[0], random_state=0)
    components = PCA(128, random_state=0).fit(queries[5000:])
    X = embed_tokens(texts[10_000:], 4_000_000)[0]
    X = np.vstack([components.transform(part) for part in np.array_split(X, 40)])
    y = np.zeros(len(X), np.uint8)
    return X, y, components.transform(queries[:5000]), y[:5000]


def sift():
    """SIFT descriptors of the photographs among some desktop backgrounds, which have no labels."""
    import cv2

    paths = sorted(PHOTOGRAPHS.rglob("*.jpg"))
    if not paths:
        sys.exit(
            "The photographs are missing: install mate-backgrounds and lomiri-wallpapers-16.04."
        )
    finder = cv2.SIFT_create(nfeatures=60_000, contrastThreshold=0.01)
    images = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths)
    found = [finder.detectAndCompute(image, None)[1] for image in images]
    X = np.vstack([descriptors for descriptors in found if descriptors is not None])
    X = shuffle(X.astype(np.uint8), random_state=0)[:555_000]
    y = np.zeros(len(X), np.uint8)
    return X[5000:], y[5000:], X[:5000], y[:5000]


def word_vectors():
    """The vectors of spaCy's large English model, which have no labels."""
    if not (path := Path(os.environ.get("SPACY_VECTORS", LOCAL / "vectors"))).exists():
        sys.exit("Install spaCy's en_core_web_lg, and set SPACY_VECTORS to its vocab/vectors.")
    X = shuffle(np.load(path), random_state=0)
    y = np.zeros(len(X), np.uint8)
    return X[5000:], y[5000:], X[:5000], y[:5000]


def wordnet_lemmas():
    """5,000 of WordNet's headwords: short queries for its definitions."""
    if not (path := CACHE / "wordnet-lemmas.npy").exists():
        lemmas = [
            line.split()[0].replace("_", " ")
            for part in ("noun", "verb", "adj", "adv")
            for line in (WORDNET / f"index.{part}").read_text().splitlines()
            if not line.startswith(" ")
        ]
        np.save(path, embed(shuffle(lemmas, random_state=0)[:5000]))
    return np.load(path).astype("f4")


def banking77_texts(part):
    """The labels and the texts of "train" or "test"."""
    local = LOCAL / "banking77" / f"{part}.tsv"
    if local.exists():
        rows = [line.split("\t", 1) for line in local.read_text().splitlines()]
    else:
        with urllib.request.urlopen(f"{BANKING}/{part}.csv") as response:
            table = csv.DictReader(io.StringIO(response.read().decode()))
            rows = [(row["category"], row["text"]) for row in table]
    labels, texts = zip(*rows, strict=True)
    return np.array(labels), texts


def banking77():
    arrays = []
    for labels, texts in map(banking77_texts, ("train", "test")):
        arrays += [embed(texts), labels]
    return arrays


def clinc150():
    """Its test texts that are out of scope are left out."""
    with gzip.open(LOCAL / "clinc150" / "data_full.json.gz") as file:
        parts = json.load(file)
    (texts, y), (test_texts, y_test) = (zip(*parts[n], strict=True) for n in ("train", "test"))
    return embed(list(texts)), np.array(y), embed(list(test_texts)), np.array(y_test)


def table(name):
    """A UCI table with its label last, split at random."""
    if not (path := LOCAL / "tables" / name).exists():
        sys.exit(f"{path} is missing: get it from the UCI Machine Learning Repository.")
    rows = np.loadtxt(path, str, delimiter="," if name.endswith(".data") else None)
    X, X_test, y, y_test = train_test_split(rows[:, :-1].astype("f4"), rows[:, -1], random_state=0)
    return X, y, X_test, y_test


def synthetic(flaw):
    """30,000 rows of 48 in ten overlapping classes, with one flaw that troubles indexes."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 10, 40_000)
    latent = rng.normal(size=(10, 12))[y] + rng.normal(size=(len(y), 12))
    X = latent @ rng.normal(size=(12, 48)) + 0.5 * rng.normal(size=(len(y), 48))
    if flaw == "noise":
        X = rng.normal(size=X.shape)
    if flaw == "duplicates":  # half of the rows are copies of 200
        copied = rng.random(len(y)) < 0.5
        originals = rng.integers(0, 200, copied.sum())
        X[copied], y[copied] = X[originals], y[originals]
    if flaw == "outlier":
        X[17, 3] = 1e6
    if flaw == "wide-column":
        X[:, 0] *= 100
    order = np.argsort(y[:30_000], kind="stable") if flaw == "sorted" else np.arange(30_000)
    return X[order], y[order], X[30_000:], y[30_000:]


def clustered(rows, batch, seed=0):
    """Batches of 128 dimensions from 1,000 overlapping clusters, with a slowly falling spectrum."""
    shape, rng = np.random.default_rng(2**20), np.random.default_rng(seed)
    spread = np.arange(1, 129, dtype=np.float32) ** -0.5
    centres = shape.standard_normal((1000, 128), np.float32)
    turn = spread[:, None] * np.linalg.qr(shape.standard_normal((128, 128), np.float32))[0]
    for _ in range(rows // batch):
        noise = rng.standard_normal((batch, 128), np.float32)
        yield (centres[rng.integers(0, 1000, batch)] + noise) @ turn


TABLES = {"magic04": "magic04.data", "skin": "Skin_NonSkin.txt.gz"}
SYNTHETIC = ("noise", "duplicates", "outlier", "wide-column", "sorted")
SETS = {
    **{name: ("euclidean", partial(table, file)) for name, file in TABLES.items()},
    **{flaw: ("euclidean", partial(synthetic, flaw)) for flaw in SYNTHETIC},
    "fashion-mnist": ("euclidean", fashion_mnist),
    "mnist": ("cosine", mnist),
    "mnist-tutorial": ("cosine", lambda: tutorial_split(*mnist())),
    "banking77": ("cosine", banking77),
    "clinc150": ("cosine", clinc150),
    "wordnet": ("cosine", wordnet),
    "word-vectors": ("cosine", word_vectors),
    "wordnet-tokens": ("cosine", wordnet_tokens),
    "sift": ("euclidean", sift),
    "short-tokens": ("euclidean", short_tokens),
}


def load(name):
    """The named set. Its two cached files are also what `ann-knn evaluate --test` reads."""
    metric, make = SETS[name]
    train, test = CACHE / f"{name}-train.npz", CACHE / f"{name}-test.npz"
    if not test.exists():
        X, y, X_test, y_test = make()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(train, X=X, y=y)
        np.savez(test, X=X_test, y=y_test)
    with np.load(train) as a, np.load(test) as b:
        return Dataset(
            name, metric, a["X"].astype("f4", copy=False), a["y"], b["X"].astype("f4"), b["y"]
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        print(name, load(name).X.shape, "in", CACHE, flush=True)
