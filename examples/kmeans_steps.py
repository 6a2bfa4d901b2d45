"""Watch K-means converge: two clusters, one run from random rows, every step kept and drawn.

Uses duru/durudataset.txt if TALLYMEANS_DATA names a folder that holds it, and else made-up points.
"""

import os
from pathlib import Path

import numpy as np
from sklearn.datasets import make_blobs

from tallymeans import KMeans, plot

if folder := os.environ.get("TALLYMEANS_DATA"):
    X = np.loadtxt(Path(folder) / "duru/durudataset.txt")
else:
    X = make_blobs(40, centers=[[0.2, 0.3], [1.6, 1.6]], cluster_std=0.25, random_state=0)[0]

model = KMeans(
    2, init="random", n_init=1, refine=False, atol=1e-9, keep_history=True, random_state=1
)
model.fit(X)
print(f"{model.n_iter_} steps, inertia {model.inertia_:.8f}, sizes {np.bincount(model.labels_)}")

Path("pictures").mkdir(exist_ok=True)
plot.clusters(model, X).figure.savefig("pictures/steps.png")
plot.animate(model, X).save("pictures/steps.gif", writer="pillow")
print("Wrote pictures/steps.png and pictures/steps.gif")
