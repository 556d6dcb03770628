"""Describes every face in a pile of unlabelled photos."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigenlens._files import PathLike
from eigenlens._parallel import count_jobs
from eigenlens._types import Array
from eigenlens.faces._region import Region
from eigenlens.io._find import find_images
from eigenlens.io._pictures import Pictures
from eigenlens.io._read import see
from eigenlens.model._intake import crops_in
from eigenlens.model._model import Model
from eigenlens.model.recipes._recipes import recipe
from eigenlens.model.recipes._settings import with_min_face
from eigenlens.steps.classify._embedding_gallery import EmbeddingGallery


class Seen(NamedTuple):
    """One face, or a picture that has none."""

    path: str
    region: Region  # without its crop
    row: Array | None
    label: Any  # from a model that names people


def face_describer(min_face: int | None, name: str = "faces") -> Model:
    """The steps of a recipe on landmarks, but for its classifier. They need no training."""
    model = Model(recipe(name, detect=True).steps[:-1])
    model["detect"].fit([np.zeros((1, 1), np.uint8)])
    return with_min_face(model, min_face)


def _as_seen_by(namer: Model, region: Region) -> Region:
    """Older models frame a face in their own way, which the crop leaves room for."""
    if region.crop is None or (
        isinstance(namer.head, EmbeddingGallery) and len(namer.describers) == 1
    ):
        return region
    return namer.intake(answering=True).regions(see(region.crop))[0]


def _describe_batch(shared: tuple[Model, Model | None], pictures: Pictures) -> list[Seen]:
    describer, namer = shared
    found = replace(describer.intake(), overviews=True).read(pictures)
    paths = [path for path, own in zip(pictures.names, found, strict=True) for _ in own]
    regions = [region for own in found for region in own]
    rows = iter(describer.describe(crops) if (crops := crops_in(regions)) else ())
    labels = [None] * len(regions)
    if namer:
        faces = [[_as_seen_by(namer, region) for region in own] for own in found]
        labels = [answer.label for answer in namer.answer(faces, 1)]
    return [
        Seen(
            path,
            r._replace(crop=None, landmarks=None),
            None if r.crop is None else next(rows),
            label,
        )
        for path, r, label in zip(paths, regions, labels, strict=True)
    ]


def describe_pile(
    inputs: PathLike | Iterable[PathLike], describer: Model, namer: Model | None = None
) -> Iterator[Seen]:
    """Each file once, even if it is given twice or by two paths."""
    paths: dict[Path, str] = {}
    for path in find_images(inputs):
        paths.setdefault(Path(os.path.realpath(Path(path).parent), Path(path).name), path)
    pictures = Pictures.of(paths.values())
    length = (32 if describer.resizes else 4) * count_jobs()
    for batch in pictures.in_batches("Finding faces", _describe_batch, (describer, namer), length):
        yield from batch
