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

    track_peak_memory.unit = "bytes"


class Text:
    params = (["WordCounter", "TfidfVectorizer"], list(workloads.VECTORISERS))
    param_names = ["vectoriser", "terms"]

    def setup(self, vectoriser, terms):
        self.texts = workloads.news_posts()[0]
        self.model = getattr(tallymeans, vectoriser)(**workloads.VECTORISERS[terms][0])
        self.model.fit(self.texts)

    def time_fit_transform(self, vectoriser, terms):
        self.model.fit_transform(self.texts)

    def time_transform(self, vectoriser, terms):
        self.model.transform(self.texts)


class Table:
    def setup(self):
        self.X, self.y = workloads.census()
        self.model = tallymeans.MixedNB().fit(self.X, self.y)

    def time_fit(self):
        self.model.fit(self.X, self.y)

    def time_predict(self):
        self.model.predict(self.X)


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
