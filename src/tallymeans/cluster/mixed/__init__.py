"""`MixedKMeans`: a table's schema, an encoding of it, and the K-means trainer.

features    numbers standardised and categories one-hot, each column with the same variance
gaps        distances and means over the cells that are there
traits      what sets each cluster apart, in the table's own terms
"""
