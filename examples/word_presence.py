"""Classify texts by which words they have, with two ways to smooth the estimates.

Of m rows in a class, say c have a word. The textbook's estimate is (c + a) / (m + 2a). Among n
words, (c + a) / (m + na) says that a word is rare until shown otherwise. Both are Beta priors.
Uses 20 Newsgroups (collected by Ken Lang) if TALLYMEANS_DATA is set, and else made-up texts.
"""

import gzip
import json
import os
from pathlib import Path

from tallymeans import BernoulliNB, WordCounter


def load(part):
    if not (folder := os.environ.get("TALLYMEANS_DATA")):
        return ["moon orbit", "late goal", "orbit launch", "goal saved"], ["space", "sport"] * 2
    with gzip.open(Path(folder) / f"20news/{part}.jsonl.gz", "rt", encoding="utf-8") as lines:
        posts = list(map(json.loads, lines))
    return [post["text"] for post in posts], [post["label"] for post in posts]


(texts, labels), (test_texts, test_labels) = load("train"), load("test")
counter = WordCounter(binary=True)
X, X_test = counter.fit_transform(texts), counter.transform(test_texts)

for alpha in (1, 0.01):
    for name, beta in (("m + 2a", alpha), ("m + na", (X.shape[1] - 1) * alpha)):
        accuracy = BernoulliNB(alpha=alpha, beta=beta).fit(X, labels).score(X_test, test_labels)
        print(f"a = {alpha:<5} over {name}: {accuracy:.1%} right")
