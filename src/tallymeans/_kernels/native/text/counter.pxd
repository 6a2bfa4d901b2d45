# From tokens to counted terms. A scanner writes each token into the counter's line.

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memmove
from text.buffer cimport Buffer, release, reserve
from text.lexicon cimport Word, Words, add_word, find_word

cdef enum:
    STRETCH = 1 << 20  # steps between looks at the line's size and at Ctrl-C

ctypedef fused character:
    uint8_t
    uint16_t
    uint32_t

ctypedef struct Counter:
    const uint8_t *kinds  # [code point]
    uint8_t cased[128]  # an ASCII character as it is counted
    uint8_t in_word[128]  # the same, or 0 if it ends a word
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
    Py_ssize_t n_cells, n_terms
    Py_ssize_t row_start  # a term whose latest cell lies before this one gets a new cell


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
    reserve(&c.cell_counts, 4 * c.n_cells + 4)
    cdef uint32_t *counts = <uint32_t *>c.cell_counts.data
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


cdef inline void forget_old_tokens(Counter *c) noexcept nogil:
    cdef int64_t *starts = <int64_t *>c.token_starts.data
    cdef Py_ssize_t i, cut, n_old = c.n_tokens - (c.longest - 1)
    if n_old > 0 and c.longest > 1:
        cut = starts[n_old]
        memmove(c.line.data, c.line.data + cut, c.end - cut)
        c.end, c.n_tokens = c.end - cut, c.longest - 1
        for i in range(c.n_tokens):
            starts[i] = starts[n_old + i] - cut


cdef inline int take_breath(Counter *c) except -1 nogil:
    """After each stretch of a long text."""
    forget_old_tokens(c)
    with gil:
        PyErr_CheckSignals()
    return 0


cdef inline Py_ssize_t write(Counter *c, Py_ssize_t at, uint32_t code) except -1 nogil:
    """Put a character in the line, and return where it ends."""
    reserve(&c.line, at + 16)
    cdef uint8_t *out = <uint8_t *>c.line.data + at
    cdef int i, extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    out[0] = (0xff80 >> extra) * (extra > 0) | code >> 6 * extra
    for i in range(1, extra + 1):
        out[i] = 0x80 | code >> 6 * (extra - i) & 0x3f
    return at + 1 + extra


cdef inline Py_ssize_t write_cased(Counter *c, Py_ssize_t at, uint32_t code) except -1 nogil:
    if code >= 128:
        return write(c, at, code)
    reserve(&c.line, at + 16)
    c.line.data[at] = c.cased[code]
    return at + 1


cdef inline int count_given(Counter *c, const character *token, Py_ssize_t length) except -1 nogil:
    """Take the whole string as the next token."""
    cdef Py_ssize_t i, stop = c.end
    reserve(&c.line, stop + 16)
    for i in range(length):
        stop = write_cased(c, stop, token[i])
    return count_token(c, stop)
