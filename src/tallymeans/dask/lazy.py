"""Predictions as lazy collections, partitioned as X is."""

import copy
from typing import Any

import dask.array as da
import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator
from tallymeans._engine.config import config_context
from tallymeans._kernels.arrays import Array
from tallymeans.dask.pieces import as_matrix, placing_errors, shared


def predict(estimator: Any, X: Any) -> Any:
    """Each row's class or cluster: a Dask array, or for a frame a series with its index."""
    check_is_fitted(estimator)
    dtype = estimator.classes_.dtype if hasattr(estimator, "classes_") else np.int32
    return _apply(estimator, "predict", X, np.empty(0, dtype), None)


def predict_proba(estimator: Any, X: Any) -> Any:
    """Each row's probability of each class: a Dask array, or for a frame a frame."""
    _check_has(estimator, "predict_proba")
    classes = estimator.classes_
    return _apply(estimator, "predict_proba", X, np.empty((0, len(classes))), classes)


def transform(estimator: Any, X: Any) -> Any:
    """Each row's distance to each centre: a Dask array, or for a frame a frame."""
    _check_has(estimator, "cluster_centers_")
    centres, X = estimator.cluster_centers_, as_matrix(X)
    dtypes = {centres.dtype, *([X.dtype] if isinstance(X, da.Array) else X.dtypes)}
    empty = np.empty((0, len(centres)), "f4" if dtypes == {np.dtype("f4")} else "f8")
    return _apply(estimator, "transform", X, empty, estimator.get_feature_names_out())


def _check_has(estimator: Any, name: str) -> None:
    check_is_fitted(estimator)
    if not hasattr(estimator, name):
        raise TypeError(f"A {type(estimator).__name__} has no {name}.")


def _apply(estimator: Any, method: str, X: Any, empty: Array, columns: Any) -> Any:
    # A copy, so that fitting the estimator again cannot change a result that is yet to be computed.
    # Ours replace their attributes when they are fitted, but a pipeline's steps change in place.
    copy_of = copy.copy if isinstance(estimator, Estimator) else copy.deepcopy
    X, model = as_matrix(X), copy_of(estimator)
    vars(model).pop("labels_", None)
    job = shared((model, method, empty, columns))
    if not isinstance(X, da.Array):
        meta = _on_frame(X._meta, (model, method, empty, columns))
        return X.map_partitions(_on_frame, job, meta=meta, enforce_metadata=False)
    if empty.ndim == 1:
        return da.blockwise(_on_row_of_blocks, "i", X, "ij", job, None, meta=empty)
    return X.map_blocks(_on_block, job, chunks=(X.chunks[0], empty.shape[1:]), meta=empty)


def _on_block(block: Any, job: tuple[Any, ...]) -> Array:
    model, method, empty, _ = job
    if block.shape[0] == 0:
        return empty
    with config_context(n_threads=1), placing_errors("a partition, whose rows count from 0"):
        return np.asarray(getattr(model, method)(block), empty.dtype)


def _on_row_of_blocks(blocks: list[Any], job: tuple[Any, ...]) -> Array:
    return _on_block(blocks[0], job)


def _on_frame(frame: Any, job: tuple[Any, ...]) -> Any:
    pandas, values = nw.get_native_namespace(frame), _on_block(frame, job)
    if values.ndim == 1:
        return pandas.Series(values, frame.index, values.dtype if values.dtype == object else None)
    return pandas.DataFrame(values, frame.index, job[3])
