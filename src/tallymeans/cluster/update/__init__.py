"""Moving centres to means: of all their rows (`sums`), or of one batch after another (`online`).

`batches` runs `MiniBatchKMeans.fit` on draws from `sampler`. For `partial_fit`, `stream` keeps the
codebooks between batches, and `summary` clusters the stream again when it changes.
"""
