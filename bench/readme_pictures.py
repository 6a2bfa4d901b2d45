"""Draw the README's pictures into docs/pictures."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_wine, make_blobs, make_moons

from tallymeans import GaussianNB, KMeans, WeightedNB, plot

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

X, y = make_moons(3000, noise=0.25, random_state=0)
model = WeightedNB().fit(pd.DataFrame(X, columns=["height", "width"]), y)
draw("term.png", plot.term, model, "height & width")

# The ratios are read from the manual, where they stand once.
page = (FOLDER.parent / "performance.md").read_text().partition("## K-means at its defaults")[0]
figure, axes = plt.subplots(1, 2, figsize=(9.6, 2.6), layout="constrained")
for ax, title, names in [
    (axes[0], "Naive Bayes", r".*: fit|20 Newsgroups, raw text.*?"),
    (axes[1], "K-means from the same start", r"\w+, k=\d+"),
]:
    works, ratios = zip(*re.findall(rf"^\| ({names}) \|.* ([\d.]+)x \|$", page, re.M), strict=True)
    ax.bar_label(ax.barh(works, list(map(float, ratios)), color="#0072b2"), fmt="%gx", padding=2)
    ax.set(title=title, xticks=[], xmargin=0.18)
    ax.invert_yaxis()
    ax.spines[["top", "right", "bottom"]].set_visible(False)
figure.savefig(FOLDER / "speed.png", dpi=80)
