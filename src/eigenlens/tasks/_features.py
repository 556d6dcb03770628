"""Writes the features that a recipe's classifier would see."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from sklearn.pipeline import Pipeline

import eigenlens as el
from eigenlens._answer import Answer, Box
from eigenlens._files import PathLike, check_writable, write_atomically
from eigenlens._messages import InputError, NoFaceError, SettingError
from eigenlens._types import Array
from eigenlens.io._dataset import Data, Dataset, is_unlabelled, read_dataset
from eigenlens.io._label_file import csv_line
from eigenlens.io._pictures import Pictures
from eigenlens.model._fit import read_all
from eigenlens.model._intake import Region, caching_searches, report, with_sources
from eigenlens.model._model import Model
from eigenlens.model._stream import Stream
from eigenlens.recipes._blueprint import Blueprint, apply_settings
from eigenlens.recipes._recipes import face_describer
from eigenlens.tasks._sort import distinct_pictures

MAX_CSV_VALUES = 20_000_000
_BOX = ["x", "y", "width", "height"]
_INDEX_HEADERS = tuple(csv_line(["path", *rest]).encode() for rest in (["label"], _BOX))
_BEGINNINGS = {
    ".npz": (b"PK",),
    ".npy": (npy.MAGIC_PREFIX,),
    ".csv": tuple(header[:-1] + b',"f0"' for header in _INDEX_HEADERS),
}

Index = dict[str, Array]
"""What says which row is which: "paths", and "labels" or "boxes"."""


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


def _write_table(file: IO[bytes], index: Index, stream: Stream | None) -> None:
    names = [f"f{number}" for number in range(stream.example.size)] if stream else []
    batches = _rows(stream) if stream else [np.empty((len(index["paths"]), 0))]
    rows = (row.tolist() for batch in batches for row in batch)
    heads = _BOX if "boxes" in index else ["label"]
    cells = index["boxes"] if "boxes" in index else index["labels"][:, None]
    file.write(csv_line(["path", *heads, *names]).encode())
    for path, own, row in zip(index["paths"].tolist(), cells.tolist(), rows, strict=True):
        file.write(csv_line([path, *own, *row]).encode(errors="backslashreplace"))


def _write(target: Path, index: Index, stream: Stream) -> None:
    suffix = target.suffix.lower()
    if suffix == ".csv" and len(stream) * stream.example.size > MAX_CSV_VALUES:
        raise InputError(
            f"{target}: a CSV takes up to {MAX_CSV_VALUES:,} values. Write .npz instead."
        )
    with write_atomically(target) as file:
        if suffix == ".csv":
            _write_table(file, index, stream)
        elif suffix == ".npy":
            _write_matrix(file, stream)
            with write_atomically(f"{target}.labels.csv") as beside:
                _write_table(beside, index, None)
        else:
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open("features.npy", "w", force_zip64=True) as member:
                    _write_matrix(member, stream)
                for key, column in index.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        npy.write_array(member, column)


def _check_outputs(target: Path, source: Path | None) -> None:
    """Only what an earlier run wrote is ever replaced, and not even that if it is being read."""
    if (suffix := target.suffix.lower()) not in _BEGINNINGS:
        raise SettingError(f"{target}: the name must end in .npz, .npy or .csv.")
    index = {Path(f"{target}.labels.csv"): _INDEX_HEADERS} if suffix == ".npy" else {}
    for output, beginnings in ({target: _BEGINNINGS[suffix]} | index).items():
        check_writable(output)
        if not (output.exists() and output.stat().st_size):
            continue
        if source and source.exists() and output.samefile(source):
            raise InputError(f"{output}: is the input, so it was left alone. Choose another name.")
        with output.open("rb") as file:
            if not file.read(64).startswith(beginnings):
                raise InputError(f"{output}: exists and holds other data, so it was left alone.")
        if not target.exists():
            raise InputError(
                f"{output}: may be a label file of yours, so it was left alone. Move it."
            )


@caching_searches
def _of_images(data: Dataset, blueprint: Blueprint, skip_bad: bool) -> tuple[Index, Stream]:
    pictures, every = Pictures.of(data.paths), np.arange(len(data))
    if isinstance(blueprint.recipe, str):
        model = blueprint.start(pictures, blueprint.pick(pictures, data.labels))
        steps = model.chain[:-1]
        reading = read_all(model, pictures, data.labels, skip_bad, steps, len(data), every)
        stream = reading.fit(steps, every)
    else:
        reading = read_all(model := Model.of(blueprint.recipe), pictures, data.labels, skip_bad)
        stream = reading.describe(model, reading.require_usable(every))
    data = data.take(reading.usable(every))
    return {"paths": data.paths.astype(str), "labels": np.array(data.labels.tolist())}, stream


def _face_describer(blueprint: Blueprint) -> Model:
    if not isinstance(blueprint.recipe, str):
        return Model.of(blueprint.recipe)
    if blueprint.recipe not in ("auto", "faces", "attribute") or blueprint.detect is False:
        raise InputError(
            "Images without labels get the features of their faces: use the recipe faces or "
            "attribute, with detection, or a saved model. Or put them in a subfolder, as one label."
        )
    step = el.LandmarkPatterns() if blueprint.recipe == "attribute" else el.FaceEmbedding()
    apply_settings(model := face_describer(step), blueprint.settings or {})
    return model


def _describe_batch(model: Model, pictures: Pictures) -> tuple[list[Answer], list[Region]]:
    """An answer for each region, and each picture's region if that is empty."""
    found = model.intake().read(pictures)
    for regions in found:
        if (whole := regions[0].picture) and not regions[0].box:
            regions[0] = regions[0]._replace(box=Box(0, 0, *whole.size[::-1]))
    answers = Model(model.chain[:-1] if model.has_head else model.chain).answer(found)
    empty = [Region(None) if regions[0].picture else regions[0] for regions in found]
    return with_sources(answers, found, pictures), empty


def _of_faces(folder: PathLike, model: Model, skip_bad: bool) -> tuple[Index, Stream]:
    pictures, length = distinct_pictures(folder), model.batch_length
    batches = list(pictures.in_batches("Finding faces", _describe_batch, model, length))
    report(pictures.names, [region for _, own in batches for region in own], skip_bad)
    if not (faces := [answer for own, _ in batches for answer in own if answer.box]):
        raise NoFaceError(f"{folder}: no face was found.")
    index = {"paths": np.array([f.path for f in faces]), "boxes": np.array([f.box for f in faces])}
    return index, Stream([face.features for face in faces])


def write_features(
    data: Data,
    output: PathLike,
    recipe: str | Pipeline = "auto",
    *,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    every_face: bool = False,
) -> tuple[int, int]:
    """Write one row of features for each image: the input of a recipe's classifier.

    A folder of images without labels gets a row for each face, by default its embedding, with
    ``boxes`` in the place of ``labels``.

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
    every_face : bool, default False
        Take a folder for one without labels, even if it has subfolders.

    Returns
    -------
    (n_rows, n_features)

    Examples
    --------
    >>> import eigenlens as el
    >>> el.write_features(sample_folder / "test", sample_folder / "features.npz", "lbph")
    (24, 16384)
    """
    target, blueprint = Path(output), Blueprint(recipe, settings, detect, device)
    if isinstance(data, str | os.PathLike) and (every_face or is_unlabelled(data)):
        _check_outputs(target, None)
        index, stream = _of_faces(data, _face_describer(blueprint), skip_bad)
    else:
        _check_outputs(target, (dataset := read_dataset(data)).source)
        index, stream = _of_images(dataset, blueprint, skip_bad)
    _write(target, index, stream)
    return len(stream), stream.example.size
