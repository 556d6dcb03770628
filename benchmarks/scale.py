"""Time and memory on large jobs, each in a process of its own. Needs about 3 GB of disk."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, LocalCluster
from PIL import Image

import eigenlens as el
from benchmarks._data import data_folder, large_image
from benchmarks._timing import duration, print_header, print_row, timed
from benchmarks.accuracy import Quiet
from benchmarks.speed import run_sections

SCRATCH = tempfile.TemporaryDirectory(prefix="eigenlens-scale-")
FOLDER = Path(SCRATCH.name)
# The kernel's own record of the peak. getrusage would count this large parent's memory too.
PEAK = "print(next(l.split()[1] for l in open('/proc/self/status') if l.startswith('VmHWM')))"


def _measure(code):
    """Seconds and peak GiB of Python code in a new process."""
    command = [sys.executable, "-c", f"import numpy as np, eigenlens as el\n{code}\n{PEAK}"]
    seconds, output = timed(
        partial(subprocess.check_output, command, stderr=subprocess.DEVNULL, text=True)
    )
    return duration(seconds), f"{int(output.split()[-1]) / 2**20:.2f} GiB"


@cache
def _listing(copies):
    """FairFace's training set, and further copies of it, each cropped a little otherwise."""
    data = el.read_dataset(data_folder() / "fairface/train")
    if copies == 1:
        return list(zip(data.paths, data.labels, strict=True))
    rng, rows = np.random.default_rng(copies), []
    for index, (path, label) in enumerate(zip(data.paths, data.labels, strict=True)):
        box = (*rng.integers(0, 8, 2), *rng.integers(217, 225, 2))
        Image.open(path).resize((224, 224), box=box).save(
            target := FOLDER / f"{copies}-{index}.jpg"
        )
        rows.append((target, label))
    return _listing(copies - 1) + rows


def _label_file(rows):
    file = FOLDER / f"{len(rows)}.csv"
    file.write_text("\n".join(["path,label", *(f"{path},{label}" for path, label in rows)]))
    return file


def _train(recipe, copies):
    data, model = _label_file(_listing(copies)), FOLDER / "model"
    cost = _measure(f"el.save(el.train({str(data)!r}, {recipe!r}), {str(model)!r})")
    accuracy = el.evaluate_model(el.load(model), data_folder() / "fairface/test").accuracy.value
    print_row(f"`{recipe}`", f"{10_000 * copies:,}", *cost, f"{accuracy:.2%}")


def lbp_pca_svm():
    print_header("Training", "Recipe", "Images", "Time", "Peak memory", "Accuracy")
    for copies in (1, 10):
        _train("lbp-pca-svm", copies)


def attribute():
    print_header("Training", "Recipe", "Images", "Time", "Peak memory", "Accuracy")
    for copies in (1, 3):
        _train("attribute", copies)


def gallery():
    print_header(
        "`faces`, 5 crops a label", "Photos", "Training", "Peak memory", "`add`", "An answer"
    )
    probes = [el.read_image(path) for path in sorted((data_folder() / "lfw/test").glob("*/*"))[:40]]
    for copies in (1, 10):
        data = _label_file([(path, index // 5) for index, (path, _) in enumerate(_listing(copies))])
        cost = _measure(f"el.save(el.train({str(data)!r}, 'faces'), {str(FOLDER / 'gallery')!r})")
        model = el.load(FOLDER / "gallery")
        with el.use_jobs(1):
            answer = np.median([timed(partial(el.identify, model, probe))[0] for probe in probes])
            added = np.median([timed(partial(el.add, model, "new", p))[0] for p in probes[:3]])
        print_row(f"{10_000 * copies:,}", *cost, duration(added), duration(answer))


def large_texture():
    print_header("One PNG of 100 megapixels", "Work", "Time", "Peak memory")
    Image.fromarray(np.tile(large_image(), (5, 5))).save(
        file := FOLDER / "large.png", compress_level=1
    )
    el.save(el.train(data_folder() / "kth-tips/train", "texture"), model := FOLDER / "texture")
    print_row(
        "`texture`", *_measure(f"list(el.predict_files(el.load({str(model)!r}), {str(file)!r}))")
    )
    for pattern in ("completed", "variance"):
        count = (
            f"el.lbp_histograms(el.read_image({str(file)!r}), mapping='riu2', pattern={pattern!r})"
        )
        print_row(f"`{pattern}` histograms", *_measure(count))


def huge_image():
    print_header(
        "A histogram map of 32,000 x 32,000 pixels, patches of 64",
        "Stored as",
        "Time",
        "Peak memory",
    )
    np.save(file := FOLDER / "huge.npy", np.tile(large_image(), (16, 16)))
    zarr.create_array(store := str(FOLDER / "huge.zarr"), data=np.load(file), chunks=(2048, 2048))
    for name, opening in {
        "Memory-mapped `.npy`": f"image = np.load({str(file)!r}, mmap_mode='r')",
        "Zarr": f"import zarr; image = zarr.open({store!r})",
        "Dask over Zarr": f"import dask.array; image = dask.array.from_zarr({store!r})",
    }.items():
        print_row(name, *_measure(f"{opening}\nel.histogram_map(image, 64)"))


def cluster():
    print_header(
        "A local cluster of one-thread workers", "Work", "One worker", "Two workers", "Ratio"
    )
    training, tests = (
        el.read_dataset(data_folder() / "fairface" / half) for half in ("train", "test")
    )
    times = {}
    for n_workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with (
            LocalCluster(n_workers=n_workers, **options) as workers,
            Client(workers) as client,
            el.use_cluster(client),
        ):
            extract = partial(el.write_features, tests, FOLDER / "features.npy", "texture")
            el.write_features(
                tests.take(np.arange(64)), FOLDER / "features.npy", "texture"
            )  # each worker loads its kernels
            times[n_workers] = timed(extract)[0]
            remote = el.train(training, "lbp-pca-svm")
    print_row(
        "`texture` features of 2,000 images",
        *map(duration, times.values()),
        f"{times[1] / times[2]:.2f}x",
    )
    answers = [
        [a.label for a in el.predict_files(m, tests.paths)]
        for m in (remote, el.train(training, "lbp-pca-svm"))
    ]
    print(
        f"\n`lbp-pca-svm` trained there and here agrees on "
        f"{np.equal(*answers).mean():.2%} of 2,000 answers."
    )


if __name__ == "__main__":
    with el.listen(Quiet()):
        run_sections(
            {
                f.__name__: f
                for f in (lbp_pca_svm, attribute, gallery, large_texture, huge_image, cluster)
            },
            __doc__,
        )
