"""Each row's log-likelihoods under the model of all the other rows, by taking it off the tally.

A row of weight above 1 stands for several, so one unit of it is taken off. A word or category
that only the left-out row has is skipped, as a refitted vocabulary would skip it.
"""
