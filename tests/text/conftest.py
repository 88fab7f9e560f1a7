"""A tiny text model with random weights, which the tests make themselves."""

import string

import pytest

PROMPTS = {"query": "q ", "document": "d "}
MAX_TOKENS = 40


def make_model(folder, seed=0):
    library = pytest.importorskip("sentence_transformers")
    import torch
    import transformers

    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    vocabulary = {word: place for place, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    model = library.SentenceTransformer(str(folder), prompts=PROMPTS)
    model.max_seq_length = MAX_TOKENS
    model.save(str(folder), create_model_card=False)
    return model


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    make_model(folder)
    return folder
