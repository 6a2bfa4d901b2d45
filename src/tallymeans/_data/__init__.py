"""Users' data, checked and made ready for kernels, with errors that name the bad cell.

matrices, frames   X as rows of numbers, read in place
labels, weights    y and sample_weight; `pairing` checks that they line up with X
numbering          distinct values as codes
values, errors     which cell a kernel refused; limits and refusals
fields             the entries of a stored model, checked as they are taken
tallies/           sums of labelled rows, which both Naive Bayes and K-means use
table/             columns of any type: their schema, and the encoders that make rows of them
"""
