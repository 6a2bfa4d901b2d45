# From characters to counted terms. The twin in python/text/words.py states the rules plainly.

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memmove
from text.buffer cimport Buffer, release, reserve
from text.lexicon cimport Word, Words, add_word, find_word

# As in shared/text.py's Character.
cdef enum:
    SPACE, LETTER, MARK, UNSPACED, SYMBOL, INVISIBLE

cdef enum:
    STRETCH = 1 << 20  # characters read between looks at the line's size and at Ctrl-C

ctypedef fused character:
    uint8_t
    uint16_t
    uint32_t

ctypedef struct Counter:
    const uint8_t *kinds  # [code point]
    uint8_t in_word[128]  # what an ASCII character adds to a word, or 0
    bint symbols
    Py_ssize_t shortest, longest  # n-gram
    const Words *stop_words
    Words *terms
    # The text's recent tokens in UTF-8, each followed by a space, so that an n-gram is a slice.
    Buffer line, token_starts
    Py_ssize_t end, n_tokens
    Buffer pair  # the last unspaced character, if the next may join it
    Py_ssize_t pair_length
    # The rows so far: a term and its count in each cell, and each term's latest cell.
    Buffer cell_terms, cell_counts, latest_cell
    Py_ssize_t n_cells, row_start, n_terms


cdef inline void close_counter(Counter *counter) noexcept nogil:
    release(&counter.line)
    release(&counter.token_starts)
    release(&counter.pair)
    release(&counter.cell_terms)
    release(&counter.cell_counts)
    release(&counter.latest_cell)


cdef inline int count_term(Counter *c, Word term) except -1 nogil:
    cdef int32_t number = add_word(c.terms, term)
    if number == c.n_terms:
        c.n_terms += 1
        reserve(&c.latest_cell, 8 * c.n_terms)
        (<int64_t *>c.latest_cell.data)[number] = -1
    reserve(&c.cell_terms, 4 * c.n_cells + 4)
    reserve(&c.cell_counts, 8 * c.n_cells + 8)
    cdef int64_t *counts = <int64_t *>c.cell_counts.data
    cdef int64_t *latest = <int64_t *>c.latest_cell.data + number
    # Whether a word is new to its row is a coin toss, so there is no branch on it.
    cdef int64_t is_new = latest[0] < c.row_start
    (<int32_t *>c.cell_terms.data)[c.n_cells], counts[c.n_cells] = number, 0
    latest[0] += is_new * (c.n_cells - latest[0])
    counts[latest[0]] += 1
    c.n_cells += is_new
    return 0


cdef inline bint is_stop_word(const Counter *c, Word word) noexcept nogil:
    return c.stop_words.count and find_word(c.stop_words, word) >= 0


cdef inline int count_token(Counter *c, Py_ssize_t stop) except -1 nogil:
    """Take line[end:stop] as the next token, and count the n-grams that it ends."""
    cdef Word token = Word(c.line.data + c.end, stop - c.end)
    cdef Py_ssize_t n, start
    if is_stop_word(c, token):
        return 0
    if c.longest == 1:
        return count_term(c, token)
    reserve(&c.token_starts, 8 * c.n_tokens + 8)
    (<int64_t *>c.token_starts.data)[c.n_tokens] = c.end
    c.line.data[stop], c.end, c.n_tokens = b" ", stop + 1, c.n_tokens + 1
    for n in range(c.shortest, min(c.longest, c.n_tokens) + 1):
        start = (<int64_t *>c.token_starts.data)[c.n_tokens - n]
        count_term(c, Word(c.line.data + start, stop - start))
    return 0


cdef inline int count_pair(Counter *c, Py_ssize_t stop) except -1 nogil:
    """Join the unspaced character in line[end:stop] to the one before, and keep it for the next."""
    cdef Py_ssize_t length = stop - c.end
    reserve(&c.pair, c.pair_length + length + 8)
    memcpy(c.pair.data + c.pair_length, c.line.data + c.end, length)
    cdef Word pair = Word(c.pair.data, c.pair_length + length)
    if c.pair_length and c.shortest == 1 and not is_stop_word(c, pair):
        count_term(c, pair)
    memcpy(c.pair.data, c.line.data + c.end, length)
    c.pair_length = length
    return 0


cdef inline void forget_old_tokens(Counter *c) noexcept nogil:
    cdef int64_t *starts = <int64_t *>c.token_starts.data
    cdef Py_ssize_t i, cut, n_old = c.n_tokens - (c.longest - 1)
    if n_old > 0 and c.longest > 1:
        cut = starts[n_old]
        memmove(c.line.data, c.line.data + cut, c.end - cut)
        c.end, c.n_tokens = c.end - cut, c.longest - 1
        for i in range(c.n_tokens):
            starts[i] = starts[n_old + i] - cut


cdef inline Py_ssize_t write(Counter *c, Py_ssize_t at, uint32_t code) except -1 nogil:
    """Put a character in the line, and return where it ends."""
    reserve(&c.line, at + 16)
    cdef uint8_t *out = <uint8_t *>c.line.data + at
    cdef int i, extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    out[0] = (0xff80 >> extra) * (extra > 0) | code >> 6 * extra
    for i in range(1, extra + 1):
        out[i] = 0x80 | code >> 6 * (extra - i) & 0x3f
    return at + 1 + extra


cdef inline Py_ssize_t read_word(
    Counter *c, const character *text, Py_ssize_t i, Py_ssize_t length
) except -1 nogil:
    """Count the word that starts at text[i], and return where it ends."""
    cdef Py_ssize_t room, n, stop = c.end, n_characters = 0
    cdef char *out
    cdef uint8_t kind
    while i < length:
        reserve(&c.line, stop + 80)
        out, room, n = c.line.data + stop, min(length - i, <Py_ssize_t>64), 0
        while n < room and text[i + n] < 128 and c.in_word[text[i + n]]:
            out[n] = c.in_word[text[i + n]]
            n += 1
        i, stop, n_characters = i + n, stop + n, n_characters + n
        if n < room:
            kind = c.kinds[text[i]]
            if kind == LETTER or kind == MARK:
                stop, n_characters = write(c, stop, text[i]), n_characters + 1
            elif kind != INVISIBLE:
                break
            i += 1
    if n_characters > 1:
        count_token(c, stop)
    return i


cdef inline Py_ssize_t read_unspaced(
    Counter *c, const character *text, Py_ssize_t i, Py_ssize_t length
) except -1 nogil:
    """Count one character with its marks, and return where they end."""
    cdef Py_ssize_t stop = write(c, c.end, text[i])
    i += 1
    while i < length and (c.kinds[text[i]] == MARK or c.kinds[text[i]] == INVISIBLE):
        if c.kinds[text[i]] == MARK:
            stop = write(c, stop, text[i])
        i += 1
    count_pair(c, stop)
    count_token(c, stop)
    if i == length or c.kinds[text[i]] != UNSPACED:
        c.pair_length = 0
    return i


cdef inline int count_text(Counter *c, const character *text, Py_ssize_t length) except -1 nogil:
    cdef Py_ssize_t pause, i = 0
    cdef uint8_t kind
    c.end, c.n_tokens, c.row_start = 0, 0, c.n_cells
    while i < length:
        if i:
            forget_old_tokens(c)
            with gil:
                PyErr_CheckSignals()
        pause = min(length, i + STRETCH)
        while i < pause:
            kind = c.kinds[text[i]]
            if kind == LETTER:
                i = read_word(c, text, i, length)
            elif kind == UNSPACED:
                i = read_unspaced(c, text, i, length)
            else:
                if c.symbols and kind == SYMBOL:
                    count_token(c, write(c, c.end, text[i]))
                i += 1
    return 0
