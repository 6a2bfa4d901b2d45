# From texts to a matrix of counts, a block of texts at a time.
#
#     characters -- tokens.pxd --> the block's own terms and counts
#     blocks' terms -- lexicon.pxd --> one table of all the terms -- word_order.pxd --> columns
#     the block's counts -- words.renumber --> sorted CSR rows
