"""The public pictures that weights may be trained on, and the parts that are kept back."""

import csv
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parent.parent
# `faceless` is sorted by kind. The gap is wider than any kind, so none is on both sides.
_THINGS_TRAINED, _THINGS_KEPT = slice(2160), slice(2200, None)


def data_folder():
    if "EIGENLENS_DATA" not in os.environ:
        sys.exit(
            "Set EIGENLENS_DATA to the folder of sets that docs/reference/benchmarks.md lists."
        )
    return Path(os.environ["EIGENLENS_DATA"]).resolve()


def read_grey(path):
    with Image.open(path) as picture:
        return picture.convert("L")


def read_rows(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def table(file):
    """The rows of a CSV file, with whole paths."""
    file = data_folder() / file
    return [row | {"path": file.parent / row["path"]} for row in read_rows(file)]


def wide_faces(*, kept_back=False):
    """Rows of `fairface-wide`. One in five is kept back, for measuring."""
    rows = table("fairface-wide/labels.csv")
    return [row for index, row in enumerate(rows) if (index % 5 == 0) == kept_back]


def things(*, kept_back=False):
    paths = sorted((data_folder() / "faceless").glob("*.jpg"))
    return paths[_THINGS_KEPT if kept_back else _THINGS_TRAINED]


def model_labels(name, kind):
    """By path: each image's "landmarks", 41 points as (x, y, depth), or its "embeddings"."""
    folder = data_folder() / name
    with np.load(folder / "model-labels.npz") as labels:
        paths = [folder / path for path in labels["paths"]]
        return dict(zip(paths, labels[kind].astype(float), strict=True))
