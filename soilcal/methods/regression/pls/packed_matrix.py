"""A symmetric sub-matrix, packed so that a product with it reads each pair of bands once.

It is padded with zeros to a multiple of eight. A row runs to the end of its 8 x 8 diagonal block.
Those blocks are halved, since a product uses every stored value for its mirror image too.
"""

import numpy as np

from soilcal.core.numerics.arrays import Floats, Ints, kernel
from soilcal.core.numerics.simd import (
    WIDTH,
    broadcast,
    load_vector,
    make_aligned_zeros,
    multiply_add,
    pad_length,
    store_vector,
    sum_lanes,
)


@kernel
def gather_padded(vector: Floats, bands: Ints) -> Floats:
    gathered = make_aligned_zeros(1, pad_length(len(bands)))[0]
    for index in range(len(bands)):
        gathered[index] = vector[bands[index]]
    return gathered


@kernel
def allocate_packed(bands: int) -> Floats:
    return make_aligned_zeros(1, pad_length(bands) * (pad_length(bands) + WIDTH) // 2)[0]


@kernel
def pack_submatrix(gram: Floats, bands: Ints, packed: Floats) -> Floats:
    start = 0
    for row in range(len(bands)):
        width, source, target = pad_length(row + 1), gram[bands[row]], packed[start:]
        for column in range(np.uint64(width - WIDTH)):
            target[column] = source[np.uint64(bands[column])]
        for column in range(width - WIDTH, min(width, len(bands))):
            target[column] = 0.5 * source[bands[column]]
        start += width
    return packed


@kernel
def multiply_packed(packed: Floats, vector: Floats, product: Floats, reverse: bool) -> None:
    """Add `packed @ vector` to `product`, four rows and their mirrored columns per pass.

    Alternating `reverse` between calls starts each product on the rows that are still in cache.
    """
    for step in range(0, len(vector), 4):
        row = len(vector) - 4 - step if reverse else step
        width = pad_length(row + 1)
        start = width * (width - WIDTH) // 2 + row % WIDTH * width
        v0, v1 = broadcast(vector[row]), broadcast(vector[row + 1])
        v2, v3 = broadcast(vector[row + 2]), broadcast(vector[row + 3])
        s0 = s1 = s2 = s3 = broadcast(0.0)
        for column in range(0, width, WIDTH):
            offset, vector_lanes = start + column, load_vector(vector, column)
            g0, g1 = load_vector(packed, offset), load_vector(packed, offset + width)
            g2 = load_vector(packed, offset + 2 * width)
            g3 = load_vector(packed, offset + 3 * width)
            s0, s1 = multiply_add(g0, vector_lanes, s0), multiply_add(g1, vector_lanes, s1)
            s2, s3 = multiply_add(g2, vector_lanes, s2), multiply_add(g3, vector_lanes, s3)
            mirrored = multiply_add(g1, v1, multiply_add(g0, v0, load_vector(product, column)))
            store_vector(product, column, multiply_add(g3, v3, multiply_add(g2, v2, mirrored)))
        product[row] += sum_lanes(s0)
        product[row + 1] += sum_lanes(s1)
        product[row + 2] += sum_lanes(s2)
        product[row + 3] += sum_lanes(s3)


@kernel
def compute_quadratic_forms(packed: Floats, vectors: Floats) -> Floats:
    """Return v'Gv for each row of `vectors` (a multiple of 8 rows, one per SIMD lane)."""
    size, forms = vectors.shape[1], np.empty(len(vectors))
    by_band = make_aligned_zeros(size, WIDTH)
    for block_start in range(0, len(vectors), WIDTH):
        for lane in range(WIDTH):
            for band in range(size):
                by_band[band, lane] = vectors[block_start + lane, band]
        form, start = broadcast(0.0), 0
        for row in range(0, size, WIDTH):
            width = row + WIDTH
            rows = packed[start : start + WIDTH * width].reshape(WIDTH, width)
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast(0.0)
            for column in range(width):
                vector_lanes = load_vector(by_band, WIDTH * column)
                s0 = multiply_add(broadcast(rows[0, column]), vector_lanes, s0)
                s1 = multiply_add(broadcast(rows[1, column]), vector_lanes, s1)
                s2 = multiply_add(broadcast(rows[2, column]), vector_lanes, s2)
                s3 = multiply_add(broadcast(rows[3, column]), vector_lanes, s3)
                s4 = multiply_add(broadcast(rows[4, column]), vector_lanes, s4)
                s5 = multiply_add(broadcast(rows[5, column]), vector_lanes, s5)
                s6 = multiply_add(broadcast(rows[6, column]), vector_lanes, s6)
                s7 = multiply_add(broadcast(rows[7, column]), vector_lanes, s7)
            for offset, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                form = multiply_add(sums, load_vector(by_band, WIDTH * (row + offset)), form)
            start += WIDTH * width
        store_vector(forms, block_start, form)
    return 2 * forms
