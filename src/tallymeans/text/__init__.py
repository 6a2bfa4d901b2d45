"""From strings to counts of words.

characters   what each code point is to the tokenizer
counting     a stream of texts, a block at a time, against a known vocabulary
census       every term of those blocks, from which a vocabulary is chosen
counter      `WordCounter`; `encoder` does the same for a column of a table
"""
