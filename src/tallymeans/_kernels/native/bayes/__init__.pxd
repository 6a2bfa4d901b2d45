# Naive Bayes: tally the rows by class, then score rows against the tables made from the tallies.
#
#     family        tally                score dense rows        score CSR rows
#     multinomial   count.add_counts     score.counts            score_cells.counts
#     Bernoulli     count.add_presence   score.presence          score_cells.presence
#     Gaussian      moments              score.gaussian          score_cells.gaussian
#     categorical   count_codes          score_cells.categories  the same
#
# decide.pyx turns scores into classes and probabilities. screen.pyx skips most of the scoring when
# only the best class of a wide row is wanted. bins.pyx cuts a table's columns of numbers.
# evidence.pyx makes WeightedNB's tables and leaves rows out of them, and loss.pyx weighs those.
# smoothed_logs.pyx sums the leave-one-out scores of Bernoulli and complement models.
