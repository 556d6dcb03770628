"""What is built round plain LBP: its variants, histograms, textures and preprocessing."""

from functools import partial

import cv2
import numpy as np
from skimage.feature import local_binary_pattern
from skimage.measure import regionprops
from skimage.segmentation import expand_labels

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


def _cells(shape, count=1000, radius=24):
    """Round regions that touch here and there, and cover about a third of 2000 x 2000."""
    seeds = np.zeros(shape, np.int32)  # the type that scikit-image's `label` gives
    seeds.flat[np.random.default_rng(0).choice(seeds.size, count, False)] = range(1, count + 1)
    return expand_labels(seeds, radius)


def _counts(codes, n_bins):
    return np.bincount(codes.astype(np.intp), minlength=n_bins)


def _from_whole_codes(image, labels, n_points, radius):
    codes = local_binary_pattern(image, n_points, radius, "uniform")
    return np.array([_counts(codes[r.slice][r.image], n_points + 2) for r in regionprops(labels)])


def _from_codes_of_boxes(image, labels, n_points, radius):
    """Spares the background, so it is the faster way where that is most of the picture."""
    rows = []
    for region in regionprops(labels):
        box = tuple(slice(max(s.start - radius, 0), s.stop + radius) for s in region.slice)
        codes = local_binary_pattern(image[box], n_points, radius, "uniform")
        rows.append(_counts(codes[labels[box] == region.label], n_points + 2))
    return np.array(rows)


@el.use_jobs(1)
def regions():
    print_race_header("Histograms of 1,000 regions, one thread", "scikit-image")
    image = large_image()
    for name, reach in ("cells on a background", 24), ("regions that fill the picture", 2000):
        labels = _cells(image.shape, radius=reach)
        for scale in (8, 1), (16, 2):
            ours, peer, counts, theirs = race(
                partial(el.lbp_histograms, image, *scale, "riu2", norm="count", regions=labels),
                partial(_from_whole_codes, image, labels, *scale),
                partial(_from_codes_of_boxes, image, labels, *scale),
            )
            agreement(counts.sum(1), theirs.sum(1), 1, "areas")
            # The two differ at the picture's edge, and where rounding decides a tie.
            moved = np.abs(counts - theirs).sum(1) / 2 / theirs.sum(1)
            agreement(moved < 0.02, True, 0.95, "histograms, within 2% of their pixels,")
            print_race(f"2000 x 2000 at {scale}, {name}", ours, peer)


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
