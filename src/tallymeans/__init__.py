"""Fast, exact Naive Bayes and K-means with scikit-learn's interface."""

from importlib.metadata import version

from tallymeans import datasets
from tallymeans._engine.config import available_backends, config_context, get_config
from tallymeans.bayes.bernoulli import BernoulliNB
from tallymeans.bayes.categorical import CategoricalNB
from tallymeans.bayes.clustered import ClusteredNB
from tallymeans.bayes.complement import ComplementNB
from tallymeans.bayes.gaussian import GaussianNB
from tallymeans.bayes.merging import merge
from tallymeans.bayes.mixed.estimator import MixedNB
from tallymeans.bayes.multinomial import MultinomialNB
from tallymeans.bayes.weighted.estimator import WeightedNB
from tallymeans.cluster.choosing import choose_k
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.minibatch import MiniBatchKMeans
from tallymeans.cluster.mixed.estimator import MixedKMeans
from tallymeans.cluster.seeding.plusplus import kmeans_plusplus
from tallymeans.export import to_sklearn
from tallymeans.pipelines import describe, explain, top_features
from tallymeans.storage import load, save
from tallymeans.text.counter import WordCounter
from tallymeans.text.tfidf import TfidfVectorizer

__version__ = version("tallymeans")

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ClusteredNB",
    "ComplementNB",
    "GaussianNB",
    "KMeans",
    "MiniBatchKMeans",
    "MixedKMeans",
    "MixedNB",
    "MultinomialNB",
    "TfidfVectorizer",
    "WeightedNB",
    "WordCounter",
    "available_backends",
    "choose_k",
    "config_context",
    "datasets",
    "describe",
    "explain",
    "get_config",
    "kmeans_plusplus",
    "load",
    "merge",
    "save",
    "to_sklearn",
    "top_features",
]

# A pickle names its class by this, so no move within the package can break one.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
