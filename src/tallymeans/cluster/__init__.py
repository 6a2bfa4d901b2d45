"""K-means. The estimators check and publish; `trainer.train` does the work.

    KMeans  MiniBatchKMeans  ClusteredNB  choose_k  dask.fit
                             |
                       trainer.train  <- starting centres, from seeding/
                        |         |
                      lloyd   refinement
                        |
                     Assigner         dense rows, CSR rows, or Dask's pieces
                      |     |
                 assign/   update/    nearest centres; the clusters' means

A `metric.Metric` says how rows are seen, how a mean becomes a centre, and what a distance is.
Everything below the estimators works in squared Euclidean distances, and never asks which it is.
"""
