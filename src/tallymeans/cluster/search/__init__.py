"""The approximate search for good centres among dense rows. It stands in for k-means++ and Lloyd.

    schedule.py    a sample that grows in stages, each refined and descended while that pays
    descent.py     passes of scans and sweeps, and trials of how coarse a scan may be
    partition.py   rows divided among clusters, and moved in batches by Hartigan's rule
    scanner.py     the centres, packed for the scan that gives rows their shortlists
    rows.py        the rows, shuffled and in 16 bits

Nothing here is published: `method.py` takes the clusters' exact means, and labels all rows exactly.
"""
