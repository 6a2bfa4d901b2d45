"""Sums of rows by label. The tallies of any split of the rows add up to that of them all."""
