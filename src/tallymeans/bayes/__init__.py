"""Naive Bayes: class priors, and a likelihood that can tally, merge and score its columns."""
