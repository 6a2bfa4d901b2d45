"""Counting the terms of texts, and numbering them."""

cimport cython
cimport numpy as cnp
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport (
    PyUnicode_DATA,
    PyUnicode_DecodeUTF8,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from read.arrays cimport ints, longs, pointer, scratch
from simd cimport prefetch_near
from text.buffer cimport Buffer, copy_of, release, reserve
from text.counter cimport STRETCH, Counter, character, close_counter, count_given, take_breath
from text.lexicon cimport (
    Word,
    Words,
    add_word,
    check_signals,
    close_words,
    find_word,
    open_words,
    prefetch_slot,
    resize,
    word_at,
)
from text.scan_characters cimport scan_characters, scan_padded_words
from text.scan_words cimport LETTER, scan_words
from text.word_order cimport Entry, key_at, sort_words

import os

import numpy as np

from tallymeans._kernels.shared.text import TermCounts

cnp.import_array()

cdef uint64_t salt = int.from_bytes(os.urandom(8))

cdef enum:
    LEAD = 12  # how many words ahead a large table's slots are prefetched

# As in shared/text.py's Scan.
cdef enum:
    WORDS, CHARACTERS, PADDED_WORDS, TOKENS

ctypedef struct Text:
    const void *characters
    Py_ssize_t length, width

ctypedef struct Terms:
    Words *words
    const uint64_t *prefixes
    int32_t *numbers


@cython.final
cdef class Lexicon:
    cdef Words held

    def __cinit__(self, words):
        cdef Buffer padded = Buffer(NULL, 0)
        cdef bytes encoded
        open_words(&self.held, salt)
        try:
            for word in words:
                check_signals(self.held.count)
                encoded = word.encode("utf-8", "surrogatepass")
                reserve(&padded, len(encoded) + 8)
                memcpy(padded.data, <const char *>encoded, len(encoded))
                add_word(&self.held, Word(padded.data, len(encoded)))
        finally:
            release(&padded)

    def __dealloc__(self):
        close_words(&self.held)

    def __len__(self):
        return self.held.count

    def numbers_of(self, Lexicon other):
        """Returns an int32 for each of the other's words."""
        result = np.empty(other.held.count, np.int32)
        cdef int32_t *numbers = ints(result, other.held.count)
        cdef Py_ssize_t i
        with nogil:
            for i in range(other.held.count):
                check_signals(i)
                prefetch_slot(&self.held, word_at(&other.held, min(i + LEAD, other.held.count - 1)))
                numbers[i] = find_word(&self.held, word_at(&other.held, i))
        return result

    def add(self, Lexicon other, numbers, n_in_all):
        """Reads numbers (m,) int64, which name words of the other."""
        cdef const int64_t *chosen = other.checked(numbers)
        cdef Py_ssize_t i, n = len(numbers)
        cdef Py_ssize_t n_slots = 64 << (n_in_all // 32).bit_length()
        with nogil:
            if n_slots > self.held.n_slots:
                resize(&self.held, n_slots)
            for i in range(n):
                check_signals(i)
                # A word's place, its text and its slot are each a miss, prefetched in turn.
                prefetch_near(other.held.starts.data + 8 * chosen[min(i + 3 * LEAD, n - 1)])
                prefetch_near(word_at(&other.held, chosen[min(i + 2 * LEAD, n - 1)]).text)
                prefetch_slot(&self.held, word_at(&other.held, chosen[min(i + LEAD, n - 1)]))
                add_word(&self.held, word_at(&other.held, chosen[i]))

    def add_between(self, blocks, uint64_t low, uint64_t high, numbering):
        """Reads each BlockTerms' lexicon and prefixes. Writes some of its numbers."""
        cdef list owner = []
        cdef Py_ssize_t b, i, n, most = 0, n_blocks = len(blocks)
        cdef Py_ssize_t first = numbering.start, step = numbering.step
        cdef Terms *opened = <Terms *>scratch(owner, n_blocks * sizeof(Terms))
        cdef Terms terms
        cdef Lexicon other
        for b in range(n_blocks):
            other = blocks[b].lexicon
            n, most = other.held.count, max(most, other.held.count)
            opened[b] = Terms(
                &other.held, <uint64_t *>pointer(blocks[b].prefixes, cnp.NPY_UINT64, n),
                ints(blocks[b].numbers, n),
            )
        cdef int32_t *chosen = <int32_t *>scratch(owner, (most + 1) * sizeof(int32_t))
        with nogil:
            for b in range(n_blocks):
                terms, n = opened[b], 0
                for i in range(terms.words.count):
                    chosen[n] = i
                    n += terms.prefixes[i] - low < high - low
                for i in range(n):
                    check_signals(i)
                    prefetch_slot(&self.held, word_at(terms.words, chosen[min(i + LEAD, n - 1)]))
                    terms.numbers[chosen[i]] = (
                        first + step * add_word(&self.held, word_at(terms.words, chosen[i]))
                    )

    def prefixes(self):
        """Returns a uint64 for each word."""
        result = np.empty(self.held.count, np.uint64)
        cdef uint64_t *keys = <uint64_t *>pointer(result, cnp.NPY_UINT64, self.held.count)
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.held.count):
                keys[i] = key_at(word_at(&self.held, i), 0)
        return result

    def words(self):
        cdef Py_ssize_t i
        cdef Word word
        words = []
        for i in range(self.held.count):
            check_signals(i)
            word = word_at(&self.held, i)
            words.append(PyUnicode_DecodeUTF8(word.text, word.length, "surrogatepass"))
        return words

    def in_order(self, numbers):
        """Reads numbers (m,) int64, and returns the like."""
        cdef list owner = []
        cdef const int64_t *chosen = self.checked(numbers)
        cdef Py_ssize_t i, n = len(numbers)
        cdef Entry *entries = <Entry *>scratch(owner, 2 * n * sizeof(Entry))
        result = np.empty(n, np.int64)
        cdef int64_t *ordered = longs(result, n)
        with nogil:
            for i in range(n):
                check_signals(i)
                entries[i].number = chosen[i]
            sort_words(&self.held, entries, n)
            for i in range(n):
                check_signals(i)
                ordered[i] = entries[i].number
        return result

    cdef const int64_t *checked(self, numbers) except NULL:
        cdef Py_ssize_t i, n = len(numbers)
        cdef const int64_t *chosen = longs(numbers, n)
        cdef uint64_t highest = 0
        with nogil:
            for i in range(n):
                highest = max(highest, <uint64_t>chosen[i])
        if n and highest >= <uint64_t>self.held.count:
            raise IndexError("The lexicon has no such word.")
        return chosen


def count_terms(texts, rules, Lexicon stop_words, bint is_in_order=False):
    """Reads TextRules and a list of strings, or of tuples of them. Returns a new Lexicon and
    TermCounts.
    """
    cdef list owner = []
    cdef tuple held = tuple(texts)
    cdef Lexicon terms = Lexicon(())
    cdef int scan = rules.scan
    cdef Py_ssize_t row, length, i = 0, n_rows = len(held)
    cdef Py_ssize_t n_strings = sum([len(<tuple?>t) for t in held]) if scan == TOKENS else n_rows
    cdef Text *strings = <Text *>scratch(owner, n_strings * sizeof(Text))
    cdef Counter counter
    starts = np.zeros(n_rows + 1, np.int64)
    cdef int64_t *ends = longs(starts, n_rows + 1) + 1  # of each row's strings, then of its cells
    for row in range(n_rows):
        for text in (<tuple>held[row] if scan == TOKENS else (held[row],)):
            if not isinstance(text, str):
                raise TypeError("A kernel was given a text that is not a string.")
            length = PyUnicode_GET_LENGTH(text)
            strings[i] = Text(PyUnicode_DATA(text), length, PyUnicode_KIND(text))
            i += 1
        ends[row] = i
    open_counter(&counter, rules)
    counter.stop_words, counter.terms = &stop_words.held, &terms.held
    try:
        with nogil:
            i = 0
            for row in range(n_rows):
                counter.end = counter.n_tokens = 0
                counter.row_start = PY_SSIZE_T_MAX if is_in_order else counter.n_cells
                while i < ends[row]:
                    read_text(&counter, scan, strings[i])
                    i += 1
                    if i % STRETCH == 0:
                        take_breath(&counter)
                ends[row] = counter.n_cells
        return terms, TermCounts(
            starts,
            copy_of(&counter.cell_terms, counter.n_cells, cnp.NPY_INT32),
            copy_of(&counter.cell_counts, counter.n_cells, cnp.NPY_UINT32),
        )
    finally:
        close_counter(&counter)


cdef int read_text(Counter *counter, int scan, Text text) except -1 nogil:
    if text.width == 1:
        return read_characters(counter, scan, <const uint8_t *>text.characters, text.length)
    if text.width == 2:
        return read_characters(counter, scan, <const uint16_t *>text.characters, text.length)
    return read_characters(counter, scan, <const uint32_t *>text.characters, text.length)


cdef int read_characters(
    Counter *counter, int scan, const character *text, Py_ssize_t length
) except -1 nogil:
    if scan == WORDS:
        return scan_words(counter, text, length)
    if scan == CHARACTERS:
        return scan_characters(counter, text, length)
    if scan == PADDED_WORDS:
        return scan_padded_words(counter, text, length)
    return count_given(counter, text, length)


cdef int open_counter(Counter *counter, rules) except -1:
    cdef int code
    cdef bint lowercase = rules.lowercase
    memset(counter, 0, sizeof(Counter))
    counter.kinds = <const uint8_t *>pointer(rules.kinds, cnp.NPY_UINT8, 0x110000)
    counter.symbols = rules.symbols
    counter.shortest, counter.longest = rules.shortest, rules.longest
    for code in range(128):
        counter.cased[code] = code + 32 * (lowercase and 65 <= code <= 90)
        counter.in_word[code] = counter.cased[code] * (counter.kinds[code] == LETTER)
    return 0
