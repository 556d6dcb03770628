"""What a person waits for: whole commands, and single answers in a running process."""

import copy
import io
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import eigenlens as el
from benchmarks._data import data_folder, faces, orl
from benchmarks._timing import duration, print_header, print_row, timed

COMMAND = [sys.executable, "-m", "eigenlens"]


def _run(arguments, cache=None):
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    return timed(
        partial(
            subprocess.run, [*COMMAND, *arguments], env=environment, check=True, capture_output=True
        )
    )[0]


def commands():
    print_header("Whole commands", "Command", "First run, compiling", "Later runs")
    data = data_folder()
    with tempfile.TemporaryDirectory() as folder:
        model, photo = Path(folder, "model"), data / "orl/test/s1/6.pgm"
        portraits = sorted((data / "lfw/test/p01").iterdir())
        for name, arguments in {
            "`--help`": ["--help"],
            "`train`, ORL, `2dpca`": [
                "train",
                data / "orl/train",
                "-o",
                model,
                "--recipe",
                "2dpca",
            ],
            "`predict`, one crop, `2dpca`": ["predict", model, photo],
            "`train`, ORL": ["train", data / "orl/train", "-o", model],
            "`predict`, one crop": ["predict", model, photo],
            "`predict`, one full photo": [
                "predict",
                model,
                portraits[0],
            ],
            "`detect`, one photo": ["detect", portraits[0]],
            "`verify`": ["verify", *portraits[:2]],
            "`evaluate`, ORL": ["evaluate", data / "orl/train", "--test", data / "orl/test"],
            "`train`, KTH-TIPS": ["train", data / "kth-tips/train", "-o", model],
            "`train`, LFW, with detection": ["train", data / "lfw/train", "-o", model],
            "`train`, 60 good screws": ["train", data / "defects/screw", "-o", model],
            "`sort`, 240 photos": ["sort", data / "lfw/test"],
            "`features`, KTH-TIPS": ["features", data / "kth-tips/test", "-o", f"{model}.npz"],
        }.items():
            with tempfile.TemporaryDirectory() as cache:
                first = _run(arguments, cache)
                print_row(
                    name, duration(first), duration(min(_run(arguments, cache) for _ in range(3)))
                )


def _median(work, repeats):
    work()
    return duration(np.median([timed(work)[0] for _ in range(repeats)]))


def _photo(size, columns):
    """A JPEG of real photos side by side, with ``columns`` faces or more."""
    paths = sorted((data_folder() / "lfw/test").glob("*/*.jpg"))[::5]
    canvas, side = Image.new("RGB", size), size[0] // columns
    for index in range(columns * -(-size[1] // side)):
        canvas.paste(
            Image.open(paths[index]).resize((side, side)),
            (index % columns * side, index // columns * side),
        )
    file = io.BytesIO()
    canvas.save(file, "JPEG", quality=92)
    return file.getvalue()


@contextmanager
def _serving(model):
    with tempfile.TemporaryDirectory() as folder:
        el.save(model, Path(folder, "model"))
        with subprocess.Popen(
            [*COMMAND, "serve", Path(folder, "model"), "--port", "0"],
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                yield next(
                    match[0] for line in server.stderr if (match := re.search(r"http://\S+", line))
                )
            finally:
                server.terminate()


def answers():
    print_header("`faces` in a running process, median times", "Work", "Time")
    images, labels = orl()
    model = el.recipe("faces").fit(images[:200], labels[:200])
    print_row("Answer a cropped photo", _median(partial(el.identify, model, images[300]), 200))
    for columns, what in ((1, "one face"), (4, "12 faces")):
        photo = _photo((4000, 3000), columns)
        seconds = _median(lambda p=photo: el.identify(model, io.BytesIO(p)), 5)
        print_row(f"Decode and answer 12 megapixels, {what}", seconds)
    with _serving(model) as address:
        frame = _photo((640, 480), 1)
        post = partial(urllib.request.urlopen, f"{address}api/predict", frame)
        print_row("Answer a 640 x 480 frame over HTTP", _median(lambda: post().read(), 30))
    crops = faces(1005, (80, 64))[0]
    gallery = el.recipe("faces").fit(crops[:1000], np.arange(1000) // 5)
    print_row(
        "Add a person to 1,000 photos",
        _median(lambda: el.add(copy.deepcopy(gallery), 200, crops[1000:]), 5),
    )


def interfaces():
    """One picture of each recipe's own set, and 12 megapixels that are tiled with such pictures."""
    print_header("From a JPEG to its answer", "Recipe", "Picture", "Python", "HTTP", "Command")
    for recipe, training, pictures in (
        ("faces", "lfw/train", "lfw/test/p01/*"),
        ("attribute", "fairface/test", "fairface/train/*/*"),
        ("2dpca", "orl/train", "orl/test/*/*"),
        ("texture", "eurosat/train", "eurosat/test/*/*"),
        ("defects", "defects/fabric", "defects/fabric/test/good/*"),
        ("segments", "segments/alloy/train", "segments/alloy/test/images/*"),
    ):
        model = el.train(data_folder() / training, recipe)
        small = Image.open(min(data_folder().glob(pictures)))
        # A photo has one large face, and a surface keeps its scale.
        large = small.resize((4000, 3000))
        if recipe in ("texture", "defects", "segments"):
            for x, y in product(range(0, 4000, small.width), range(0, 3000, small.height)):
                large.paste(small, (x, y))
        with tempfile.TemporaryDirectory() as folder, _serving(model) as address:
            el.save(model, saved := Path(folder, "model"))
            for picture in small, large:
                picture.save(file := Path(folder, "picture.jpg"), quality=92)
                post = partial(urllib.request.urlopen, f"{address}api/predict", file.read_bytes())
                print_row(
                    f"`{recipe}`",
                    "{} x {}".format(*picture.size),
                    _median(partial(el.identify, model, file), 5),
                    _median(lambda post=post: post().read(), 5),
                    _median(partial(_run, ["predict", saved, file]), 3),
                )
