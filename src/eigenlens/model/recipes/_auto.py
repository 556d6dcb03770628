"""Picks a recipe from a small sample of the training images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eigenlens._errors import InputError
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Intake, crops_in
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.pixels._grey import smooth
from eigenlens.ops.pixels._resize import as_8_bit_floats, resize
from eigenlens.steps.features._face import FaceDescriptor

_SAMPLE_SIDE = 640
_SAMPLE = 48
_MOST_LABELS = 8
_SHARED_LAYOUT = 0.04
_MANY_LABELS = 15


class Pick(NamedTuple):
    recipe: str
    reason: str


def _sample(codes: Array, n_labels: int) -> Array:
    """A few images of each of a few labels, preferring labels that have two or more."""
    members = class_members(codes, n_labels)
    members = (
        [m for m in members if len(m) > 1] if sum(len(m) > 1 for m in members) > 1 else members
    )
    chosen = [members[i] for i in spread_sample(len(members), _MOST_LABELS)]
    return np.concatenate([m[spread_sample(len(m), _SAMPLE // len(chosen))] for m in chosen])


def shared_layout(images: Sequence[Array], codes: Array) -> float:
    """The mean correlation of coarse edges between labels: near 0 for textures."""
    logs = np.log(
        np.stack([as_8_bit_floats(resize(image, (32, 32))[None])[0] for image in images]) + 8
    )
    edges = (smooth(logs, 0.7) - smooth(logs, 2))[:, 3:-3, 3:-3].reshape(len(logs), -1)
    rows = unit_rows(edges - edges.mean(1, keepdims=True))
    apart = codes != codes[:, None]
    return float((rows @ rows.T)[apart].mean()) if apart.any() else 1


def likeness_within_labels(crops: Sequence[Array], codes: Array) -> float | None:
    """How often two faces of one label are more alike than two of different labels.

    Near 1 if labels are people. Near a half if each label holds many people, even repeated ones.
    """
    rows = FaceDescriptor().transform(
        [as_8_bit_floats(resize(crop, (80, 64))[None])[0] for crop in crops]
    )
    pairs = np.triu_indices(len(rows), 1)
    cosines, same = (rows @ rows.T)[pairs], (codes == codes[:, None])[pairs]
    if same.all() or not same.any():
        return None
    return float((cosines[same][:, None] > cosines[~same]).mean())


def _crops(intake: Intake, pictures: Pictures, codes: Array) -> tuple[list[Array], Array]:
    """The crops of the pictures that have one, and their codes."""
    regions = intake.main_regions(pictures)
    return crops_in(regions), codes[[region.crop is not None for region in regions]]


def choose_recipe(pictures: Pictures, labels: Array, min_face: Any, whole: bool) -> Pick:
    classes, codes = np.unique(labels, return_inverse=True)
    chosen = _sample(codes, len(classes))
    shrunk = Intake(longest=_SAMPLE_SIDE)
    cropper = FaceCrop(min_face=min_face)
    try:
        sample = Intake().sample(pictures[chosen], cropper.sample_size)
    except InputError:  # training goes on to list them all
        return Pick("faces", "none of the sampled images could be read.")
    if cropper.fit(sample).saw_no_faces:
        if cropper.mixed_ and not whole:
            return Pick("faces", "some of the images show faces.")
        if len(classes) == 1:
            return Pick("faces", "no other recipe can learn a single label.")
        if shared_layout(*_crops(shrunk, pictures[chosen], codes[chosen])) < _SHARED_LAYOUT:
            return Pick("texture", "the images show no faces and share no layout.")
        return Pick("attribute", "the images share a layout, but show no clear faces.")
    images, shown = _crops(replace(shrunk, steps=(cropper,)), pictures[chosen], codes[chosen])
    likeness = likeness_within_labels(images, shown) if images else None
    seen = "the images show faces"
    if likeness is None:
        return Pick("faces", f"{seen}, with one label or one image a label.")
    measure = (
        f"two of one label are more alike than two of different labels in {likeness:.0%} of cases"
    )
    like_a_gallery = len(classes) >= _MANY_LABELS or np.median(np.bincount(codes)) <= 5
    if likeness >= (0.6 if like_a_gallery else 0.68):
        return Pick("faces", f"{seen}, and the labels look like people: {measure}.")
    return Pick("attribute", f"{seen}, but the labels look like traits, not people: {measure}.")
