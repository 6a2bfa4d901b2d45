"""From strings to counts of terms.

    text -- preparation --> one spelling -- analysis --> terms -- counting --> blocks of counts
    blocks -- census --> a vocabulary;  blocks -- weighting --> the matrix

characters   what each code point is to the scanner of words
phrases      stop words and given terms, put through the same rules as the texts
options      from scikit-learn's parameters to an `Analyzer`
counter      `WordCounter`; `tfidf` has `TfidfVectorizer`; `encoder` counts a column of a table
"""
