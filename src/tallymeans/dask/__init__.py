"""Fitting and predicting on Dask arrays and frames. The ``dask`` extra installs what it needs.

Rows stay on the workers. Every task is a pure function of its partition, and uses one thread.
"""

from typing import Any

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError('tallymeans.dask needs Dask: pip install "dask[complete]"') from error

from tallymeans.bayes.base import NaiveBayes
from tallymeans.cluster.kmeans import KMeans
from tallymeans.dask.bayes import fit_bayes
from tallymeans.dask.kmeans import fit_kmeans
from tallymeans.dask.lazy import predict, predict_proba, transform

__all__ = ["fit", "predict", "predict_proba", "transform"]


def fit(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Fit the estimator on a Dask collection, and return it: an ordinary model, less `labels_`.

    Parameters
    ----------
    estimator : a Naive Bayes model other than `ClusteredNB`, or `KMeans`
    X : Dask array, with dense or CSR blocks, or Dask frame
    y, sample_weight : Dask array or series, or array-like, optional
    """
    if isinstance(estimator, NaiveBayes):
        return fit_bayes(estimator, X, y, sample_weight)
    if isinstance(estimator, KMeans):
        return fit_kmeans(estimator, X, sample_weight)
    raise TypeError(
        f"tallymeans.dask cannot fit a {type(estimator).__name__}. It fits KMeans, and the Naive "
        "Bayes models other than ClusteredNB, which needs all of a class's rows in one place."
    )
