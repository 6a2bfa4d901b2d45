# The approximate search for good centres, on rows that are kept in 16-bit integers.
#
#     shortlist.pyx   scan the centres in 8 bits, or in 16, and list each row's best few
#         |
#     hartigan.pyx    in 16 bits, judge which listed cluster would lower the error most
#         |
#     clusters.pyx    in order, relabel the rows that gain; then update the sums and the centres
#
# Products are of integers, and scores are never fused. Lengths are added in any order, but are then
# rounded to float32, except for a cosine centre's. So every instruction set, and the twin, takes
# the same steps unless a last bit crosses a rounding.
