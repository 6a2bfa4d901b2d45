"""Opening the pickles of format version 1, which name private classes where those then stood.

Each such name is put back in its module: as today's class where the fields are the same, and else
as a bare holder of attributes, which `_migrate` takes apart.
"""

import sys
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from typing import Any

from tallymeans._base.estimator import Estimator
from tallymeans._data.table.bins import Interval
from tallymeans._data.table.schema import ColumnKind
from tallymeans._data.tallies.categories import CategoryTally
from tallymeans._data.tallies.counts import CountTally
from tallymeans._data.tallies.moments import MomentTally
from tallymeans.bayes.families.bernoulli import BernoulliLikelihood, PresenceTally
from tallymeans.bayes.families.categorical import CategoricalLikelihood
from tallymeans.bayes.families.gaussian import GaussianLikelihood
from tallymeans.bayes.families.multinomial import MultinomialLikelihood
from tallymeans.bayes.mixed.probabilities import GivenLevels
from tallymeans.bayes.mixed.product import ProductLikelihood
from tallymeans.bayes.mixed.tally import Part, TableTally, blank_parts
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.update.online import OnlineState
from tallymeans.cluster.update.summary import Summary
from tallymeans.text.vocabulary import Vocabulary

_PARTS = ("BernoulliPart", "DiscretePart", "GaussianPart", "MultinomialPart", "TextPart")


class _Holder(SimpleNamespace):
    pass


_OLD_NAMES: dict[str, dict[str, type]] = {
    "_base.moments": {"MomentTally": MomentTally},
    "bayes.bernoulli": {"Bernoulli": BernoulliLikelihood, "PresenceTally": PresenceTally},
    "bayes.categorical": {"Categorical": CategoricalLikelihood, "CategoryTally": CategoryTally},
    "bayes.gaussian": {"Gaussian": GaussianLikelihood},
    "bayes.mixed.bins": {"Interval": Interval},
    "bayes.mixed.figures": {"GivenPart": _Holder},
    "bayes.mixed.kinds": {"ColumnKind": ColumnKind},
    "bayes.mixed.parts": dict.fromkeys(_PARTS, _Holder),
    "bayes.mixed.product": {"MixedTally": _Holder, "Product": _Holder},
    "bayes.multinomial": {"CountTally": CountTally, "Multinomial": MultinomialLikelihood},
    "cluster.stream": {"Memory": OnlineState},
    "text.vocabulary": {"Vocabulary": Vocabulary},
}


def _migrate(model: Any, attributes: dict[str, Any]) -> None:
    attributes.pop("_n_features_out", None)
    if "_memory" in attributes:
        attributes |= {"_online": attributes.pop("_memory"), "_unrounded": None}
        attributes["_summary"] = Summary.blank(attributes["n_features_in_"])
    if isinstance(model, BaseKMeans):
        attributes["max_samples"] = None
    attributes.pop("_prepared", None)
    if "_product" in attributes:
        attributes |= _mixed_attributes(attributes)
    vars(model).update(attributes)


def _mixed_attributes(old: dict[str, Any]) -> dict[str, Any]:
    parts, factors = {}, []
    for held, likelihood in old["_product"].factors:
        ((key, blank),) = blank_parts(held.kinds).items()
        learned = {name: v for name, v in vars(held).items() if name in ("levels", "words")}
        encoder = replace(blank.encoder, **learned)
        if hasattr(held, "probabilities"):
            encoder = GivenLevels(held.kinds, held.levels, held.probabilities, held.classes)
        parts[key] = Part(blank.family_type, encoder, held.tally)
        factors.append((encoder, likelihood))
    tally = None if old["_mixed"] is None else TableTally(old["_mixed"].class_weights, parts)
    return {"_mixed": tally, "_product": ProductLikelihood(factors)}


def install() -> None:
    Estimator._migrate_pickle = _migrate
    for path, names in _OLD_NAMES.items():
        module = sys.modules.setdefault(f"tallymeans.{path}", ModuleType(f"tallymeans.{path}"))
        vars(module).update(names)
