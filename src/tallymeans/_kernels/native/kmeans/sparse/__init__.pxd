# CSR rows, at a cost that follows their stored cells. The centres are a (columns, centres) table.
#
#     sparse_distance.assign:  products in bfloat16 (dot_bf16.pxd), or float64 for a small table
#         -> argmin.pxd: is one centre clearly nearest? -> if not, float64 -> if not, exactly
#     sparse_means.average:    move the rows that changed cluster (sums.pxd), and touch only the
#         columns that a centre had or gets
#
# No bounds are kept: among sparse rows they would spare too few.
