"""What is built round plain LBP: its variants, histograms, textures and preprocessing."""

from functools import partial

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

import eigenlens as el
from benchmarks._data import faces, large_image, load, orl
from benchmarks._timing import (
    agreement,
    duration,
    print_header,
    print_race,
    print_race_header,
    print_row,
    race,
)


def _riu2_codes(images):
    scales = (8, 1), (16, 2), (24, 3)
    return [local_binary_pattern(i, *scale, "uniform") for i in images for scale in scales]


@el.use_jobs(1)
def texture():
    print_race_header("`TextureDescriptor`, one thread", "scikit-image")
    for name, images in (
        ("100 KTH-TIPS images", load("kth-tips/train")[0][:100]),
        ("2000 x 2000", [large_image()]),
    ):
        times = race(
            partial(el.TextureDescriptor().transform, images), partial(_riu2_codes, images)
        )
        print_race(name, *times[:2])


@el.use_jobs(1)
def variants():
    inputs = {"400 faces": orl()[0], "2000 x 2000": large_image()}
    print_header("Variants at (8, 1), one thread", "Work", "In multiples of", *inputs)
    plain = partial(el.lbp_histograms, mapping="u2")
    scales = partial(plain, radius=[1, 2, 3], smoothing=[0, 1, 1.5])
    for name, work, unit, base in (
        ("`ltp`", el.ltp, "`lbp`", el.lbp),
        ("`clbp`", el.clbp, "`lbp`", el.lbp),
        ("`local_variance`", el.local_variance, "`lbp`", el.lbp),
        (
            "Histograms at radii 1, 2 and 3, smoothed by 0, 1 and 1.5",
            scales,
            "One plain one",
            plain,
        ),
    ):
        times = (
            race(partial(work, images), partial(base, images))[:2] for images in inputs.values()
        )
        print_row(name, unit, *(f"{own / plain:.1f} ({duration(own)})" for own, plain in times))


def _each(work, images, *arguments, **options):
    return np.stack([work(image, *arguments, **options) for image in images])


@el.use_jobs(1)
def preprocessing():
    print_race_header("A stack, one thread", "OpenCV")
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    for images in orl()[0], faces(2000, (224, 224))[0]:
        name = "{:,} of {} x {}".format(*images.shape)
        ours, peer, *results = race(
            partial(el.Equalize().transform, images), partial(_each, cv2.equalizeHist, images)
        )
        agreement(*results, 1, "pixels")
        print_race(f"`Equalize`, {name}", ours, peer)
        for method in ("INTER_AREA", "INTER_LINEAR"):
            ours, peer, small, theirs = race(
                partial(el.Resize(64).fit(images).transform, images),
                partial(_each, cv2.resize, images, (64, 64), interpolation=getattr(cv2, method)),
            )
            agreement(np.abs(small - theirs.astype(int)) <= 12, True, 0.95, "pixels, within 12,")
            print_race(f"`Resize(64)`, {name}, against `{method}`", ours, peer)
    cv2.setNumThreads(threads)
