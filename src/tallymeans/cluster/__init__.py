"""K-means. The estimators check and publish; `method.find_centres` chooses how the work is done.

    KMeans  MixedKMeans  dask.fit              ClusteredNB  Dask's rounds
                   |                                          |
          method.find_centres -------+------------------------+
             |                       |
          search/               trainer.train  <- starting centres, from seeding/
       approximate, for          |        |
       wide rows or large k      |      lloyd
             |                   |        |
             +----- refine/ -----+     Assigner       dense rows, CSR rows, or Dask's pieces
                                        |     |
                                   assign/   update/  nearest centres; the clusters' means

`MiniBatchKMeans.fit` chooses for itself, between the search and random batches.
A `metric.Metric` says how rows are seen, how a mean becomes a centre, and what a distance is.
Everything below the estimators works in squared Euclidean distances.
"""
