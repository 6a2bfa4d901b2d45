"""The kinds that a column of `MixedNB` can have, besides "drop"."""

from typing import Any

from tallymeans._data.table.encoders import Counts, Encoder, Levels, Numbers
from tallymeans.bayes.families.bernoulli import BernoulliFamily
from tallymeans.bayes.families.categorical import CategoricalFamily
from tallymeans.bayes.families.family import Family
from tallymeans.bayes.families.gaussian import GaussianFamily
from tallymeans.bayes.families.multinomial import MultinomialFamily
from tallymeans.bayes.families.poisson import PoissonFamily
from tallymeans.text.encoder import Words

KINDS: dict[str, tuple[type[Family[Any]], type[Encoder]]] = {
    "gaussian": (GaussianFamily, Numbers),
    "binned": (CategoricalFamily, Levels),
    "categorical": (CategoricalFamily, Levels),
    "bernoulli": (BernoulliFamily, Numbers),
    "multinomial": (MultinomialFamily, Counts),
    "poisson": (PoissonFamily, Numbers),
    "text": (MultinomialFamily, Words),
}
