"""Moving centres to means: of all their rows (`sums`), or of one batch after another (`online`)."""
