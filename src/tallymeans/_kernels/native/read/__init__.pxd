# Reading the user's rows in place. No arithmetic elsewhere is compiled for each dtype or layout.
#
#     Dense block (array, or a frame's columns) -- dense.pxd: read_row, load_columns --+
#     CSR block, once csr.pyx has checked it ----- sparse.pxd: read_cells -------------+- float64
#                                                  source.pxd: either, as cells
#
# arrays.pxd checks every other argument, and labelled.pxd says which rows a tally takes.
