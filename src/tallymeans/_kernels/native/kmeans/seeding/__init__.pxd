# Greedy k-means++. Each round draws a few rows by their share of the error, and keeps the best.
#
#     few rows   draw.choose_centres: many rounds in one call
#     more       seed.try_centres: a pass a round, which sums each trial's error by chunk of rows
#     and wide   seed.try_centres_quantized: the same, skipping the rows that quantize_i8.pxd shows
#                to be out of a trial's reach
