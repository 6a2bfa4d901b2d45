"""Tables of evidence from counts, and each row's evidence when it is left out of them.

A column's evidence for a class is log(1 + count / pseudo-count), with a pseudo-count of 1/2 for a
class of typical size, and in proportion for others. A pair's is log((count + 1) / (expected + 1)),
were its columns independent in the class. Either is 0 for a cell with no counts near it.

Counts are smoothed along each axis first: decays[i] is the share that passes between cells i - 1
and i. A cell keeps all its own count, so leaving a row out takes its amount off that one cell.
"""

cimport numpy as cnp
from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset
from read.arrays cimport doubles, floats, ints, longs, pointer, scratch
from read.sparse cimport Cells, Sparse, open_sparse, read_cells

from tallymeans._kernels.shared.weighted import GONE

cnp.import_array()

ctypedef struct Term:
    Py_ssize_t k, height, width  # a single column has a width of 1
    const double *decays
    const double *other_decays
    double *counts  # (height, width, k)
    double *firsts  # (height, k)
    double *seconds  # (width, k)
    double *totals
    double *spare
    double typical  # class's total


cdef Term open_term(Py_ssize_t k, decays, other_decays, list owner) except *:
    cdef Term term
    term.k, term.height = k, len(decays)
    term.width = 1 if other_decays is None else len(other_decays)
    term.decays, term.other_decays = doubles(decays, term.height), doubles(other_decays, 0)
    cdef Py_ssize_t size = k * term.height * term.width
    term.counts = <double *>scratch(owner, (2 * size + k * (term.height + term.width + 1)) * 8)
    term.spare = term.counts + size
    term.firsts = term.spare + size
    term.seconds = term.firsts + k * term.height
    term.totals = term.seconds + k * term.width
    return term


cdef void prepare(Term *term) noexcept nogil:
    """From the counts, their margins; and all of them smoothed."""
    cdef Py_ssize_t i, j, c, k = term.k, line = term.width * k, n_seen = 0
    for i in range(term.height):
        for j in range(term.width):
            for c in range(k):
                term.firsts[i * k + c] += term.counts[i * line + j * k + c]
        for j in range(line):
            term.seconds[j] += term.counts[i * line + j]
    term.typical = 0
    for c in range(k):
        for j in range(term.width):
            term.totals[c] += term.seconds[j * k + c]
        term.typical += term.totals[c]
        n_seen += term.totals[c] > 0
    term.typical /= max(1, n_seen)
    smooth(term.counts, term.decays, term.height, line, term.spare)
    if term.other_decays != NULL:
        for i in range(term.height):
            smooth(term.counts + i * line, term.other_decays, term.width, k, term.spare)
        smooth(term.firsts, term.decays, term.height, k, term.spare)
        smooth(term.seconds, term.other_decays, term.width, k, term.spare)


cdef inline void smooth(
    double *counts, const double *decays, Py_ssize_t n, Py_ssize_t step, double *above
) noexcept nogil:
    """Along the first axis of counts (n, step). `above` gets what comes from later cells."""
    cdef Py_ssize_t i, j
    memset(above + (n - 1) * step, 0, step * sizeof(double))
    for i in range(n - 1, 0, -1):
        for j in range(i * step, (i + 1) * step):
            above[j - step] = decays[i] * (counts[j] + above[j])
    for i in range(1, n):
        for j in range(i * step, (i + 1) * step):
            counts[j] += decays[i] * counts[j - step]
    for j in range(n * step):
        counts[j] += above[j]


cdef inline double evidence(
    const Term *term, Py_ssize_t i, Py_ssize_t j, Py_ssize_t c, double gone
) noexcept nogil:
    cdef double total = term.totals[c]
    if total == 0:
        return 0
    cdef double size = max(total - gone, min(1.0, total))
    cdef double count = max(term.counts[(i * term.width + j) * term.k + c] - gone, 0.0)
    if term.other_decays == NULL:
        return log(1 + count * 2 * term.typical / size)
    cdef double first = max(term.firsts[i * term.k + c] - gone, 0.0)
    cdef double second = max(term.seconds[j * term.k + c] - gone, 0.0)
    return log((count + 1) * size / (first * second + size))


def add_table(counts, decays, other_decays, double weight, out):
    """Reads counts (k, cells) and the decays of one axis or two. Adds to out (cells, k)."""
    cdef list owner = []
    cdef Term term = open_term(len(counts), decays, other_decays, owner)
    cdef Py_ssize_t i, j, c, cell, k = term.k, n_cells = term.height * term.width
    cdef const double *given = doubles(counts, k * n_cells)
    cdef double *table = doubles(out, k * n_cells)
    with nogil:
        for c in range(k):
            for cell in range(n_cells):
                term.counts[cell * k + c] = given[c * n_cells + cell]
        prepare(&term)
        for i in range(term.height):
            for j in range(term.width):
                for c in range(k):
                    table[(i * term.width + j) * k + c] += weight * evidence(&term, i, j, c, 0)


def leave_out(observed, codes, decays, other_codes, other_decays, out):
    """Reads Observed, and the codes (n,) and decays of one axis or two.

    Writes the scored rows of out (k - 1, m) float32, as `loss.pyx` takes them.
    """
    cdef list owner = []
    cdef Py_ssize_t k = out.shape[0] + 1, m = out.shape[1], n = len(codes)
    cdef Py_ssize_t row, i, j, c, label, cell, n_scored = observed.n_scored
    n_scored = min(n_scored, m, n)
    cdef Term term = open_term(k, decays, other_decays, owner)
    cdef const int32_t *labels = ints(observed.labels, n)
    cdef const double *amounts = doubles(observed.amounts, n)
    cdef const double *left_out = doubles(observed.left_out, n)
    cdef const int32_t *firsts = ints(codes, n)
    cdef const int32_t *seconds = ints(other_codes, n)
    cdef float *rivals = floats(out, (k - 1) * m)
    # Most rows leave out what the first does. Their evidence is found once for each cell.
    cdef Py_ssize_t size = k * term.height * term.width
    cdef float *whole = <float *>scratch(owner, 2 * size * sizeof(float))
    cdef float *less = whole + size
    cdef uint8_t *is_used = <uint8_t *>scratch(owner, size)
    cdef double usual = left_out[0]
    cdef float own
    cdef bint is_met
    with nogil:
        for row in range(n):
            cell = firsts[row] if seconds == NULL else firsts[row] * term.width + seconds[row]
            term.counts[cell * k + labels[row]] += amounts[row]
        for i in range(size):
            is_used[i] = term.counts[i] > 0
        prepare(&term)
        for i in range(term.height):
            for j in range(term.width):
                cell, is_met = (i * term.width + j) * k, False
                for c in range(k):
                    if is_used[cell + c]:
                        less[cell + c], is_met = <float>evidence(&term, i, j, c, usual), True
                for c in range(k * is_met):
                    whole[cell + c] = <float>evidence(&term, i, j, c, 0)
        for row in range(n_scored):
            i, j, label = firsts[row], 0 if seconds == NULL else seconds[row], labels[row]
            cell = (i * term.width + j) * k
            own = less[cell + label]
            if left_out[row] != usual:
                own = <float>evidence(&term, i, j, label, left_out[row])
            for c in range(k - 1):
                rivals[c * m + row] = whole[cell + c + (c >= label)] - own


def leave_out_words(block, observed, words, span, out):
    """Reads a CSR block, which is this span of Observed, and WordCounts.

    Writes the span of out (smoothings * groups, k - 1, m) float32. A word that no other row has is
    skipped, and the others are brought back to unit length, as they would be in a new text.
    """
    cdef list owner = []
    cdef Sparse rows
    open_sparse(&rows, block, owner)
    cdef Py_ssize_t n_smoothings = words.alphas.shape[0], k = words.alphas.shape[1]
    cdef Py_ssize_t m = out.shape[2], first = span.start, n_bands = len(words.bands)
    cdef Py_ssize_t n_entries = len(words.counts), n_groups = 2 * (n_bands + 1)
    if first + rows.n_rows > m:
        raise ValueError("The span is past the terms' end.")
    cdef const int32_t *labels = ints(observed.labels, first + rows.n_rows) + first
    cdef const double *left_out = doubles(observed.left_out, first + rows.n_rows) + first
    cdef const int64_t *starts = longs(words.starts, rows.n_columns + 1)
    cdef const int32_t *classes = ints(words.classes, n_entries)
    cdef const double *counts = doubles(words.counts, n_entries)
    cdef const double *logs = doubles(words.evidence, n_entries * n_smoothings)
    cdef const double *alphas = doubles(words.alphas, n_smoothings * k)
    cdef const double *frequencies = doubles(words.frequency, rows.n_columns)
    cdef uint8_t *is_bigram = <uint8_t *>pointer(words.is_bigram, cnp.NPY_BOOL, rows.n_columns)
    cdef const double *bands = doubles(words.bands, n_bands)
    cdef float *terms = floats(out, n_smoothings * n_groups * (k - 1) * m) + first
    cdef Py_ssize_t line = k * n_smoothings, row, i, word, group, entry, c, s, label
    cdef double *sums = <double *>scratch(owner, n_groups * line * sizeof(double))
    cdef double *own
    cdef double value, frequency, rest, sq_length, scale, gone_share = GONE
    cdef Cells cells
    with nogil:
        for row in range(rows.n_rows):
            cells, label, sq_length = read_cells(&rows, row), labels[row], 0
            memset(sums, 0, n_groups * line * sizeof(double))
            for i in range(cells.count):
                word, value = cells.columns[i], cells.values[i]
                frequency = frequencies[word] - left_out[row]
                if frequency <= gone_share * left_out[row]:
                    continue
                sq_length += value * value
                group = is_bigram[word] * (n_bands + 1)
                for s in range(n_bands):
                    group += bands[s] <= frequency
                for entry in range(starts[word], starts[word + 1]):
                    own = sums + group * line + classes[entry] * n_smoothings
                    if classes[entry] == label:
                        rest = max(counts[entry] - left_out[row] * value, 0.0)
                        for s in range(n_smoothings):
                            own[s] += value * log(1 + rest / alphas[s * k + label])
                    else:
                        for s in range(n_smoothings):
                            own[s] += value * logs[entry * n_smoothings + s]
            scale = 1 / sqrt(sq_length) if sq_length else 0
            for s in range(n_smoothings):
                for group in range(n_groups):
                    own = sums + group * line + s
                    for c in range(k - 1):
                        value = own[(c + (c >= label)) * n_smoothings] - own[label * n_smoothings]
                        terms[((s * n_groups + group) * (k - 1) + c) * m + row] = scale * value
