# The approximate search for good centres, on rows that are kept in 16-bit integers.
#
#     shortlist.pyx   scan the centres in 8 bits, or in 16, and list each row's best few
#         |
#     hartigan.pyx    in 16 bits, judge which listed cluster would lower the error most
#         |
#     clusters.pyx    in order, relabel the rows that gain; then update the sums and the centres
#
# Products are of integers, and the floats beside them are never fused or added across lanes. So
# every instruction set, and the twin, takes the same steps.
