"""Naive Bayes on tables whose columns are of different kinds."""
