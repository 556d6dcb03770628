"""Checks the CUDA path against the CPU on a real GPU, and times both. It needs no data."""

import argparse
from functools import partial
from time import perf_counter

import cupy as cp
import numpy as np

import eigenlens as el

rng = np.random.default_rng(0)


def require(condition, what):
    if not condition:
        raise SystemExit(f"The GPU and the CPU disagree: {what}")


def on_both(work):
    return work(device="cuda"), work(device="cpu")


def decaying_rows(n_rows, n_columns):
    """Variances that fall as those of faces do."""
    rows = rng.standard_normal((n_rows, n_columns), np.float32)
    rows /= np.arange(1, n_columns + 1, dtype=np.float32) ** 0.7
    return rows


def check():
    noise = rng.integers(0, 256, (3, 211, 317), np.uint8)
    for images in (
        noise,
        noise // 86,
        noise.astype("u2") * 257,
        (noise // 64) / 10,
        (noise / 7).astype("f4"),
    ):
        for points, radius, ties in (
            (8, 1, "set"),
            (16, 2, "strict"),
            (11, 2.5, "set"),
            (32, 4, "set"),
        ):
            for mapping in ("none", "ri", "u2", "riu2"):
                codes = on_both(partial(el.lbp, images, points, radius, mapping, ties=ties))
                require(
                    np.array_equal(*codes),
                    f"codes of {images.dtype}, {points}, {radius}, {mapping}",
                )
    for options in (
        {"norm": "count"},
        {"n_points": 16, "mapping": "ri"},
        {"mask": noise[0] > 99, "pyramid": True},
    ):
        require(
            np.array_equal(*on_both(partial(el.lbp_histograms, noise, grid=3, **options))),
            "histograms",
        )
    require(
        np.array_equal(el.lbp(cp.asarray(noise)[:, ::-1]).get(), el.lbp(noise[:, ::-1])),
        "resident codes",
    )

    images, labels = rng.integers(0, 256, (60, 56, 46), np.uint8), np.arange(60) % 6
    for name in ("lbph", "2dpca", "eigenfaces", "lbp-pca-svm", "faces", "attribute", "texture"):
        models = (
            el.use_device(el.recipe(name, detect=False), device) for device in ("cuda", "cpu")
        )
        ours, expected = (
            model.fit(images[:48], labels[:48]).decision_function(images[48:]) for model in models
        )
        require(
            np.allclose(ours, expected, atol=0.02 * np.abs(expected).max()), f"scores of {name}"
        )
    print("Codes and histograms are equal bit for bit, and the recipes agree.")


def best_time(work):
    times = []
    for _ in range(4):  # the first call compiles
        start = perf_counter()
        result = work()
        cp.cuda.Device().synchronize()
        times.append(perf_counter() - start)
    return min(times[1:]), result


def compare(name, make, data, agree):
    """``make(device)`` gives the function to time on ``data``."""
    cpu, expected = best_time(partial(make("cpu"), data))
    work = make("cuda")
    moved, result = best_time(partial(work, data))
    resident = best_time(partial(work, cp.asarray(data)))[0]
    require(agree(result, expected), name)
    on_gpu = (f"{seconds * 1e3:.1f} ({cpu / seconds:.1f}x)" for seconds in (moved, resident))
    print(f"| {name} | {cpu * 1e3:.1f} | {' | '.join(on_gpu)} |")
    return resident


def time_all():
    print("\n| Work | CPU, ms | GPU with transfers, ms | GPU resident, ms |\n|---|---|---|---|")
    image = rng.integers(0, 256, (32768, 32768), np.uint8)
    seconds = compare(
        "LBP (8, 1), 1 gigapixel", lambda d: partial(el.lbp, device=d), image, np.array_equal
    )

    describe = partial(el.lbp_histograms, grid=8, norm="count")
    faces = rng.integers(0, 256, (100_000, 112, 92), np.uint8)
    compare(
        "Histograms, 100,000 faces", lambda d: partial(describe, device=d), faces, np.array_equal
    )
    gallery = describe(faces)

    def search(device):
        return (
            el.NearestNeighbor("chi2", device=device).fit(gallery, np.arange(len(gallery))).predict
        )

    compare(
        "`lbph` search of 100,000, 256 probes", search, describe(faces[:256] | 1), np.array_equal
    )
    compare(
        "PCA(0.9), 50,000 x 4,096",
        lambda device: lambda rows: el.PCA(0.9, device=device).fit(rows).explained_variance_,
        decaying_rows(50_000, 4096),
        lambda ours, theirs: len(ours) == len(theirs) and np.allclose(ours, theirs, 1e-4, 0),
    )
    print(f"\nResident LBP: {image.size / seconds / 1e9:.0f} gigapixels a second.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-only", action="store_true", help="skip the timings")
    check_only = parser.parse_args().check_only
    print(cp.cuda.runtime.getDeviceProperties(0)["name"].decode(), "with CuPy", cp.__version__)
    check()
    if not check_only:
        time_all()
