"""The approximate search for good centres among dense rows. It stands in for k-means++ and Lloyd.

    schedule.py    a growing sample, then passes and rounds of refinement while they pay
        |
    partition.py   rows divided among clusters, moved in batches by Hartigan's rule
      |       |
    rows.py  scanner.py    the rows, shuffled and in 16 bits; the centres, packed for the scan

Nothing here is published: the trainer takes the labels' exact means, and labels all rows exactly.
"""
