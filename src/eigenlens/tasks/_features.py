"""Writes features: what a recipe's classifier would see, or the patterns of each region."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

import eigenlens as el
from eigenlens._answer import Box
from eigenlens._files import PathLike
from eigenlens._machine import count_jobs, map_parallel
from eigenlens._messages import InputError, NoFaceError, SettingError, note, option
from eigenlens._types import Array
from eigenlens.io._dataset import Data, is_unlabelled, read_dataset
from eigenlens.io._masks import Masks
from eigenlens.io._pictures import Pictures
from eigenlens.model._fit import read_all
from eigenlens.model._intake import Region, caching_searches, crops_in, report
from eigenlens.model._model import Model
from eigenlens.model._stream import Stream
from eigenlens.model._structure import own_steps
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.patterns._histograms import describe_regions
from eigenlens.ops.patterns._levels import Level, column_names
from eigenlens.ops.pixels._regions import measure_regions
from eigenlens.recipes._blueprint import Blueprint, apply_settings
from eigenlens.recipes._recipes import face_describer
from eigenlens.tasks._library import distinct_pictures
from eigenlens.tasks._table import Index, Table, check_outputs, write_table

_SAMPLE = 24
_SHOW_FACES = 0.1  # the least share of a folder of photos; fewer may be false alarms

Parts = tuple[Region, Index]
"""A picture's fault, if any, and for each of its faces or regions, "features" and its place."""


def _by_page(pictures: Pictures, index: Index) -> tuple[Pictures, Index]:
    """With each page of a stack as a picture of its own."""
    paged, owners = pictures.by_page(every_channel=True)
    if len(paged) == len(pictures):
        return pictures, index
    index = {key: column[owners] for key, column in index.items()}
    index["pages"] = np.arange(len(owners)) - owners.searchsorted(owners)
    return paged, index


def _without_head(model: Model) -> Model:
    return Model(model.chain[:-1] if model.has_head else model.chain)


def _columns(model: Model, rows: Stream) -> Array:
    with suppress(AttributeError, TypeError):  # some step has no names
        names = Pipeline(model.describers).get_feature_names_out()
        if len(names) == rows.example.size:
            return np.asarray(names)
    return np.array([f"f{number}" for number in range(rows.example.size)])


def _of_images(pictures: Pictures, index: Index, blueprint: Blueprint, skip_bad: bool) -> Table:
    every, has_labels = np.arange(len(pictures)), "labels" in index
    labels = index.get("labels", np.zeros(len(pictures)))
    if is_new := isinstance(blueprint.recipe, str):
        model = blueprint.start(pictures, labels, blueprint.pick(pictures, labels))
    else:
        model = Model.of(blueprint.recipe)
    if model.mapper:
        advice = f"Use {option('recipe', 'texture')}."
        raise SettingError(f"{model.task!r} gives a map, and no row of features. {advice}")
    if not (has_labels and model.gallery):  # nothing is named, so even a blank tile gets its row
        model = _without_head(model)
    needs_labels = any(get_tags(step).target_tags.required for _, step in own_steps(model))
    if needs_labels and is_new and not has_labels:
        raise InputError(f"{blueprint.recipe} needs labels. Put each in a subfolder.")
    if is_new:
        steps = _without_head(model).chain
        reading = read_all(model, pictures, labels, skip_bad, steps, len(every), every)
        rows = reading.fit(steps, every)
    else:
        reading = read_all(model, pictures, labels, skip_bad)
        rows = reading.describe(model, reading.require_usable(every))
    index = {key: column[reading.usable(every)] for key, column in index.items()}
    return Table("page" if "pages" in index else "image", index, _columns(model, rows), rows)


def _join(
    batches: Iterable[list[Parts]], index: Index, skip_bad: bool, none_found: InputError
) -> tuple[Index, Stream]:
    found = list(chain(*batches))
    names = index["paths"]
    if "pages" in index:
        names = np.array([f"{n}, page {p}" for n, p in zip(names, index["pages"], strict=True)])
    report(names, [region for region, _ in found], skip_bad)
    counts = [len(own.get("features", ())) for _, own in found]
    if not (filled := [own for (_, own), count in zip(found, counts, strict=True) if count]):
        raise none_found
    index = {key: column.repeat(counts) for key, column in index.items()}
    for key in filled[0].keys() - {"features"}:
        index[key] = np.concatenate([own[key] for own in filled])
    return index, Stream([row for own in filled for row in own["features"]])


def _face_describer(pictures: Pictures, blueprint: Blueprint, every_face: bool) -> Model | None:
    """None where pictures without labels are to be described whole."""
    if not isinstance(blueprint.recipe, str):
        model = Model.of(blueprint.recipe)
        is_off = not model.finder or getattr(model.finder, "framing_", ()) is None
        return None if is_off and not every_face else model
    if blueprint.recipe not in ("auto", "faces", "attribute") or blueprint.detect is False:
        if every_face:
            needs = "the recipe faces or attribute, with detection, or a saved model"
            raise InputError(f"{option('every_face')} needs {needs}.")
        return None
    step = el.LandmarkPatterns() if blueprint.recipe == "attribute" else el.FaceEmbedding()
    model, settings = face_describer(step), blueprint.settings or {}
    is_asked = every_face or blueprint.detect or "detect.min_face" in settings
    if blueprint.recipe == "auto" and not is_asked:
        sample = model.intake().main_regions(pictures[spread_sample(len(pictures), _SAMPLE)])
        if len(crops_in(sample)) < _SHOW_FACES * sum(not region.error for region in sample):
            return None
    apply_settings(model, settings)
    return model


def _faces_in(model: Model, pictures: Pictures) -> list[Parts]:
    found = model.intake().read(pictures)
    answers = iter(_without_head(model).answer(found))

    def parts(regions: list[Region]) -> Parts:
        own = [next(answers) for _ in regions]
        if not (whole := regions[0].picture):
            return regions[0], {}
        boxes = np.array([answer.box or Box(0, 0, *whole.size[::-1]) for answer in own])
        return Region(None), {"boxes": boxes, "features": np.array([a.features for a in own])}

    return list(map(parts, found))


def _of_faces(data: Data, pictures: Pictures, index: Index, model: Model, skip_bad: bool) -> Table:
    batches = pictures.in_batches("Finding faces", _faces_in, model, model.batch_length)
    index, rows = _join(batches, index, skip_bad, NoFaceError(f"{data}: no face was found."))
    return Table("face", index, _columns(model, rows), rows)


def _region_patterns(blueprint: Blueprint) -> tuple[list[Level], str]:
    """A recipe's patterns and their norm. A region has its own size and shape, and so no grid."""
    model = blueprint.draft()
    apply_settings(model, blueprint.settings or {})
    match [step for _, step in model.describers]:
        case [el.TextureDescriptor() as step]:
            levels, norm = step.histogram().levels(), "sqrt"
        case [el.LBPHistogram(mask=None) as histogram]:
            levels, norm = histogram.levels(), histogram.norm
        case _:
            raise SettingError(f"{option('masks')} needs the recipe texture or lbph.")
    return [Level(coder, (1, 1)) for coder in dict.fromkeys(lv.coder for lv in levels)], norm


def _regions_in(shared: tuple[Masks, list[Level], str], pictures: Pictures) -> list[Parts]:
    masks, levels, norm = shared

    def parts(number: int) -> Parts:
        try:
            pixels = pictures.decode(number).pixels
            regions = masks.read(pictures, number, pixels.shape)
        except InputError as error:
            return Region(None, fault="error", error=error.with_traceback(None)), {}
        own = dict(zip(("regions", "boxes", "areas"), measure_regions(regions), strict=True))
        own["features"] = describe_regions(pixels, levels, norm, regions)
        return Region(None, fault=None if len(own["regions"]) else "no region"), own

    return map_parallel(parts, range(len(pictures)))


def _of_regions(
    masks: Masks, pictures: Pictures, index: Index, blueprint: Blueprint, skip_bad: bool
) -> Table:
    levels, norm = _region_patterns(blueprint)
    shared, length = (masks, levels, norm), 4 * count_jobs()
    batches = pictures.in_batches("Describing regions", _regions_in, shared, length)
    index, rows = _join(batches, index, skip_bad, InputError(f"{masks.folder}: has no regions."))
    return Table("region", index, column_names(levels), rows)


def _listed(data: Data, every_face: bool, masks: PathLike | None) -> tuple[Pictures, Index, Any]:
    """The files, with any labels, and the file that lists them."""
    if isinstance(data, str | os.PathLike):
        holds_masks = masks and Path(masks).resolve().is_relative_to(Path(data).resolve())
        if every_face or holds_masks or is_unlabelled(data):
            return distinct_pictures(data), {}, None
    dataset = read_dataset(data)
    labels = np.array(dataset.labels.tolist())
    return Pictures.of_dataset(dataset), {"labels": labels}, dataset.source


@caching_searches
def export(
    data: Data,
    target: Path,
    blueprint: Blueprint,
    skip_bad: bool,
    every_face: bool,
    folder: PathLike | None,
) -> Table:
    """`write_features`, for a caller that wants to say what the rows are."""
    if folder and (every_face or blueprint.detect):
        other = option("every_face" if every_face else "detect", True)
        raise SettingError(f"{option('masks')} says where the regions are, so leave out {other}.")
    pictures, index, source = _listed(data, every_face, folder)
    check_outputs(target, source)
    index["paths"] = pictures.items.astype(str)
    if masks := folder and Masks(folder, pictures.items):
        pictures = pictures[masks.is_picture]
        index = {key: column[masks.is_picture] for key, column in index.items()}
    pictures, index = _by_page(pictures, index)
    if "labels" in index and not masks:
        table = _of_images(pictures, index, blueprint, skip_bad)
    elif not masks and (model := _face_describer(pictures, blueprint, every_face)):
        table = _of_faces(data, pictures, index, model, skip_bad)
    else:
        if blueprint.recipe == "auto":
            note(f"Picked the recipe texture. {option('recipe')} chooses another.")
            blueprint = replace(blueprint, recipe="texture")
        blueprint = replace(blueprint, detect=bool(blueprint.detect))
        if masks:
            table = _of_regions(masks, pictures, index, blueprint, skip_bad)
        else:
            table = _of_images(pictures, index, blueprint, skip_bad)
    write_table(target, table)
    return table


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
    masks: PathLike | None = None,
) -> tuple[int, int]:
    """Write one row of features for each image: the input of a recipe's classifier.

    Images need no labels. If they have none and show faces, there is a row for each face, by
    default its embedding, with ``boxes``. Each page of a TIFF stack counts as an image, and
    ``pages`` then numbers them from 0.

    Parameters
    ----------
    data, settings, detect, skip_bad, device
        As for `train`.
    output : path
        ``.npz`` holds ``features``, their names as ``columns``, ``paths`` and any ``labels``.
        ``.npy`` holds the features, with what each row is in ``NAME.npy.labels.csv``. ``.csv``
        holds it all, up to 20 million values.
    recipe : str or Pipeline, default "auto"
        A recipe, whose projections are then fitted on ``data``; or a fitted model.
    every_face : bool, default False
        Take a folder for one without labels, even if it has subfolders.
    masks : path, optional
        A folder of label images, named as the images are, or with a suffix such as "_mask". Each
        region then gets a row, with ``regions``, ``boxes`` and ``areas``: the patterns of
        "texture" or "lbph", counted over its own pixels as `lbp_histograms` does.

    Returns
    -------
    (n_rows, n_features)

    Examples
    --------
    >>> import eigenlens as el
    >>> el.write_features(sample_folder / "test", sample_folder / "features.npz", "lbph")
    (24, 16384)
    """
    blueprint = Blueprint(recipe, settings, detect, device)
    table = export(data, Path(output), blueprint, skip_bad, every_face, masks)
    return len(table.rows), len(table.columns)
