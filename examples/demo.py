"""Classify handwritten digits with Naive Bayes, then cluster the same images with K-means.

Uses MNIST if TALLYMEANS_DATA names a folder that holds mnist/, and else scikit-learn's digits.
Pictures go to the folder pictures/.
"""

import os
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split

import tallymeans
from tallymeans import plot
from tallymeans.datasets import read_idx


def load_mnist(folder):
    """All 70,000 images, each file's sorted by digit, as in the widely used mnist-original.mat."""
    images, digits = [], []
    for part in ("train", "t10k"):
        labels = read_idx(folder / f"{part}-labels-idx1-ubyte.gz")
        order = np.argsort(labels, kind="stable")
        images.append(read_idx(folder / f"{part}-images-idx3-ubyte.gz")[order].reshape(-1, 784))
        digits.append(labels[order])
    return np.concatenate(images), np.concatenate(digits)


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), f"{(time.perf_counter() - started) * 1e3:.1f} ms"


if folder := os.environ.get("TALLYMEANS_DATA"):
    name, (X, y) = "MNIST", load_mnist(Path(folder) / "mnist")
else:
    name, (X, y) = "scikit-learn's digits", load_digits(return_X_y=True)
config = tallymeans.get_config()
print(f"{name}: {len(X):,} images. Backend {config['backend']}, {config['n_threads']} threads.\n")

X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.05, random_state=42)
model, fit_time = timed(tallymeans.MultinomialNB().fit, X_train, y_train)
predicted, predict_time = timed(model.predict, X_test)
print(f"MultinomialNB: fit {fit_time}, predict {predict_time}")
print(f"{np.sum(predicted == y_test)} of {len(y_test)} right\n")
print(classification_report(y_test, predicted))

clusters, fit_time = timed(tallymeans.KMeans(10, random_state=0).fit, X)
print(f"KMeans: fit {fit_time}, inertia {clusters.inertia_:.6g}")
for cluster in range(10):
    counts = np.bincount(y[clusters.labels_ == cluster])
    share = counts.max() / counts.sum()
    print(
        f"  cluster {cluster}: {counts.sum():>6,} images, {share:.0%} of them a {counts.argmax()}"
    )

side, pictures = round(X.shape[1] ** 0.5), Path("pictures")
pictures.mkdir(exist_ok=True)
for name, rows, labels in [
    ("digits", X_test[:30], y_test[:30]),
    ("likelihoods", np.exp(model.feature_log_prob_), model.classes_),
    ("centres", clusters.cluster_centers_, range(10)),
]:
    plot.images(rows, (side, side), labels).figure.savefig(pictures / f"{name}.png")
plot.clusters(clusters, X).figure.savefig(pictures / "clusters.png")
plt.close("all")
print(f"\nPictures of digits, likelihoods, centres and clusters are in {pictures.resolve()}")
