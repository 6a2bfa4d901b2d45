"""Counting the words of texts, and numbering them."""

cimport cython
cimport numpy as cnp
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_KIND
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from read.arrays cimport ints, longs, pointer, scratch
from simd cimport prefetch_near
from text.buffer cimport Buffer, copy_of, release, reserve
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
from text.tokens cimport LETTER, Counter, close_counter, count_text
from text.word_order cimport Entry, key_at, sort_words

import os

import numpy as np

from tallymeans._kernels.shared.text import TermCounts

cnp.import_array()

cdef uint64_t salt = int.from_bytes(os.urandom(8))

cdef enum:
    LEAD = 12  # how many words ahead a large table's slots are prefetched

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
                encoded = word.encode()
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
            words.append(PyUnicode_DecodeUTF8(word.text, word.length, NULL))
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


def count_terms(texts, rules, Lexicon stop_words):
    """Reads a list of strings and TextRules. Returns a new Lexicon and TermCounts."""
    cdef list owner = []
    cdef tuple held = tuple(texts)
    cdef Lexicon terms = Lexicon(())
    cdef Py_ssize_t row, n_rows = len(held)
    cdef Text *spans = <Text *>scratch(owner, n_rows * sizeof(Text))
    cdef Text span
    cdef Counter counter
    for row in range(n_rows):
        text = held[row]
        if not isinstance(text, str):
            raise TypeError("A kernel was given a text that is not a string.")
        spans[row] = Text(PyUnicode_DATA(text), len(text), PyUnicode_KIND(text))
    starts = np.zeros(n_rows + 1, np.int64)
    cdef int64_t *ends = longs(starts, n_rows + 1) + 1
    open_counter(&counter, rules)
    counter.stop_words, counter.terms = &stop_words.held, &terms.held
    try:
        with nogil:
            for row in range(n_rows):
                span = spans[row]
                if span.width == 1:
                    count_text(&counter, <const uint8_t *>span.characters, span.length)
                elif span.width == 2:
                    count_text(&counter, <const uint16_t *>span.characters, span.length)
                else:
                    count_text(&counter, <const uint32_t *>span.characters, span.length)
                ends[row] = counter.n_cells
        return terms, TermCounts(
            starts,
            copy_of(&counter.cell_terms, counter.n_cells, cnp.NPY_INT32),
            copy_of(&counter.cell_counts, counter.n_cells, cnp.NPY_INT64),
        )
    finally:
        close_counter(&counter)


cdef int open_counter(Counter *counter, rules) except -1:
    cdef int code
    cdef bint lowercase = rules.lowercase
    memset(counter, 0, sizeof(Counter))
    counter.kinds = <const uint8_t *>pointer(rules.kinds, cnp.NPY_UINT8, 0x110000)
    counter.symbols = rules.symbols
    counter.shortest, counter.longest = rules.shortest, rules.longest
    for code in range(128):
        if counter.kinds[code] == LETTER:
            counter.in_word[code] = code + 32 * (lowercase and 65 <= code <= 90)
    return 0


def renumber(rows, columns):
    """Reads TermCounts and columns (terms,) int32. Returns new TermCounts."""
    cdef list owner = []
    cdef Py_ssize_t n_rows = len(rows.starts) - 1, n_terms = len(columns)
    cdef const int64_t *starts = longs(rows.starts, n_rows + 1)
    cdef Py_ssize_t row, cell, term, rank, place, n_kept = 0, n_cells = starts[n_rows]
    cdef const int32_t *terms = ints(rows.terms, n_cells)
    cdef const int64_t *counts = longs(rows.counts, n_cells)
    cdef const int32_t *column_of = ints(columns, n_terms)
    order = columns.argsort()
    cdef const int64_t *by_column = longs(order, n_terms)
    new_starts = np.zeros(n_rows + 2, np.int64)
    cdef int64_t *next_in_row = longs(new_starts, n_rows + 2) + 1
    cdef int64_t *next_in_term = <int64_t *>scratch(owner, 8 * (n_terms + 2 * n_cells))
    cdef int64_t *dealt = next_in_term + n_terms  # [cell][row, count]
    # Two counting sorts: the cells are dealt out by column, then back to their rows.
    with nogil:
        for row in range(n_rows):
            for cell in range(starts[row], starts[row + 1]):
                next_in_term[terms[cell]] += 1
                n_kept += column_of[terms[cell]] >= 0
            next_in_row[row + 1] = n_kept
    # As the rows fill, each one's next place advances to the start of the row after.
    result = TermCounts(
        new_starts[:n_rows + 1], np.empty(n_kept, np.int32), np.empty(n_kept, np.int64)
    )
    cdef int32_t *new_terms = ints(result.terms, n_kept)
    cdef int64_t *new_counts = longs(result.counts, n_kept)
    with nogil:
        place = 0
        for rank in range(n_terms):
            term = by_column[rank]
            next_in_term[term], place = place, place + next_in_term[term]
        for row in range(n_rows):
            for cell in range(starts[row], starts[row + 1]):
                place = next_in_term[terms[cell]]
                dealt[2 * place], dealt[2 * place + 1] = row, counts[cell]
                next_in_term[terms[cell]] = place + 1
        cell = 0
        for rank in range(n_terms):
            term = by_column[rank]
            while cell < next_in_term[term] and column_of[term] >= 0:
                place = next_in_row[dealt[2 * cell]]
                new_terms[place], new_counts[place] = column_of[term], dealt[2 * cell + 1]
                next_in_row[dealt[2 * cell]], cell = place + 1, cell + 1
            cell = next_in_term[term]
    return result
