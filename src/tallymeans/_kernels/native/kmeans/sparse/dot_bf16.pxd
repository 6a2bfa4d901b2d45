# A CSR row's products with the centres in bfloat16. Fetching table rows is what takes the time,
# and these are a quarter of the size.
#
# Let S be the sum of |x| |c| over the row's m cells, which is added up beside the product. bfloat16
# has 8 significant bits, so rounding c moves the product by at most 2^-8 S. Rounding x and the m
# additions to float32 move it, and S, by (m + 1) 2^-24 S. The bound takes (2^-8 + (m + 8) 2^-22) S,
# which leaves room for those errors to compound while m < 2^20, and 2^-100 for underflow.

from kmeans.sparse.centres cimport Centres
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t
from read.sparse cimport Cells
from simd cimport *

cdef enum:
    BF16_VECTORS = 4


cdef inline void multiply_vectors(
    int n_vectors, const Centres *centres, Cells cells, Py_ssize_t lead, Py_ssize_t first,
    double *products, double *errors,
) noexcept nogil:
    cdef f32s sums[BF16_VECTORS]
    cdef f32s sizes[BF16_VECTORS]
    cdef f32s x, entry
    cdef float kept[2][F32_LANES]
    cdef const uint16_t *table = centres.bf16 + first
    cdef Py_ssize_t i, step = centres.bf16_step
    cdef double share = 2.0 ** -8 + (cells.count + 8) * 2.0 ** -22
    cdef f64s relative = f64_broadcast(share if cells.count < 2 ** 20 else INFINITY)
    cdef f64s underflow = f64_broadcast(2.0 ** -100)
    cdef int v
    for v in range(n_vectors):
        sums[v] = sizes[v] = f32_broadcast(0)
    for i in range(cells.count):
        prefetch(table + cells.columns[i + lead] * step)
        x = f32_broadcast(<float>cells.values[i])
        for v in range(n_vectors):
            entry = f32_load_bfloat(table + cells.columns[i] * step + v * F32_LANES)
            sums[v] = f32_fma(x, entry, sums[v])
            sizes[v] = f32_fma(f32_abs(x), f32_abs(entry), sizes[v])
    for v in range(n_vectors):
        f32_store(kept[0], sums[v])
        f32_store(kept[1], sizes[v])
        for i from 0 <= i < F32_LANES by F64_LANES:
            f64_store(products + first + v * F32_LANES + i, f64_load_f32(kept[0] + i))
            f64_store(
                errors + first + v * F32_LANES + i,
                f64_fma(f64_load_f32(kept[1] + i), relative, underflow),
            )


cdef inline void dot_bf16(
    const Centres *centres, Cells cells, Py_ssize_t lead, double *products, double *errors
) noexcept nogil:
    """Write each product and a bound on its error, and up to a vector of padding.

    Table rows are asked for `lead` cells ahead.
    """
    cdef Py_ssize_t first, left
    for first from 0 <= first < centres.n_centres by BF16_VECTORS * F32_LANES:
        left = centres.n_centres - first
        if left > 3 * F32_LANES:
            multiply_vectors(4, centres, cells, lead, first, products, errors)
        elif left > 2 * F32_LANES:
            multiply_vectors(3, centres, cells, lead, first, products, errors)
        elif left > F32_LANES:
            multiply_vectors(2, centres, cells, lead, first, products, errors)
        else:
            multiply_vectors(1, centres, cells, lead, first, products, errors)
