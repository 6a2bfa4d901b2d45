"""The smoothing and the priors of the estimators that count."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import Tags

from tallymeans._base.parameters import check_flag, check_number
from tallymeans._data.errors import as_floats, warn
from tallymeans._data.tallies.base import Tally
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.families.family import LEAST_ALPHA
from tallymeans.bayes.learning import class_shares, read_priors


class DiscreteNB[TallyType: Tally](NaiveBayes[TallyType]):
    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
    class_log_prior_: Floats

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        check_flag("force_alpha", self.force_alpha)
        check_flag("fit_prior", self.fit_prior)
        is_auto = isinstance(self.alpha, str) and self.alpha == "auto"
        if not is_auto:
            check_smoothing("alpha", self.alpha, n_columns, also=("auto",))
        if self.class_prior is not None:
            read_priors("class_prior", self.class_prior, n_classes)
        if not (is_auto or self.force_alpha) and np.min(self.alpha) < LEAST_ALPHA:
            warn(
                "alpha too small will result in numeric errors, setting alpha = "
                f"{LEAST_ALPHA:.1e}. Use force_alpha=True to keep it as it is."
            )

    def _alpha(self, fitted: Mapping[str, Any]) -> Any:
        """It stays "auto" until it has been chosen."""
        alpha = fitted.get("alpha_", self.alpha) if isinstance(self.alpha, str) else self.alpha
        is_forced = self.force_alpha or isinstance(alpha, str)
        return alpha if is_forced else np.maximum(alpha, LEAST_ALPHA)

    def _fixed_prior(self, n_classes: int) -> Floats | None:
        if self.class_prior is not None:
            return read_priors("class_prior", self.class_prior, n_classes)
        return None if self.fit_prior else np.full(n_classes, 1 / n_classes)

    def _prior_attributes(self, class_weights: Floats) -> dict[str, Any]:
        prior = self._fixed_prior(len(class_weights))
        return {"class_log_prior_": np.log(class_shares(class_weights) if prior is None else prior)}

    def _log_prior(self) -> Floats:
        return as_contiguous(np.asarray(self.class_log_prior_, np.float64))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The checks' Gaussian blobs are not what these models describe.
        tags.classifier_tags.poor_score = True
        return tags


def check_smoothing(name: str, value: Any, n_columns: int, also: tuple[str, ...] = ()) -> None:
    """One pseudo-count, or one a column."""
    if np.ndim(value) == 0:
        check_number(name, value, also=also)
        return
    values = as_floats(name, value)
    if values.shape != (n_columns,):
        raise ValueError(f"{name} has shape {values.shape}, but X has {n_columns} features.")
    if not ((values >= 0) & (values < np.inf)).all():
        raise ValueError(f"All values in {name} must be finite and at least 0.")
