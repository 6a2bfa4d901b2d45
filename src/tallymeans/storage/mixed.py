"""What is stored of `MixedNB`: each part's columns, its tally and its likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np

from tallymeans._base.cells import category_order
from tallymeans._base.counts import CountTally
from tallymeans._kernels.arguments import Floats
from tallymeans.bayes.bernoulli import Bernoulli, PresenceTally
from tallymeans.bayes.categorical import Categorical, CategoryTally
from tallymeans.bayes.gaussian import Gaussian
from tallymeans.bayes.mixed.estimator import MixedNB
from tallymeans.bayes.mixed.figures import GivenPart
from tallymeans.bayes.mixed.kinds import ColumnKind
from tallymeans.bayes.mixed.parts import (
    BernoulliPart,
    DiscretePart,
    GaussianPart,
    Part,
    TextPart,
    blank_parts,
)
from tallymeans.bayes.mixed.product import MixedTally, Product
from tallymeans.bayes.multinomial import Multinomial
from tallymeans.storage.bayes import store_moments, take_classes, take_moments, take_tuning
from tallymeans.storage.fields import COUNTS, Fields


def store_mixed(model: MixedNB) -> dict[str, Any]:
    parts = [{"columns": [*p.kinds], **_store_part(p, rest)} for p, rest in model._product.factors]
    return {"by_name": model._is_by_name, "parts": parts}


def _store_part(part: Part, likelihood: Any) -> dict[str, Any]:
    tally = part.tally
    if isinstance(part, GaussianPart):
        return store_moments(tally) | {"mean": likelihood.mean, "variance": likelihood.variance}
    if isinstance(part, BernoulliPart):
        return {
            "counts": tally.present,
            "missing": tally.missing,
            "log_prob": likelihood.log_present,
        }
    stored: dict[str, Any] = {"log_prob": likelihood.log_prob}
    if isinstance(part, TextPart):
        stored["words"] = list(part.words)
    if isinstance(part, DiscretePart):
        columns = zip(part.kinds.values(), part.levels, strict=True)
        stored["categories"] = [[] if kind.bins else list(levels) for kind, levels in columns]
    if isinstance(part, GivenPart):
        return stored | {"probabilities": part.probabilities}
    return stored | {"counts": tally.counts}


def restore_mixed(model: MixedNB, fields: Fields) -> dict[str, Any]:
    k, d = take_classes(fields), fields.columns()
    fields.table("class_log_prior_", (k,), "logarithms")
    take_tuning(fields, k)
    kinds = fields.value(
        "columns_",
        f"the kinds of {d} columns",
        lambda kinds: len(kinds) == d and all(isinstance(v, ColumnKind) for v in kinds.values()),
    )
    has_counts, blank = "class_count_" in fields, blank_parts(kinds)
    weights = fields.table("class_count_", (k,), COUNTS) if has_counts else np.zeros(k)
    stored = fields.raw("parts")
    if [part["columns"] for part in stored] != [list(part.kinds) for part in blank.values()]:
        fields.refuse("parts", "those that the columns' kinds call for")
    factors = [
        _restore_part(
            part, Fields(tables, "A part of MixedNB"), weights, has_counts, fields.taken["classes_"]
        )
        for part, tables in zip(blank.values(), stored, strict=True)
    ]
    parts = dict(zip(blank, (part for part, _ in factors), strict=True))
    return fields.taken | {
        "_is_by_name": bool(fields.raw("by_name")),
        "_mixed": MixedTally(weights, parts) if has_counts else None,
        "_product": Product(factors),
    }


def _restore_part(
    part: Part, fields: Fields, weights: Floats, has_counts: bool, classes: Any
) -> tuple[Part, Any]:
    k, width = len(weights), len(part.kinds)

    def by_column(name: str, rule: str = "logarithms") -> Floats:
        return np.ascontiguousarray(fields.table(name, (width, k), rule))

    if isinstance(part, GaussianPart):
        likelihood = Gaussian(by_column("mean", "finite"), by_column("variance", COUNTS))
        return replace(part, tally=take_moments(fields, weights, width)), likelihood
    if isinstance(part, BernoulliPart):
        counts, missing = (fields.table(name, (k, width), COUNTS) for name in ("counts", "missing"))
        log_prob = by_column("log_prob", "logarithms of probabilities")
        return replace(part, tally=PresenceTally(weights, counts, missing)), Bernoulli(
            log_prob, 0.0
        )
    if isinstance(part, DiscretePart):
        columns = zip(part.kinds.values(), fields.raw("categories"), strict=True)
        part = replace(
            part, levels=[kind.bins or _sorted(fields, found) for kind, found in columns]
        )
        starts = part.starts(k)
        width = int(starts[-1])
        if has_counts:
            tally = CategoryTally(weights, fields.table("counts", (k, width), COUNTS), starts)
            return replace(part, tally=tally), Categorical(by_column("log_prob"), starts)
        given = GivenPart(
            part.kinds, None, part.levels, by_column("probabilities", "probabilities"), classes
        )
        return given, Categorical(by_column("log_prob", "numbers"), starts)
    if isinstance(part, TextPart):
        words = _sorted(fields, fields.raw("words"), str)
        part, width = replace(part, words=words), max(1, len(words))
    counts = fields.table("counts", (k, width), COUNTS)
    return replace(part, tally=CountTally(weights, counts)), Multinomial(by_column("log_prob"))


def _sorted(fields: Fields, values: Any, kind: Any = str | int | float) -> list[Any]:
    is_sound = isinstance(values, list) and all(isinstance(value, kind) for value in values)
    if not (is_sound and values == sorted(set(values), key=category_order)):
        fields.refuse("its categories or words", "distinct and in order")
    return values
