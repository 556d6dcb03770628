"""Writes the features that a recipe's classifier would see."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError, SettingError
from eigenlens._files import PathLike, check_writable, write_atomically
from eigenlens._types import Array
from eigenlens.io._csv import csv_line
from eigenlens.io._dataset import Dataset, read_dataset
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model, require_usable
from eigenlens.model.recipes._blueprint import Blueprint
from eigenlens.model.streams._reading import read_all
from eigenlens.model.streams._stream import Stream

MAX_CSV_VALUES = 20_000_000
_INDEX_HEADER = csv_line(["path", "label"]).encode()
_BEGINNINGS = {".npz": b"PK", ".npy": npy.MAGIC_PREFIX, ".csv": _INDEX_HEADER[:-1] + b',"f0"'}


def _rows(stream: Stream) -> Iterator[Array]:
    for batch in stream.batches("Writing features"):
        yield np.asarray(batch).reshape(len(batch), -1)


def _write_matrix(file: IO[bytes], stream: Stream) -> None:
    # Counts may need a wider type in a later batch than in the first.
    dtype = np.promote_types(stream.example.dtype, np.float32)
    shape = len(stream), stream.example.size
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for rows in _rows(stream):
        file.write(rows.astype(dtype, copy=False).tobytes())


def _write_table(file: IO[bytes], data: Dataset, stream: Stream | None) -> None:
    names = [f"f{index}" for index in range(stream.example.size)] if stream else []
    batches = _rows(stream) if stream else [np.empty((len(data), 0))]
    rows = (row.tolist() for batch in batches for row in batch)
    file.write(csv_line(["path", "label", *names]).encode())
    for path, label, row in zip(data.paths, data.labels, rows, strict=True):
        file.write(csv_line([path, label, *row]).encode(errors="backslashreplace"))


def _check_outputs(target: Path, data: Dataset) -> None:
    """Only what an earlier run wrote is ever replaced, and not even that if it is being read."""
    if (suffix := target.suffix.lower()) not in _BEGINNINGS:
        raise SettingError(f"{target}: the name must end in .npz, .npy or .csv.")
    index = {Path(f"{target}.labels.csv"): _INDEX_HEADER} if suffix == ".npy" else {}
    for output, beginning in ({target: _BEGINNINGS[suffix]} | index).items():
        check_writable(output)
        if not (output.exists() and output.stat().st_size):
            continue
        if data.source and data.source.exists() and output.samefile(data.source):
            raise InputError(f"{output}: is the input, so it was left alone. Choose another name.")
        with output.open("rb") as file:
            if file.read(len(beginning)) != beginning:
                raise InputError(f"{output}: exists and holds other data, so it was left alone.")
        if not target.exists():
            raise InputError(
                f"{output}: may be a label file of yours, so it was left alone. Move it."
            )


def write_features(
    data: PathLike | Dataset,
    output: PathLike,
    recipe: str | Pipeline = "auto",
    *,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str | None = None,
) -> tuple[int, int]:
    """Write one row of features for each image: the input of a recipe's classifier.

    Parameters
    ----------
    data, settings, detect, skip_bad, device
        As for `train`.
    output : path
        ``.npz`` holds ``features``, ``paths`` and ``labels``. ``.npy`` holds the features, with
        the paths and labels beside it in ``NAME.npy.labels.csv``. ``.csv`` holds all three, up to
        20 million values.
    recipe : str or Pipeline, default "auto"
        A recipe, whose projections are then fitted on ``data``; or a fitted model.

    Returns
    -------
    (n_images, n_features)

    Examples
    --------
    >>> import eigenlens as el
    >>> el.write_features(sample_folder / "test", sample_folder / "features.npz", "lbph")
    (24, 16384)
    """
    target = Path(output)
    dataset = read_dataset(data)
    _check_outputs(target, dataset)
    pictures, every = Pictures.of(dataset.paths), np.arange(len(dataset))
    if isinstance(recipe, str):
        blueprint = Blueprint(recipe, settings, detect, device)
        model = blueprint.start(pictures, blueprint.pick(pictures, dataset.labels))
        reading = read_all(model, dataset, skip_bad, model.chain[:-1], len(dataset))
        stream = reading.fit(model.chain[:-1], every)
    else:
        reading = read_all(model := Model.of(recipe), dataset, skip_bad)
        require_usable(dataset.labels, reading.faults == "")
        stream = reading.describe(model, reading.usable(every))
    dataset = dataset.take(reading.usable(every))
    suffix = target.suffix.lower()
    if suffix == ".csv" and len(stream) * stream.example.size > MAX_CSV_VALUES:
        raise InputError(
            f"{output}: a CSV takes up to {MAX_CSV_VALUES:,} values. Write .npz instead."
        )
    with write_atomically(target) as file:
        if suffix == ".csv":
            _write_table(file, dataset, stream)
        elif suffix == ".npy":
            _write_matrix(file, stream)
            with write_atomically(f"{target}.labels.csv") as index:
                _write_table(index, dataset, None)
        else:
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open("features.npy", "w", force_zip64=True) as member:
                    _write_matrix(member, stream)
                for key, column in (("paths", dataset.paths), ("labels", dataset.labels)):
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        npy.write_array(member, column.astype(str))
    return len(stream), stream.example.size
