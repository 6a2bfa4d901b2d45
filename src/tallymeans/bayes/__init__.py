"""Naive Bayes: class priors, and a family of likelihoods that tallies rows and scores them.

    GaussianNB, BernoulliNB, ...    MixedNB (mixed/)     each names its family and its attributes
                  |                    |
             base.NaiveBayes                             predicting and explaining
             learning.Learner                            fit and partial_fit; `merging` adds tallies
                  |        |
              families/    tuning, calibration           both work from leave-one-out scores

`WeightedNB` (weighted/) builds on mixed/. `weighting` fits weights by log loss, for it and for
`calibration`. Small batches wait to be taken in: see `backlog` and `widening` for the models of
words, `queueing` for those of measurements and codes, and mixed/backlog for tables.

`ClusteredNB` stands above all of it: K-means splits the classes, and one of the others learns them.
"""
