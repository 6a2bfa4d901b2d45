# A hash table that numbers byte strings in the order of their arrival.
# Every string given to it must be followed by 8 readable bytes.

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy
from simd cimport prefetch_near
from text.buffer cimport Buffer, release, reserve

cdef extern from * nogil:
    """
    static inline uint64_t fold_product(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t fold_product(uint64_t a, uint64_t b)

cdef enum:
    SHORT = 7  # a string this short is its own key

ctypedef struct Slot:
    uint64_t key  # 0 if the slot is free
    int32_t number

ctypedef struct Words:
    Slot *slots
    Py_ssize_t n_slots, count
    Buffer text, starts  # word i is text[starts[i]:starts[i + 1]]
    uint64_t salt  # random, so that no text can be written to collide

ctypedef struct Word:
    const char *text
    Py_ssize_t length


cdef inline int check_signals(Py_ssize_t n_done) except -1 nogil:
    """For the loops over a whole vocabulary, which is not cut into blocks."""
    if n_done % 4096 == 4095:
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline int open_words(Words *words, uint64_t salt) except -1 nogil:
    words.salt = salt | 1
    reserve(&words.starts, 8)
    (<int64_t *>words.starts.data)[0] = 0
    return resize(words, 64)


cdef inline void close_words(Words *words) noexcept nogil:
    PyMem_RawFree(words.slots)
    release(&words.text)
    release(&words.starts)


cdef inline Word word_at(const Words *words, Py_ssize_t number) noexcept nogil:
    cdef const int64_t *starts = <const int64_t *>words.starts.data + number
    return Word(words.text.data + starts[0], starts[1] - starts[0])


cdef inline uint64_t eight_bytes(const char *text) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, text, 8)
    return value


cdef inline uint64_t key_of(const Words *words, Word word) noexcept nogil:
    """A short word's bytes below its length plus 1; a long one's hash, with the top bit set."""
    cdef uint64_t key = word.length
    cdef Py_ssize_t i
    if word.length <= SHORT:
        return eight_bytes(word.text) & ((1ULL << 8 * key) - 1) | (key + 1) << 56
    for i from 0 <= i < word.length - 8 by 8:
        key = fold_product(key ^ eight_bytes(word.text + i) ^ words.salt, words.salt)
    key ^= eight_bytes(word.text + word.length - 8)
    return fold_product(key ^ words.salt, words.salt) | 1ULL << 63


cdef inline Py_ssize_t home_of(const Words *words, uint64_t key) noexcept nogil:
    return fold_product(key ^ words.salt, 0x9e3779b97f4a7c15ULL) & (words.n_slots - 1)


cdef inline Slot *slot_for(const Words *words, Word word, uint64_t key) noexcept nogil:
    """The word's slot, or the free one where it belongs."""
    cdef Py_ssize_t place = home_of(words, key)
    cdef Slot *slot
    cdef Word held
    while True:
        slot = words.slots + place
        if slot.key == key:
            if word.length <= SHORT:
                return slot
            held = word_at(words, slot.number)
            if held.length == word.length and memcmp(held.text, word.text, word.length) == 0:
                return slot
        elif slot.key == 0:
            return slot
        place = (place + 1) & (words.n_slots - 1)


cdef inline void prefetch_slot(const Words *words, Word word) noexcept nogil:
    prefetch_near(words.slots + home_of(words, key_of(words, word)))


cdef inline int32_t find_word(const Words *words, Word word) noexcept nogil:
    cdef const Slot *slot = slot_for(words, word, key_of(words, word))
    return slot.number if slot.key else -1


cdef inline int32_t add_word(Words *words, Word word) except -1 nogil:
    """The word's number, new or old."""
    cdef uint64_t key = key_of(words, word)
    cdef Slot *slot = slot_for(words, word, key)
    if slot.key:
        return slot.number
    if words.count == INT32_MAX:
        raise ValueError("The texts have more than 2,147,483,647 distinct words.")
    cdef int64_t end = (<int64_t *>words.starts.data)[words.count]
    reserve(&words.text, end + word.length + 8)
    reserve(&words.starts, 8 * (words.count + 2))
    memcpy(words.text.data + end, word.text, word.length)
    slot.key, slot.number = key, <int32_t>words.count
    words.count += 1
    (<int64_t *>words.starts.data)[words.count] = end + word.length
    if 2 * words.count > words.n_slots:
        resize(words, words.n_slots * (4 if words.n_slots < 2 ** 16 else 2))
    return <int32_t>words.count - 1


cdef inline int resize(Words *words, Py_ssize_t n_slots) except -1 nogil:
    cdef Slot *old = words.slots
    cdef Slot *slots = <Slot *>PyMem_RawCalloc(n_slots, sizeof(Slot))
    cdef Py_ssize_t i, place, n_old = words.n_slots
    if slots == NULL:
        raise MemoryError()
    words.slots, words.n_slots = slots, n_slots
    try:
        for i in range(n_old):
            # An interrupted table lacks words, but is only ever thrown away.
            check_signals(i)
            if old[i].key:
                place = home_of(words, old[i].key)
                while slots[place].key:
                    place = (place + 1) & (n_slots - 1)
                slots[place] = old[i]
    finally:
        PyMem_RawFree(old)
    return 0
