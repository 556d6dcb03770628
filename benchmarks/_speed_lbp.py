"""LBP codes against scikit-image."""

import warnings
from functools import partial

import numpy as np
from skimage.feature import local_binary_pattern

import eigenlens as el
from benchmarks._data import large_image, orl
from benchmarks._timing import (
    agreement,
    best_time,
    duration,
    print_header,
    print_race,
    print_race_header,
    print_row,
    race,
)

METHODS = {"none": "default", "ri": "ror", "u2": "nri_uniform", "riu2": "uniform"}


def _times(images, points, radius, mapping, calls=1):
    stack = images.reshape(-1, *images.shape[-2:])

    def ours():
        return [el.lbp(images, points, radius, mapping, n_jobs=1) for _ in range(calls)][0]  # noqa: RUF015

    def peer():
        return [
            local_binary_pattern(i, points, radius, METHODS[mapping])
            for _ in range(calls)
            for i in stack
        ]

    our_time, peer_time, codes, theirs = race(ours, peer)
    # Borders differ by design, and scikit-image lets rounding decide exact ties.
    inner = np.s_[:, radius:-radius, radius:-radius]
    agreement(
        codes.reshape(stack.shape)[inner], np.stack(theirs[: len(stack)])[inner], 0.97, "codes"
    )
    return f"**{peer_time / our_time:.0f}x** ({duration(our_time / calls)})"


def codes():
    warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating")
    faces, large = orl()[0], large_image()
    print_header("LBP codes against scikit-image, one thread", "Points, radius; input", *METHODS)
    for points, radius in ((8, 1), (16, 2), (24, 3)):
        for name, images in (("400 faces", faces), ("2000 x 2000", large)):
            print_row(
                f"{points}, {radius}; {name}", *(_times(images, points, radius, m) for m in METHODS)
            )
    print_row("8, 1; one 64 x 64", _times(faces[0, 24:88, 14:78].copy(), 8, 1, "none", 100), *"---")
    for dtype in ("uint16", "float32", "float64"):
        print_row(f"8, 1; 2000 x 2000 {dtype}", _times(large.astype(dtype), 8, 1, "none"), *"---")


def threads():
    print_race_header("LBP (8, 1), two threads against one", "One thread")
    large = large_image(20)
    for name, images in (("1,600 faces", np.tile(orl()[0], (4, 1, 1))), ("4000 x 4000", large)):
        two, one, ours, theirs = race(
            *(partial(el.lbp, images, n_jobs=n) for n in (2, 1)), rounds=5
        )
        agreement(ours, theirs, 1, "codes")
        print_race(name, two, one)
    copy = best_time(large.copy, 0.5)[0]
    print(
        f"\nOne thread codes {large.size / one / 1e9:.2f} gigapixels a second and two code "
        f"{large.size / two / 1e9:.2f}; "
        f"one thread copies the same image at {large.size / copy / 1e9:.1f} GB/s."
    )
