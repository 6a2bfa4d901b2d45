"""A table as it was loaded, on its way to rows of numbers.

    reading -> Table of Column -> schema: each column's kind -> encoders -> Rows

`cells` reads one value, and `bins` one interval. Nothing here knows of any model.
"""
