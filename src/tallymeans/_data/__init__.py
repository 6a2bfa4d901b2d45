"""Users' data, checked and made ready for kernels, with errors that name the bad cell.

matrices, frames   X as rows of numbers, read in place
labels, weights    y and sample_weight; `pairing` checks that they line up with X
values             which cell a kernel refused
tallies/           sums of labelled rows, which both Naive Bayes and K-means use
table/             columns of any type: their schema, and the encoders that make rows of them
"""
