"""Segment a phone company's customers from the raw file, and say who is in each segment.

Without TALLYMEANS_DATA it reads a small made-up file.
"""

import os
from pathlib import Path

import pandas as pd

from tallymeans import MixedKMeans

folder = os.environ.get("TALLYMEANS_DATA")
path = Path(folder, "tables/churn.csv.gz") if folder else Path(__file__).with_name("customers.csv")
customers = pd.read_csv(path)
has_left = customers.pop("label") == "Yes"

model = MixedKMeans(4, random_state=0).fit(customers)
print(model.describe(customers, n=3))
print(
    "\nThe share of each segment that left:",
    has_left.groupby(model.labels_).mean().round(2).tolist(),
)
