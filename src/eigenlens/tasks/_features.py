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
from eigenlens._progress import note
from eigenlens._types import Array
from eigenlens.io._csv import csv_line
from eigenlens.io._dataset import Dataset, read_dataset
from eigenlens.model.streams._fit import fit_steps, is_active
from eigenlens.model.streams._reading import read_all
from eigenlens.model.streams._stream import Stream
from eigenlens.tasks._train import pick_recipe, require_labels, start_model

MAX_CSV_VALUES = 20_000_000
_FEATURE_HEADER = csv_line(["path", "label", "f0"]).strip().encode()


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
    values = (
        (row.tolist() for rows in _rows(stream) for row in rows)
        if stream
        else ([] for _ in data.paths)
    )
    file.write(csv_line(["path", "label", *names]).encode())
    for path, label, row in zip(data.paths, data.labels, values, strict=True):
        file.write(csv_line([path, label, *row]).encode(errors="backslashreplace"))


def _check_output(output: Path) -> None:
    if output.suffix.lower() not in (".npz", ".npy", ".csv"):
        raise SettingError(f"{output}: the name must end in .npz, .npy or .csv.")
    check_writable(output)
    if output.suffix.lower() == ".csv" and output.exists():
        with output.open("rb") as file:
            if file.read(len(_FEATURE_HEADER)) not in (_FEATURE_HEADER, b""):
                raise InputError(f"{output}: exists and holds other data, so it was left alone.")


def write_features(
    data: PathLike | Dataset,
    output: PathLike,
    recipe: str | Pipeline = "auto",
    *,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str = "cpu",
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
    _check_output(target)
    dataset, model = read_dataset(data), recipe
    if isinstance(recipe, str):
        name, reason = pick_recipe(recipe, dataset)
        if reason:
            note(f"Picked the recipe {name}: {reason}")
        model = start_model(name, dataset.paths, settings, detect, device)
    assert isinstance(model, Pipeline)
    reading = read_all(dataset.paths, model, skip_bad)
    require_labels(dataset, reading.usable)
    dataset, stream = dataset.take(np.flatnonzero(reading.usable)), reading.stream
    steps = model.steps[reading.n_steps : -1]
    if isinstance(recipe, str):
        stream = fit_steps(steps, stream, dataset.labels.astype(str), dataset.paths.tolist())
    else:
        stream = stream.then(*(step.transform for _, step in steps if is_active(step)))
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
