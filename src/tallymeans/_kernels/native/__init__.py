"""The compiled kernels: typed Cython over the vector primitives of `simd/simd.h`.

    simd/     vectors as wide as the instruction set that is being compiled for
    read/     checked pointers, and rows of any dtype and layout as float64
    terms/    sums over columns of a term in a value and a table: scores and distances alike
    bayes/    tallies by class, scores, and decisions
    kmeans/   dense/, sparse/, seeding/, refine/ and search/
    text/     from characters to counted words
    runtime/  processor detection, waiting, and Python objects

A `.pyx` is a module of kernels, with a twin in the same place under `python/`; `cpu` and
`conversion` only serve the others. A `.pxd` holds inline code that modules share, and an
`__init__.pxd` is its folder's overview. Meson builds a module once for each instruction set, as
`count_avx2` and so on, or once for all, as `words_any`.

A kernel first opens its arguments, holding the GIL, and then loops without it. In its docstring, n
is the block's rows, d its columns, and k the classes or centres. Arrays are C-contiguous float64
unless it says otherwise; labels are int32.
"""
