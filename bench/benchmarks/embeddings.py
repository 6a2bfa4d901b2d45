"""Embeddings, from the token tables of two public models. No model is run.

They are downloaded by name, and kept in build/embeddings. The sentences also need 20 Newsgroups
from TALLYMEANS_DATA. Whatever cannot be had is generated in the same shape, and `load` says so.
"""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from . import workloads

FOLDER = Path(__file__).parents[2] / "build/embeddings"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MBERT = "google-bert/bert-base-multilingual-cased"
N_QUERIES = 1000


class Embeddings(NamedTuple):
    rows: np.ndarray
    queries: np.ndarray
    is_real: bool


def token_table(model):
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as tensors:
        names = tensors.keys()
        return tensors.get_tensor(next(name for name in names if "word_embeddings" in name))


def sentences_of(post):
    unquoted = re.sub(r"(?m)^[>|: \t]+", "", post.split("\n\n", 1)[-1])
    for paragraph in re.split(r"\n\s*\n", unquoted):
        yield from re.split(r"(?<=[.?!]) ", " ".join(paragraph.split()))


def sentence_table():
    """Each distinct sentence of 30 to 600 characters: its tokens' sum by idf, at unit length."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    if workloads.DATA is None:
        raise FileNotFoundError("TALLYMEANS_DATA is not set")
    posts = workloads.news_posts("train")[0] + workloads.news_posts("test")[0]
    texts = {text: None for post in posts for text in sentences_of(post) if 30 <= len(text) <= 600}
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(list(texts), add_special_tokens=False, padding=None)
    tokens = [each.ids for each in encodings]
    places = np.repeat(np.arange(len(tokens)), list(map(len, tokens))), np.concatenate(tokens)
    table = token_table(MINILM)
    counts = sparse.csr_array((np.ones(len(places[0]), "f4"), places), (len(tokens), len(table)))
    idf = np.log((1 + len(tokens)) / (1 + (counts > 0).sum(axis=0))).astype("f4")
    sums = counts.multiply(idf).tocsr() @ table
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def generated(n_rows, n_columns):
    """Topics of very different sizes, in noise whose directions fall off as a power."""
    random = np.random.default_rng(0)
    spread = (np.arange(1, n_columns + 1) ** -0.35).astype("f4")
    topics = random.standard_normal((20_000, n_columns), "f4")
    rows = random.standard_normal((n_rows, n_columns), "f4")
    rows += topics[np.exp(random.uniform(0, np.log(len(topics)), n_rows)).astype(int)]
    return rows * spread / np.linalg.norm(spread)


#: name: (what makes the table, the rows that are clustered, columns)
SOURCES = {
    "sentences": (sentence_table, 200_000, 384),
    "mbert": (functools.partial(token_table, MBERT), 110_000, 768),
}


@functools.cache
def load(name):
    make, n_rows, n_columns = SOURCES[name]
    try:
        if not (path := FOLDER / f"{name}.npy").exists():
            table = make()
            FOLDER.mkdir(parents=True, exist_ok=True)
            np.save(path, table[np.random.default_rng(0).permutation(len(table))].astype("f4"))
        table, is_real = np.load(path), True
    except (ImportError, OSError) as error:
        print(f"Using generated rows for {name}, since the real ones cannot be had: {error}")
        table, is_real = generated(n_rows + N_QUERIES, n_columns), False
    return Embeddings(table[:n_rows], table[n_rows : n_rows + N_QUERIES], is_real)
