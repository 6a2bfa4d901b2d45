# Refinement's two halves: split.pyx cuts every cluster in two, and ward.pyx merges the pieces.
