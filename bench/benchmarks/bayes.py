"""Naive Bayes. asv's own `peakmem_` would count the data, so memory is tracked as growth."""

import tallymeans

from . import labelled, workloads


class NaiveBayes:
    params = list(workloads.BAYES)
    param_names = ["work"]

    def setup(self, work):
        name, load, *_ = workloads.BAYES[work]
        self.X, self.y = load()
        self.model = getattr(tallymeans, name)().fit(self.X, self.y)
        self.row = self.X[:1]

    def time_fit(self, work):
        self.model.fit(self.X, self.y)

    def time_predict(self, work):
        self.model.predict(self.X)

    def time_predict_proba(self, work):
        self.model.predict_proba(self.X)

    def time_predict_one_row(self, work):
        self.model.predict(self.row)

    def track_peak_memory(self, work):
        return workloads.memory_growth(lambda: self.model.fit(self.X, self.y).predict(self.X))

    def track_accuracy(self, work):
        return self.model.score(self.X, self.y)

    track_peak_memory.unit = "bytes"


class Text:
    params = (["WordCounter", "TfidfVectorizer"], list(workloads.VECTORISERS))
    param_names = ["vectoriser", "terms"]

    def setup(self, vectoriser, terms):
        self.texts = workloads.news_posts()[0]
        model, options = getattr(tallymeans, vectoriser)(), workloads.VECTORISERS[terms][0]
        # A counter has no options for weighting.
        shared = {name: options[name] for name in options.keys() & model.get_params()}
        self.model = model.set_params(**shared).fit(self.texts)

    def time_fit_transform(self, vectoriser, terms):
        self.model.fit_transform(self.texts)

    def time_transform(self, vectoriser, terms):
        self.model.transform(self.texts)

    def track_terms(self, vectoriser, terms):
        return len(self.model.get_feature_names_out())

    track_terms.unit = "terms"


class Table:
    def setup(self):
        self.X, self.y = workloads.census()
        self.model = tallymeans.MixedNB().fit(self.X, self.y)
        self.row = self.X[:1].to_dict("records")[0]

    def time_fit(self):
        self.model.fit(self.X, self.y)

    def time_predict(self):
        self.model.predict(self.X)

    def time_predict_a_dict(self):
        self.model.predict_proba(self.row)

    def track_accuracy(self):
        return self.model.score(self.X, self.y)


class Weighted:
    params = [labelled.TABLES[0], labelled.TEXTS[0]]
    param_names = ["data"]
    timeout = 300

    def setup(self, name):
        load = labelled.table if name in labelled.TABLES else labelled.texts
        self.X, self.y, self.X_test, self.y_test = load(name)
        self.model = tallymeans.WeightedNB().fit(self.X, self.y)

    def time_fit(self, name):
        self.model.fit(self.X, self.y)

    def time_predict(self, name):
        self.model.predict(self.X_test)

    def track_log_loss(self, name):
        return labelled.log_loss(self.model, self.X_test, self.y_test)


class Tuned:
    params = ["MultinomialNB", "ComplementNB", "BernoulliNB"]
    param_names = ["estimator"]

    def setup(self, estimator):
        self.X, self.y = workloads.news_counts()
        self.model = getattr(tallymeans, estimator)(alpha="auto")

    def time_fit(self, estimator):
        self.model.fit(self.X, self.y)

    def track_left_out_accuracy(self, estimator):
        return self.model.fit(self.X, self.y).loo_score_


class Clustered:
    def setup(self):
        self.X, self.y = workloads.mnist()
        self.model = tallymeans.ClusteredNB(n_clusters=64, random_state=0)

    def time_fit(self):
        self.model.fit(self.X, self.y)

    def track_accuracy(self):
        self.model.fit(self.X[10_000:], self.y[10_000:])
        return self.model.score(self.X[:10_000], self.y[:10_000])


class OnePost:
    def setup(self):
        X, y = workloads.news_counts()
        self.model, self.post, self.label = tallymeans.MultinomialNB().fit(X, y), X[:1], y[:1]

    def time_learn_and_predict(self):
        self.model.partial_fit(self.post, self.label).predict(self.post)

    def time_explain(self):
        self.model.explain(self.post)
