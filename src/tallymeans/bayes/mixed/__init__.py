"""`MixedNB`: a family for each kind of column, and their product.

kinds             decides what each column holds, from the first batch
sketch, evidence  cut bins, and weigh them against a Gaussian, from all the batches
registry          says which family and which encoder a kind has
tally             tallies a table: one part for the columns that share both
product           the family and the likelihood of the whole table
probabilities     discrete columns as plain tables, and back
"""
