# Character n-grams: windows that slide over a text, or over each word between two spaces.

from libc.stdint cimport uint8_t, uint32_t
from text.counter cimport STRETCH, Counter, character, count_term, take_breath, write_cased
from text.lexicon cimport Word

cdef extern from "Python.h" nogil:
    bint is_space "Py_UNICODE_ISSPACE"(uint32_t code)


cdef inline const char *after(const char *start) noexcept nogil:
    """Where the character that starts here ends. In UTF-8, its first byte tells."""
    cdef uint8_t first = start[0]
    return start + 1 + (first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0)


cdef inline int count_windows(Counter *c, Py_ssize_t n_bytes, Py_ssize_t shortest) except -1 nogil:
    """Of the line's first bytes: all those of one length, then all those of the next."""
    cdef const char *end = c.line.data + n_bytes
    cdef const char *first_stop = c.line.data
    cdef const char *start
    cdef const char *stop
    cdef Py_ssize_t n = 0, n_done = 0
    while n < c.longest and first_stop < end:
        n, first_stop = n + 1, after(first_stop)
        start, stop = c.line.data, first_stop
        while n >= shortest:
            count_term(c, Word(start, stop - start))
            if stop == end:
                break
            start, stop, n_done = after(start), after(stop), n_done + 1
            if n_done % STRETCH == 0:
                take_breath(c)
    return 0


cdef inline int scan_characters(
    Counter *c, const character *text, Py_ssize_t length
) except -1 nogil:
    """Two or more white characters in a row are one space."""
    cdef Py_ssize_t i = 0, stop = 0
    cdef uint32_t code
    while i < length:
        code, i = text[i], i + 1
        while is_space(code) and i < length and is_space(text[i]):
            code, i = 32, i + 1
        stop = write_cased(c, stop, code)
    return count_windows(c, stop, c.shortest)


cdef inline int scan_padded_words(
    Counter *c, const character *text, Py_ssize_t length
) except -1 nogil:
    """A word that is too short for any window counts once, whole."""
    cdef Py_ssize_t first, stop, i = 0, next_breath = STRETCH
    while i < length:
        first, stop = i, write_cased(c, 0, 32)
        while i < length and not is_space(text[i]):
            stop, i = write_cased(c, stop, text[i]), i + 1
        if i > first:
            count_windows(c, write_cased(c, stop, 32), min(c.shortest, i - first + 2))
        i += 1
        if i > next_breath:
            take_breath(c)
            next_breath = i + STRETCH
    return 0
