"""A table as it was loaded, on its way to rows of numbers.

    reading -> Table of Column -> survey: what each holds -> parsing: text to numbers -> encoders

`schema` has the record of a column's kind, and the user's choices. `cells` reads one value as a
category, `spelling` one text as a number or a date, and `bins` one interval.
`record` is the short way for one row, and `margins` notices rows of units and totals. Nothing here
knows of any model.
"""
