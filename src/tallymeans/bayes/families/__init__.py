"""The likelihood families: all that is known of each stands in its own file.

    labelled rows --tally--> Tally --estimate--> Likelihood --score--> log-likelihoods
                               |-- leave_one_out: what `alpha="auto"` and `calibrate` need
                               |-- importance:    what `top_features` needs
                               '-- store, restore

`family.Family` is that interface. A named estimator holds one family; `MixedNB` holds a product of
them, which is a family too. `likelihood`, `tables`, `screening` and `leave_one_out` are shared.
"""
