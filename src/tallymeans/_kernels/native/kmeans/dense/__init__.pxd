# Dense rows: the nearest centre (assign.pyx), exact distances (distance.pyx), means (means.pyx).
#
# The search takes the rows in runs of up to 1,024:
#
#     bounds.pxd      loosen each row's bounds by the centres' moves (neighbours.pxd: by the near
#         |           ones' alone). A row whose bounds overlap is active; the rest keep their label.
#         +- hamerly.pxd   few centres or columns: one lower bound a row, rows across the lanes
#         +- yinyang.pxd   otherwise: one for each group of centres, centres across the lanes
#         |      pack_rows.pxd     active rows to float32, or on to 16 bits (quantize_i16.pxd)
#         |      microkernel.pxd   a few rows times a panel of 8 centres, or 16 on AVX-512
#         |      lookahead.pxd     meanwhile, fetch the next run's active rows
#     panels.pxd      rerank near ties by the distance that decides (deciding.pxd)
#
# pack_centres.pxd writes the centres in each of these forms whenever they move.
#
# For one pass against many wide centres, sieve.pyx first settles most rows in 8 bits.
