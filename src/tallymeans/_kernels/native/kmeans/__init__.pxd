# K-means. One definition decides every label: the float64 sum of (x - c)^2, column by column, with
# ties to the lowest index. Everything faster is a filter, which bounds its own error, rules centres
# out, and hands near ties to that sum. Each filter derives its bound at the top of its file.
#
# search/ and refine/ only look for good centres, and decide no label.
