"""The check that lets every other kernel trust a CSR matrix's indices."""

import numpy as np

from tallymeans._kernels.shared.blocks import Sparse, cells


def inspect(block: Sparse) -> tuple[bool, bool]:
    """Whether any index is outside the matrix, and failing that whether any row repeats one."""
    rows, columns, _ = cells(block)
    if np.any((columns < 0) | (columns >= block.n_columns)):
        return True, False
    return False, len(np.unique(rows * block.n_columns + columns)) < len(rows)
