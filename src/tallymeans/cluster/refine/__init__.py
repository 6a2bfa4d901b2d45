"""Escaping local optima, in rounds: split every cluster, merge back to k, and descend.

rounds.py      which rounds to try, for a descent by Lloyd (exact.py) or by the search
proposal.py    one round's new centres
split.py       every cluster in two, across its main axis
ward.py        the pieces back into k, by Ward's rule among near neighbours
"""
