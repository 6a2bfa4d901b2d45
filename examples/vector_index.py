"""A vector index: cluster the vectors, and search only the clusters that are nearest to a query.

Uses GloVe's word vectors (Pennington, Socher and Manning) if TALLYMEANS_DATA names a folder that
holds glove/, and else made-up vectors.
"""

import os
from pathlib import Path

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from tallymeans import KMeans

if folder := os.environ.get("TALLYMEANS_DATA"):
    vectors = np.load(Path(folder) / "glove/glove6B_50d_top100k.npy")
else:
    vectors = make_blobs(20_000, 50, centers=300, cluster_std=9, random_state=0)[0]
queries, vectors = vectors[::200], np.delete(vectors, slice(None, None, 200), axis=0)

# Train on half of the vectors. All of them are assigned to a cluster, and listed under it.
model = KMeans(512, max_samples=0.5, random_state=0).fit(vectors)
lists = [np.flatnonzero(model.labels_ == label) for label in range(model.n_clusters)]
truth = NearestNeighbors(n_neighbors=10).fit(vectors).kneighbors(queries)[1]

for n_probes in (1, 4, 16):
    n_found = n_scanned = 0
    for query, probes, wanted in zip(
        queries, model.nearest(queries, n_probes)[0], truth, strict=True
    ):
        candidates = np.concatenate([lists[label] for label in probes])
        best = candidates[np.linalg.norm(vectors[candidates] - query, axis=1).argsort()[:10]]
        n_found, n_scanned = n_found + np.isin(wanted, best).sum(), n_scanned + len(candidates)
    recall, share = n_found / truth.size, n_scanned / len(queries) / len(vectors)
    print(f"{n_probes:>2} probes: recall {recall:.2f}, {share:.1%} of the vectors scanned")
