# Finding the words of a text. The twin in python/text/words.py states the rules plainly.

from libc.stdint cimport uint8_t
from libc.string cimport memcpy
from text.buffer cimport reserve
from text.counter cimport (
    STRETCH,
    Counter,
    character,
    count_term,
    count_token,
    is_stop_word,
    take_breath,
    write,
)
from text.lexicon cimport Word

# As in shared/text.py's Character.
cdef enum:
    SPACE, LETTER, MARK, UNSPACED, SYMBOL, INVISIBLE, SYLLABLE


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
            if kind == LETTER or kind == MARK or kind == SYLLABLE:
                stop, n_characters = write(c, stop, text[i]), n_characters + 1 + (kind == SYLLABLE)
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


cdef inline int scan_words(Counter *c, const character *text, Py_ssize_t length) except -1 nogil:
    cdef Py_ssize_t pause, i = 0
    cdef uint8_t kind
    while i < length:
        if i:
            take_breath(c)
        pause = min(length, i + STRETCH)
        while i < pause:
            kind = c.kinds[text[i]]
            if kind == LETTER or kind == SYLLABLE:
                i = read_word(c, text, i, length)
            elif kind == UNSPACED:
                i = read_unspaced(c, text, i, length)
            else:
                if c.symbols and kind == SYMBOL:
                    count_token(c, write(c, c.end, text[i]))
                i += 1
    return 0
