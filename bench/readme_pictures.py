"""Draw the README's pictures of a model into docs/pictures."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine, make_blobs

from tallymeans import GaussianNB, KMeans, plot

FOLDER = Path(__file__).parent.parent / "docs/pictures"


def draw(name, picture, *arguments, **options):
    figure, ax = plt.subplots(figsize=(4.8, 3.2), layout="constrained")
    picture(*arguments, **options, ax=ax)
    figure.savefig(FOLDER / name, dpi=80)


X = make_blobs(1500, centers=7, random_state=10)[0]
model = KMeans(7, init="random", n_init=1, keep_history=True, random_state=0).fit(X)
draw("clusters.png", plot.clusters, model, X)

X, y = load_wine(as_frame=True, return_X_y=True)
model = GaussianNB().fit(X, y.map("cultivar {}".format))
draw("evidence.png", plot.evidence, model.explain(X[43:44]), n=5)
