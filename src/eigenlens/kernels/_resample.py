"""Bilinear resampling of 8-bit images, to the same bits as Pillow's of rows and then columns."""

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._compile import kernel

BITS = 22  # of a weight
u32, u64 = np.uint32, np.uint64


@kernel
def resample(
    images: Array, across: Array, down: Array, narrow: Array, sums: Array, out: Array
) -> None:
    """Filter rows into ``narrow``, then its columns.

    A table has, for each output pixel, its first source pixel and the weights from there on.
    """
    last, half = images.shape[1] - 1, u32(1 << (BITS - 1))
    for index in range(len(images)):
        image = images[index]
        for top in range(0, last + 1, 4):  # four rows share the loading of each weight
            y0, y1, y2, y3 = (
                u64(top),
                u64(min(top + 1, last)),
                u64(min(top + 2, last)),
                u64(min(top + 3, last)),
            )
            for x in range(u64(len(across))):
                a = b = c = d = u64(half)
                at = u64(across[x, 0]) - u64(1)
                for tap in range(u64(1), u64(across.shape[1])):
                    weight = u64(across[x, tap])
                    a += weight * image[y0, at + tap]
                    b += weight * image[y1, at + tap]
                    c += weight * image[y2, at + tap]
                    d += weight * image[y3, at + tap]
                narrow[y0, x], narrow[y1, x] = a >> u64(BITS), b >> u64(BITS)
                narrow[y2, x], narrow[y3, x] = c >> u64(BITS), d >> u64(BITS)
        for y in range(len(down)):
            for tap in range(1, down.shape[1]):
                line, share = narrow[down[y, 0] + tap - 1], down[y, tap]
                for x in range(u64(len(sums))):
                    sums[x] = u32(u32(share * line[x]) + (sums[x] if tap > 1 else half))
            target = out[index, y]
            for x in range(u64(len(sums))):
                target[x] = sums[x] >> BITS
