"""Describes every face in a pile of unlabelled photos."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._parallel import count_jobs
from eigenlens._types import Array
from eigenlens.faces._region import Region
from eigenlens.io._find import find_images
from eigenlens.io._pictures import Pictures
from eigenlens.io._video import is_video
from eigenlens.model._intake import crops_in
from eigenlens.model._model import Model
from eigenlens.model.recipes._recipes import recipe
from eigenlens.model.recipes._settings import with_min_face
from eigenlens.steps.classify._embedding_gallery import EmbeddingGallery
from eigenlens.tasks._identify import identify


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


def _labels(namer: Model, regions: list[Region]) -> list[Any]:
    if isinstance(namer.head, EmbeddingGallery) and len(namer.describers) == 1:
        return [answer.label for answer in namer.answer(regions, 1)]
    # Other models frame a face in their own way, which the crop leaves room for.
    return [None if r.crop is None else identify(namer, r.crop)[0].label for r in regions]


def _describe_batch(shared: tuple[Model, Model | None], pictures: Pictures) -> list[Seen]:
    describer, namer = shared
    found = describer.intake().read(pictures)
    paths = [path for path, own in zip(pictures.names, found, strict=True) for _ in own]
    regions = [region for own in found for region in own]
    rows = iter(describer.describe(crops) if (crops := crops_in(regions)) else ())
    labels = _labels(namer, regions) if namer else [None] * len(regions)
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
    """Each file once, even if it is given twice."""
    pictures = Pictures.of(dict.fromkeys(find_images(inputs)))
    if video := next(filter(is_video, pictures.names), None):
        raise InputError(f"{video}: is a video, which only 'predict' and 'detect' take.")
    length = (32 if describer.resizes else 4) * count_jobs()
    for batch in pictures.in_batches("Finding faces", _describe_batch, (describer, namer), length):
        yield from batch
