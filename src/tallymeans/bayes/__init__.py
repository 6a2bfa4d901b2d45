"""Naive Bayes: class priors, and a family of likelihoods that tallies rows and scores them.

    GaussianNB, BernoulliNB, ...    MixedNB (mixed/)     each names its family and its attributes
                  |                    |
             base.NaiveBayes                             predicting and explaining
             learning.Learner                            fit and partial_fit; `merging` adds tallies
                  |        |
              families/    tuning, calibration           both work from leave-one-out scores

`ClusteredNB` stands above all of it: K-means splits the classes, and one of the others learns them.
"""
