"""Texts or images to vectors, by a model of the sentence-transformers library."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Self

import numpy as np

from ann_knn.errors import AnnKnnError, FileError, InputError, TruncationWarning
from ann_knn.support import images, threads
from ann_knn.support import texts as text_values
from ann_knn.support.batching import chunks
from ann_knn.support.extras import extra
from ann_knn.support.progress import step
from ann_knn.support.types import Array, Json, PathLike

BATCH = 32
MAX_PASSAGE_TOKENS = 512  # a longer passage says too many things to be found by one
# What a model makes of these tells it from any other. The last shows where it cuts a text off.
PROBES = ["Where is my new card?", "Größe 42: ¿CUÁNTO cuesta? 你好", " ".join(map(str, range(600)))]
PROBED_DIMENSIONS = 32
TOLERANCE = 1e-3  # of the probes' length; another processor moves them a thousand times less
SPECIAL_TOKENS = 8  # more than any tokenizer adds to a text
QUIET = {"disable": True}  # for a progress bar
DEFAULT_OWNER = "sentence-transformers"  # of a model whose name has none
TEXT_MODEL, IMAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
MEDIA = {"image", "audio", "video"}
PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}

_tokenizing = threads.ForkSafeLock()


class Embedder:
    """A text model by name and revision. It is loaded when it is first needed.

    Any number of threads may use it at once.

    Attributes
    ----------
    prompts : dict or None
        What goes before a "query" and before a "document". None leaves that to the library.
    """

    def __init__(
        self,
        name: str,
        revision: str | None,
        fingerprint: list[float],
        prompts: Json | None = None,
        for_images: bool = False,
    ) -> None:
        self.name, self.revision, self.fingerprint = name, revision, fingerprint
        self.prompts, self.for_images = prompts, for_images
        self._model: Any = None
        self._loading = threading.Lock()

    @classmethod
    def load(cls, model: PathLike, for_images: bool = False) -> Self:
        """Load a model from a folder or the Hugging Face Hub, and record which it is."""
        name = _name_of(model)
        loaded = _load(name, revision=None)
        wanted, example = ("image", IMAGE_MODEL) if for_images else ("text", TEXT_MODEL)
        if wanted not in _modalities(loaded):
            raise InputError(f"The model {name} takes no {wanted}s. Choose one such as {example}.")
        revision = None if os.path.isdir(name) else _revision(name)
        embedder = cls(name, revision, [], _declared_prompts(loaded), for_images)
        embedder.fingerprint, embedder._model = embedder._probed(loaded).tolist(), loaded
        return embedder

    def moved_to(self, model: PathLike) -> Self:
        """Return the same model under another name, or refuse one that is not the same."""
        moved = self.load(model, self.for_images)
        if not self._is_own(moved._model):
            raise InputError(
                f"The model {moved.name} gives other vectors than {self.name}, which this index "
                "was built with. Name that one, or build the index again."
            )
        moved.prompts, moved.fingerprint = self.prompts, self.fingerprint
        return moved

    def without_prompts(self) -> Self:
        """Return the same model as most other programs use it."""
        bare = type(self)(self.name, self.revision, [], dict.fromkeys(PROMPT_NAMES, ""))
        bare._model = self._checked_model()
        bare.fingerprint = bare._probed(bare._model).tolist()
        return bare

    def token_limit(self) -> tuple[Any, int]:
        """Return a tokenizer that cuts nothing off, and the most tokens of a passage."""
        model = self._checked_model()
        own = getattr(model.tokenizer, "backend_tokenizer", model.tokenizer)
        tokenizer = extra("tokenizers", "text").Tokenizer.from_str(own.to_str())
        tokenizer.no_truncation()
        tokenizer.no_padding()
        added = len(tokenizer.encode(_prompt(self.prompts, as_queries=False) or "").ids)
        most = int(min(model.max_seq_length or inf, MAX_PASSAGE_TOKENS))
        return tokenizer, max(1, most - added)

    @property
    def metric(self) -> str:
        """The metric that the model declares. On unit vectors, dot ranks as cosine does."""
        declared = str(self._checked_model().similarity_fn_name)
        if declared not in ("dot", "euclidean", "manhattan") or self.for_images:
            return "cosine"
        lengths = np.linalg.norm(self.embed(PROBES[:2]), axis=1)
        is_normalized = np.allclose(lengths, 1, atol=TOLERANCE)
        return "cosine" if declared == "dot" and is_normalized else declared

    def describe(self) -> Json:
        """Return the model's name and revision."""
        return {"model": self.name, "revision": self.revision}

    def reuse(self, other: Self) -> None:
        """Take over the model that another has loaded, if it is the same."""
        if (self.name, self.fingerprint) == (other.name, other.fingerprint):
            self._model = other._model

    def takes(self, values: Any) -> bool:
        """Say whether a user's input is of the sort that it embeds."""
        return images.are_images(values) if self.for_images else text_values.is_text(values)

    def listed(self, values: Any) -> Any:
        """Return one input or several as a sequence."""
        if not self.for_images:
            return text_values.listed(values)
        return values if isinstance(values, Sequence) else [values]

    def embed(self, values: Any, as_queries: bool = False) -> Array:
        """Return a float32 row for each input, with the model's prompt for queries or documents."""
        if self.for_images:
            pictures, model = self.listed(values), self._checked_model()
            batches = chunks(len(pictures), 1, "Embedding", cells=BATCH)
            return np.vstack([_encode_images(model, pictures[part]) for part in batches])
        texts, model = text_values.listed(values), self._checked_model()
        order = np.argsort(list(map(len, texts)), kind="stable")  # texts of one length pad least
        prompt = _prompt(self.prompts, as_queries)
        parts, truncated = [], 0
        for part in chunks(len(texts), 1, "Embedding", cells=BATCH):
            batch = [texts[row] for row in order[part]]
            parts.append(_encode(model, batch, as_queries, prompt))
            truncated += _count_truncated(model, batch, prompt or "")
        if truncated:
            warnings.warn(
                f"{truncated:,} of {len(texts):,} texts were truncated to the model's "
                f"{model.max_seq_length:,} tokens. Split them if their ends matter.",
                TruncationWarning,
                stacklevel=2,
            )
        return np.asarray(np.vstack(parts)[np.argsort(order)])

    def _checked_model(self) -> Any:
        with self._loading:
            if self._model is None:
                model = _load(self.name, self.revision)
                if not self._is_own(model):
                    if self.revision is not None:  # the cache may hold only some of its files
                        model = _constructed(self.name, self.revision)
                    if not self._is_own(model):
                        raise FileError(
                            f"The model {self.name} gives other vectors than when this index was "
                            "built. Restore that model, or build the index again."
                        )
                self._model = model
            return self._model

    def _probed(self, model: Any) -> Array:
        """The first coordinates of a fixed image, or of each probe as a document and as a query."""
        if self.for_images:
            from PIL import Image  # slow to import

            vectors = [_encode_images(model, [Image.radial_gradient("L")])]
        else:
            vectors = [
                _encode(model, [text], as_query, _prompt(self.prompts, as_query))
                for as_query in (False, True)
                for text in PROBES
            ]
        return np.vstack(vectors)[:, :PROBED_DIMENSIONS].ravel().astype(np.float64)

    def _is_own(self, model: Any) -> bool:
        expected, found = np.array(self.fingerprint), self._probed(model)
        error = np.linalg.norm(found - expected) if found.shape == expected.shape else np.inf
        return bool(error <= TOLERANCE * np.linalg.norm(expected))


def takes_images(model: PathLike) -> bool:
    """Say whether a model embeds images."""
    return "image" in _modalities(_load(_name_of(model), revision=None))


def _name_of(model: object) -> str:
    if not isinstance(model, str | os.PathLike) or not model:
        raise InputError(f"embed is {model!r}. Give the name of a model, or its folder.")
    return str(os.path.abspath(model) if os.path.isdir(model) else os.fspath(model))


def _load(name: str, revision: str | None) -> Any:
    is_path = os.path.isabs(name) or name.startswith(".")  # no name on the Hub starts with a dot
    if is_path and not os.path.isdir(name):
        raise FileError(f"The model's folder {name} does not exist. Put the model there.")
    if revision is not None:
        with suppress(FileError):  # a revision never changes, so a copy needs no network
            return _constructed(name, revision, local_files_only=True)
    return _constructed(name, revision)


def _constructed(name: str, revision: str | None, **options: Any) -> Any:
    with step("Loading the model"):
        library = extra("sentence_transformers", "text")
        with _without_bars(), _reported(name):
            model = library.SentenceTransformer(
                name, revision=revision, trust_remote_code=False, **options
            )
    if hasattr(model, "preprocess"):
        model.preprocess = partial(_in_turn, model.preprocess)
    return model.float()  # half precision would give other vectors on other hardware


def _in_turn(tokenize: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A tokenizer serves one thread at a time. The model itself, far slower, serves all."""
    with _tokenizing:
        return tokenize(*arguments, **options)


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


def _declared_prompts(model: Any) -> Json:
    """The library gives every model an empty "document" prompt, which hides one of another name."""
    return {
        role: next(filter(None, map(model.prompts.get, [*names, model.default_prompt_name])), "")
        for role, names in PROMPT_NAMES.items()
    }


def _prompt(prompts: Json | None, as_queries: bool) -> str | None:
    return None if prompts is None else str(prompts["query" if as_queries else "document"])


def _encode(model: Any, texts: list[str], as_queries: bool, prompt: str | None) -> Array:
    encode = model.encode_query if as_queries else model.encode_document
    # A model of images or sound would open a bare text that looks like a path or an address.
    takes_media = MEDIA.intersection(_modalities(model))
    inputs = [{"text": text} for text in texts] if takes_media else texts
    vectors = encode(inputs, prompt=prompt, batch_size=BATCH, show_progress_bar=False)
    return np.asarray(vectors, np.float32)


def _encode_images(model: Any, pictures: Sequence[Any]) -> Array:
    shown = [images.as_shown(picture).convert("RGB") for picture in pictures]
    return np.asarray(model.encode(shown, batch_size=BATCH, show_progress_bar=False), np.float32)


def _modalities(model: Any) -> Any:
    return getattr(model, "modalities", ("text",))


def _count_truncated(model: Any, texts: list[str], prompt: str) -> int:
    most = model.max_seq_length or np.inf
    # A token holds a byte or more, so short texts need no counting.
    long = [
        prompt + text for text in texts if len((prompt + text).encode()) + SPECIAL_TOKENS > most
    ]
    if not long:
        return 0
    tokens = _in_turn(model.tokenizer, long, truncation=True, max_length=most + 1)["input_ids"]
    return len([each for each in tokens if len(each) > most])
