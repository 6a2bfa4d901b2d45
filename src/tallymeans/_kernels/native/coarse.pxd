# A CSR row's products with the centres in bfloat16. Fetching table rows is what takes the time,
# and these are a quarter of the size.

from centres cimport Centres
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t
from simd cimport *
from sparse cimport Cells

cdef enum:
    COARSE_VECTORS = 4


cdef inline void multiply_vectors(
    int n_vectors, const Centres *centres, Cells cells, Py_ssize_t lead, Py_ssize_t first,
    double *products, double *errors,
) noexcept nogil:
    cdef f32s sums[COARSE_VECTORS]
    cdef f32s sizes[COARSE_VECTORS]
    cdef f32s x, entry
    cdef float kept[2][F32_LANES]
    cdef const uint16_t *table = centres.coarse + first
    cdef Py_ssize_t i, step = centres.coarse_step
    # bfloat16 is off by 2^-8 at most. The bound on float32's sums holds for rows this short.
    cdef double share = 2.0 ** -8 + (cells.count + 8) * 2.0 ** -22
    cdef f64s relative = f64_all(share if cells.count < 2 ** 20 else INFINITY)
    cdef f64s underflow = f64_all(2.0 ** -100)
    cdef int v
    for v in range(n_vectors):
        sums[v] = sizes[v] = f32_all(0)
    for i in range(cells.count):
        prefetch(table + cells.columns[i + lead] * step)
        x = f32_all(<float>cells.values[i])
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


cdef inline void multiply_coarsely(
    const Centres *centres, Cells cells, Py_ssize_t lead, double *products, double *errors
) noexcept nogil:
    """Write each product and a bound on its error, and up to a vector of padding.

    Table rows are asked for `lead` cells ahead.
    """
    cdef Py_ssize_t first, left
    for first from 0 <= first < centres.n_centres by COARSE_VECTORS * F32_LANES:
        left = centres.n_centres - first
        if left > 3 * F32_LANES:
            multiply_vectors(4, centres, cells, lead, first, products, errors)
        elif left > 2 * F32_LANES:
            multiply_vectors(3, centres, cells, lead, first, products, errors)
        elif left > F32_LANES:
            multiply_vectors(2, centres, cells, lead, first, products, errors)
        else:
            multiply_vectors(1, centres, cells, lead, first, products, errors)
