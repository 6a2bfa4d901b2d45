# From texts to a matrix of counts, a block of texts at a time. spelling.pyx prepares
# those that are not ASCII.
#
#     characters -- scan_words.pxd -------+
#     characters -- scan_characters.pxd --+--> counter.pxd --> the block's own terms and counts
#     a user's tokens --------------------+
#     blocks' terms -- lexicon.pxd --> one table of all the terms -- word_order.pxd --> columns
#     the block's counts -- cells.renumber --> sorted CSR rows -- cells.weigh --> tf-idf
