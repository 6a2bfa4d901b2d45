# Sorting words by their bytes, a byte at a time from the first, in steps that heed Ctrl-C.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memset
from text.buffer cimport Buffer, release, reserve
from text.lexicon cimport Word, Words, check_signals, eight_bytes, word_at

cdef extern from * nogil:
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t value)

cdef enum:
    FEW_WORDS = 32

ctypedef struct Entry:
    uint64_t key  # eight of the word's bytes, the first one highest
    int64_t number

# Entries whose words agree in their first `depth` bytes.
ctypedef struct Pile:
    Py_ssize_t first, count, depth


cdef inline int sort_words(const Words *words, Entry *entries, Py_ssize_t n) except -1 nogil:
    """`entries` has room for n more."""
    cdef Buffer stack = Buffer(NULL, 0)
    cdef Pile pile = Pile(0, n, 0)
    cdef Py_ssize_t i, n_piles = 0, n_done = 0
    try:
        while True:
            if pile.depth % 8 == 0:
                for i in range(pile.first, pile.first + pile.count):
                    check_signals(i)
                    entries[i].key = key_at(word_at(words, entries[i].number), pile.depth)
            if pile.count <= FEW_WORDS:
                insert_each(words, entries + pile.first, pile.count)
            else:
                reserve(&stack, (n_piles + 256) * sizeof(Pile))
                n_piles += deal(words, entries, entries + n, pile, <Pile *>stack.data + n_piles)
            if n_piles == 0:
                return 0
            n_piles, n_done = n_piles - 1, n_done + 1
            pile = (<Pile *>stack.data)[n_piles]
            check_signals(n_done)
    finally:
        release(&stack)


cdef inline uint64_t key_at(Word word, Py_ssize_t depth) noexcept nogil:
    """Eight bytes from this depth on, the first one highest, and zeros past the word's end."""
    cdef Py_ssize_t left = word.length - depth
    if left <= 0:
        return 0
    cdef uint64_t key = swap_bytes(eight_bytes(word.text + depth))
    return key if left >= 8 else key >> 8 * (8 - left) << 8 * (8 - left)


cdef inline int deal(
    const Words *words, Entry *entries, Entry *spare, Pile pile, Pile *piles
) except -1 nogil:
    """Order a pile by its next byte. Returns how many piles that leaves to be sorted."""
    cdef Py_ssize_t places[256]
    cdef Py_ssize_t i, count, place = pile.first, stop = pile.first + pile.count
    cdef int byte, n_piles = 0, shift = 56 - 8 * (pile.depth % 8)
    memset(places, 0, sizeof(places))
    for i in range(pile.first, stop):
        check_signals(i)
        spare[i] = entries[i]
        places[entries[i].key >> shift & 255] += 1
    for byte in range(256):
        count, places[byte] = places[byte], place
        piles[n_piles] = Pile(place, count, pile.depth + 1)
        n_piles, place = n_piles + (count > 1 and byte > 0), place + count
    for i in range(pile.first, stop):
        check_signals(i)
        byte = spare[i].key >> shift & 255
        entries[places[byte]] = spare[i]
        places[byte] += 1
    # These words have ended, all but any that hold a zero byte.
    insert_each(words, entries + pile.first, places[0] - pile.first)
    return n_piles


cdef inline void insert_each(const Words *words, Entry *entries, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef Entry entry
    for i in range(1, n):
        entry, place = entries[i], i
        while place and precedes(words, entry, entries[place - 1]):
            entries[place], place = entries[place - 1], place - 1
        entries[place] = entry


cdef inline bint precedes(const Words *words, Entry first, Entry second) noexcept nogil:
    if first.key != second.key:
        return first.key < second.key
    cdef Word a = word_at(words, first.number), b = word_at(words, second.number)
    cdef int order = memcmp(a.text, b.text, min(a.length, b.length))
    return order < 0 if order else a.length < b.length
