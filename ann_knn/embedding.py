"""Texts to vectors, by a model of the sentence-transformers library."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from ann_knn.errors import AnnKnnError, FileError, InputError, TruncationWarning
from ann_knn.support import texts as text_values
from ann_knn.support.batching import chunks
from ann_knn.support.extras import extra
from ann_knn.support.progress import step
from ann_knn.support.types import Array, Json, PathLike

BATCH = 32
# What a model makes of these tells it from any other. The last shows where it cuts a text off.
PROBES = ["Where is my new card?", "Größe 42: ¿CUÁNTO cuesta? 你好", " ".join(map(str, range(600)))]
PROBED_DIMENSIONS = 32
TOLERANCE = 1e-3  # of the probes' length; another processor moves them a thousand times less
SPECIAL_TOKENS = 8  # more than any tokenizer adds to a text
QUIET = {"disable": True}  # for a progress bar
DEFAULT_OWNER = "sentence-transformers"  # of a model whose name has none


class Embedder:
    """A text model by name and revision. It is loaded when it is first needed.

    Any number of threads may share it.
    """

    def __init__(self, name: str, revision: str | None, fingerprint: list[float]) -> None:
        self.name, self.revision, self.fingerprint = name, revision, fingerprint
        self._model: Any = None
        self._lock = threading.Lock()  # a tokenizer serves one thread at a time

    @classmethod
    def load(cls, model: PathLike) -> Self:
        """Load a model from a folder or the Hugging Face Hub, and record which it is."""
        if not isinstance(model, str | os.PathLike) or not model:
            raise InputError(f"embed is {model!r}. Give the name of a model, or its folder.")
        is_folder = os.path.isdir(model)
        name = os.path.abspath(model) if is_folder else os.fspath(model)
        loaded = _load(name, revision=None)
        embedder = cls(name, None if is_folder else _revision(name), _fingerprint(loaded).tolist())
        embedder._model = loaded
        return embedder

    def describe(self) -> Json:
        """Return the model's name and revision."""
        return {"model": self.name, "revision": self.revision}

    def embed(self, values: Any, as_queries: bool = False) -> Array:
        """Return a float32 row for each text, with the model's prompt for queries or documents."""
        texts = text_values.listed(values)
        order = np.argsort(list(map(len, texts)), kind="stable")  # texts of one length pad least
        parts, truncated = [], 0
        for part in chunks(len(texts), 1, "Embedding", cells=BATCH):
            batch = [texts[row] for row in order[part]]
            with self._lock:
                model = self._checked_model()
                parts.append(_encode(model, batch, as_queries))
                truncated += _count_truncated(model, batch, as_queries)
        if truncated:
            warnings.warn(
                f"{truncated:,} of {len(texts):,} texts were truncated to the model's "
                f"{model.max_seq_length:,} tokens. Split them if their ends matter.",
                TruncationWarning,
                stacklevel=2,
            )
        return np.asarray(np.vstack(parts)[np.argsort(order)])

    def _checked_model(self) -> Any:
        if self._model is None:
            model = _load(self.name, self.revision)
            expected, found = np.array(self.fingerprint), _fingerprint(model)
            error = np.linalg.norm(found - expected) if found.shape == expected.shape else np.inf
            if not error <= TOLERANCE * np.linalg.norm(expected):
                raise FileError(
                    f"The model {self.name} gives other vectors than when this index was built. "
                    "Restore that model, or build the index again."
                )
            self._model = model
        return self._model


def _load(name: str, revision: str | None) -> Any:
    is_path = os.path.isabs(name) or name.startswith(".")  # no name on the Hub starts with a dot
    if is_path and not os.path.isdir(name):
        raise FileError(f"The model's folder {name} does not exist. Put the model there.")
    with step("Loading the model"):
        library = extra("sentence_transformers", "text")

        def load(**options: Any) -> Any:
            model = library.SentenceTransformer(
                name, revision=revision, trust_remote_code=False, **options
            )
            return model.float()  # half precision would give other vectors on other hardware

        with _without_bars(), _reported(name):
            if revision is not None:
                with suppress(OSError):  # a revision never changes, so a copy needs no network
                    return load(local_files_only=True)
            return load()


@contextmanager
def _without_bars() -> Iterator[None]:
    """The library draws a bar for loading the weights, even where no terminal shows it."""
    logging = extra("transformers.utils.logging", "text")
    previous = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | QUIET))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


@contextmanager
def _reported(name: str) -> Iterator[None]:
    """A model's files can be wrong in as many ways as the library has errors."""
    try:
        yield
    except (AnnKnnError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise FileError(
                f"The model {name} brings code of its own, which is never run. Choose another."
            ) from None
        cause = str(error).strip().partition("\n")[0]
        raise FileError(
            f"Cannot load the model {name} ({cause}). Give a folder, or a name on the Hugging "
            "Face Hub such as sentence-transformers/all-MiniLM-L6-v2."
        ) from None


def _revision(name: str) -> str | None:
    """The commit that was just fetched, which names its folder in the Hub's cache."""
    hub = extra("huggingface_hub", "text")
    folder = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    for repository in (name, f"{DEFAULT_OWNER}/{name}"):
        for file in ("modules.json", "config.json"):
            if isinstance(path := hub.try_to_load_from_cache(repository, file, folder), str):
                return Path(path).parent.name
    return None


def _encode(model: Any, texts: list[str], as_queries: bool) -> Array:
    encode = model.encode_query if as_queries else model.encode_document
    return np.asarray(encode(texts, batch_size=BATCH, show_progress_bar=False), np.float32)


def _fingerprint(model: Any) -> Array:
    """The first coordinates of each probe, as a document and as a query."""
    vectors = np.vstack([_encode(model, [text], role) for role in (False, True) for text in PROBES])
    return vectors[:, :PROBED_DIMENSIONS].ravel().astype(np.float64)


def _count_truncated(model: Any, texts: list[str], as_queries: bool) -> int:
    most = model.max_seq_length or np.inf
    names = ["query"] if as_queries else ["document", "passage", "corpus"]
    prompts = (model.prompts[name] for name in names if name in model.prompts)
    prompt = next(prompts, None) or ""
    # A token holds a byte or more, so short texts need no counting.
    long = [
        prompt + text for text in texts if len((prompt + text).encode()) + SPECIAL_TOKENS > most
    ]
    if not long:
        return 0
    tokens = model.tokenizer(long, truncation=True, max_length=most + 1)["input_ids"]
    return len([each for each in tokens if len(each) > most])
