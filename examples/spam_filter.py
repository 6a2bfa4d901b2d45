"""A spam filter that learns each day's messages, new words included.

Uses the SMS Spam Collection (Almeida and Gómez Hidalgo) if TALLYMEANS_DATA names a folder that
holds sms/, and else a few made-up messages.
"""

import os
from pathlib import Path

import numpy as np

from tallymeans import MultinomialNB, WordCounter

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

counter, model = WordCounter(symbols=True), MultinomialNB()
for day, batch in enumerate(np.array_split(messages, 3), start=1):
    labels, texts = batch.T
    counter.partial_fit(texts)
    if day > 1:
        model.widen(len(counter.vocabulary_))
    model.partial_fit(counter.transform(texts), labels, classes=["ham", "spam"])
    print(f"Day {day}: {len(texts):,} more messages, {len(counter.vocabulary_):,} words known.")

inbox = ["Claim your £900 prize now!", "Running late, start lunch without me"]
for label, text in zip(model.predict(counter.transform(inbox)), inbox, strict=True):
    print(f"{label:<5}{text}")
