"""`WeightedNB`: Naive Bayes whose terms, columns and pairs of them, each have a weight.

observations   a bounded sample, in which the copies of a row are one
selection      from those, the axes, the pairs and the weights
terms          the record of what that chose, which later rows leave as it is
cells, words   for columns and for texts: an encoder, and the family that makes its tables
family         their product, which `estimator` fits as any other Naive Bayes
"""
