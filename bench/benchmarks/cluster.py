"""K-means: quality is tracked beside time, since either can be bought with the other."""

from tallymeans import KMeans, MiniBatchKMeans, MixedKMeans, kmeans_plusplus

from . import embeddings, workloads


class _Fit:
    param_names = ["work"]

    def time_fit(self, work):
        self.model.fit(self.X)

    def track_inertia(self, work):
        return self.model.fit(self.X).inertia_

    def track_peak_memory(self, work):
        return workloads.memory_growth(lambda: self.model.fit(self.X))

    track_inertia.unit = "inertia"
    track_peak_memory.unit = "bytes"


class SameStart(_Fit):
    params = list(workloads.SAME_START)

    def setup(self, work):
        load, k = workloads.SAME_START[work]
        self.X = load()
        self.model = KMeans(k, init=workloads.start_for(self.X, k), max_iter=50, tol=0)


class AsCalled(_Fit):
    params = list(workloads.AS_CALLED)

    def setup(self, work):
        load, k, *_ = workloads.AS_CALLED[work]
        self.X, self.model = load(), KMeans(k, random_state=0)


class MiniBatch(_Fit):
    params = ["MNIST, k=100"]

    def setup(self, work):
        self.X, self.model = workloads.mnist_floats(), MiniBatchKMeans(100, random_state=0)


class Table(_Fit):
    params = ["Adult, k=8"]

    def setup(self, work):
        self.X, self.model = workloads.census(32_561)[0], MixedKMeans(8, random_state=0)


class Embeddings(_Fit):
    params = ["KMeans", "MiniBatchKMeans"]
    timeout = 600

    def setup(self, work):
        self.X = embeddings.load("mbert").rows
        self.model = {"KMeans": KMeans, "MiniBatchKMeans": MiniBatchKMeans}[work](
            1024, random_state=0
        )


class Fitted:
    def setup(self):
        self.X = workloads.glove()
        self.model = KMeans(100, init=workloads.start_for(self.X, 100), max_iter=1).fit(self.X)

    def time_predict(self):
        self.model.predict(self.X)

    def time_predict_one_row(self):
        self.model.predict(self.X[:1])

    def time_transform(self):
        self.model.transform(self.X)

    def time_nearest(self):
        self.model.nearest(self.X, 5)

    def time_seeding(self):
        kmeans_plusplus(self.X, 100, random_state=0)


class Stream:
    def setup(self):
        self.X = workloads.mnist_floats()

    def learn(self):
        model = MiniBatchKMeans(256, random_state=0)
        for start in range(0, len(self.X), 1024):
            model.partial_fit(self.X[start : start + 1024])
        return model

    def time_partial_fits(self):
        self.learn()

    def track_inertia(self):
        return -self.learn().score(self.X)
