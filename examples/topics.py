"""Cluster texts by topic, and name each topic by its words.

Uses four of the 20 Newsgroups (collected by Ken Lang) if TALLYMEANS_DATA names a folder that holds
20news/, and else made-up texts.
"""

import gzip
import json
import os
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

from tallymeans import KMeans, TfidfVectorizer, describe

TOPICS = {
    "sci.space": "space orbit launch moon shuttle",
    "rec.sport.hockey": "hockey team game goal season",
    "comp.graphics": "graphics image file format pixel",
    "soc.religion.christian": "god church faith bible prayer",
}

if folder := os.environ.get("TALLYMEANS_DATA"):
    with gzip.open(Path(folder) / "20news/train.jsonl.gz", "rt", encoding="utf-8") as lines:
        texts = [post["text"] for post in map(json.loads, lines) if post["label"] in TOPICS]
else:
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(words.split(), 6)) for words in [*TOPICS.values()] * 50]

pipeline = make_pipeline(
    TfidfVectorizer(stop_words="english", min_df=3, max_df=0.3, sublinear_tf=True),
    KMeans(4, metric="cosine", n_init=10, random_state=0),
).fit(texts)
print(describe(pipeline, texts, n=6))
