"""A spam filter's day: load it, teach it the new messages and their new words, explain, save.

Uses the SMS Spam Collection (Almeida and Gómez Hidalgo) if TALLYMEANS_DATA names a folder that
holds sms/, and else a few made-up messages.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

from tallymeans import MultinomialNB, WordCounter, explain, load, save

MADE_UP = """\
spam\tWIN a £1000 prize! Call now!
ham\tAre we still on for lunch?
ham\tSorry, I will be late
spam\tFree entry! Text WIN to claim your prize
ham\tSee you at lunch tomorrow
spam\tClaim your free £500 voucher now!"""

if folder := os.environ.get("TALLYMEANS_DATA"):
    lines = (Path(folder) / "sms/SMSSpamCollection").read_text(encoding="utf-8").rstrip("\n")
else:
    lines = MADE_UP
messages = np.array([line.split("\t", 1) for line in lines.split("\n")], object)


def update(path, texts, labels):
    if path.exists():
        spam_filter = load(path)
        counter, model = spam_filter
        counter.partial_fit(texts)
        model.widen(len(counter.vocabulary_)).partial_fit(counter.transform(texts), labels)
    else:
        spam_filter = make_pipeline(WordCounter(symbols=True), MultinomialNB()).fit(texts, labels)
    print(explain(spam_filter, "Claim your £900 prize now!").table(n=3), end="\n\n")
    save(spam_filter, path)


with tempfile.TemporaryDirectory() as scratch:
    path = Path(scratch) / "spam.npz"
    for day, batch in enumerate(np.array_split(messages, 3), start=1):
        print(f"Day {day}: {len(batch):,} more messages")
        update(path, batch[:, 1], batch[:, 0])
    inbox = ["Text WIN for a free prize!", "Running late, start lunch without me"]
    for label, text in zip(load(path).predict(inbox), inbox, strict=True):
        print(f"{label:<5}{text}")
