"""Picks a recipe from a small sample of the training images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.faces._descriptors import FaceEmbedding
from eigenlens.faces._population import pair_scores, pair_threshold
from eigenlens.faces._subjects import choose_subjects
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Intake, crops_in, report
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members, wilson_interval
from eigenlens.ops.pixels._grey import smooth
from eigenlens.ops.pixels._picture import as_8_bit_floats, without_stuck_pixels
from eigenlens.ops.pixels._resize import resize
from eigenlens.recipes._recipes import Pick
from eigenlens.surfaces._defects import are_good

_LOOK_ALIKES = 0.01  # the share of them that pass for one person
_MATCHING = 0.45  # a person's photos match in nine pairs of ten, and a trait's in one of fifty
_SAMPLE_SIDE = 640
_SAMPLE = 48
_MOST_LABELS = 8
_SHARED_LAYOUT = 0.04
_SAME_SCENE = 0.98  # such as one cloth in two lights, which says nothing of the others


class Verdict(NamedTuple):
    are_people: bool
    reason: str


def judge_labels(embeddings: Array, codes: Array) -> Verdict:
    """If it is unsure, it takes them for people, since only `faces` can answer "unknown"."""
    n_labels = len(set(codes.tolist()))
    if n_labels in (1, len(codes)):
        return Verdict(True, "and there is only one label, or only one image of each")
    pairs = np.triu_indices(len(codes), 1)
    scores = pair_scores(embeddings, embeddings)[pairs]
    same, match = (codes == codes[:, None])[pairs], scores >= pair_threshold(_LOOK_ALIKES)
    n_free = len(codes) - n_labels  # the pairs are worth about this many independent trials
    # Every label has the same say, so that one folder of guests cannot outvote the family.
    owners = codes[pairs[0]][same]
    share = float(np.mean([match[same][owners == code].mean() for code in set(owners.tolist())]))
    measure = f"{share:.0%} of the pairs within a label look like one person"
    if wilson_interval(share, n_free)[1] < _MATCHING:
        return Verdict(False, f"but the labels look like traits, not people: {measure}")
    closer_within = (scores[same][:, None] > scores[~same]).mean()
    if match[~same].mean() > _MATCHING and wilson_interval(closer_within, n_free)[1] < 0.8:
        return Verdict(False, "but the labels look like traits: the same person is in several")
    certainty = "look like" if share >= _MATCHING else "may be"
    return Verdict(True, f"and the labels {certainty} people: {measure}")


def _sample(codes: Array, n_labels: int) -> Array:
    """A few images of each of a few labels, preferring labels that have two or more."""
    members = class_members(codes, n_labels)
    repeated = [own for own in members if len(own) > 1]
    members = repeated if len(repeated) > 1 else members
    chosen = [members[i] for i in spread_sample(len(members), _MOST_LABELS)]
    return np.concatenate([m[spread_sample(len(m), _SAMPLE // len(chosen))] for m in chosen])


def shared_layout(images: Sequence[Array], codes: Array) -> float:
    """The mean correlation of coarse edges between labels: near 0 for textures."""
    small = (resize(without_stuck_pixels(image), (32, 32)) for image in images)
    logs = np.log(np.concatenate([as_8_bit_floats(image[None]) for image in small]) + 8)
    edges = (smooth(logs, 0.7) - smooth(logs, 2))[:, 3:-3, 3:-3].reshape(len(logs), -1)
    rows = unit_rows(edges - edges.mean(1, keepdims=True))
    likeness = rows @ rows.T
    apart = (codes != codes[:, None]) & (likeness < _SAME_SCENE)
    return float(likeness[apart].mean()) if apart.any() else 1


def _crops(intake: Intake, pictures: Pictures, labels: Array) -> tuple[list[Array], Array]:
    """The crops of the pictures that have one, and their labels as codes."""
    regions = intake.main_regions(pictures)
    if (chosen := choose_subjects(intake, pictures, labels, regions)).any():
        regions = intake.main_regions(replace(pictures, chosen=chosen))
    return crops_in(regions), np.unique_inverse(labels)[1][[r.crop is not None for r in regions]]


def _without_faces(pictures: Pictures, classes: Array, codes: Array) -> Pick:
    if len(classes) == 1:
        return Pick("defects", "the images have one label and show no faces, as good parts do.")
    if shared_layout(*_crops(Intake(longest=_SAMPLE_SIDE), pictures, codes)) < _SHARED_LAYOUT:
        return Pick("texture", "the images share no layout, as is usual for surfaces.")
    return Pick("attribute", "the images share a layout, as those of one kind of object do.")


def choose_recipe(pictures: Pictures, labels: Array, min_face: Any, whole: bool) -> Pick:
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) == 1 and are_good(classes).all():
        return Pick("defects", "the images are all taken to be of good parts.")
    chosen = _sample(codes, len(classes))
    cropper = FaceCrop(min_face=min_face, aligned=True)
    try:
        sample = Intake().sample(pictures[chosen], cropper.sample_size)
    except InputError:  # none of these can be read, so look among all
        regions = Intake(longest=1).main_regions(pictures)
        if not (readable := np.array([region.crop is not None for region in regions])).any():
            report(pictures.names, regions, skip_bad=False)
        return choose_recipe(pictures[readable], labels[readable], min_face, whole)
    if cropper.fit(sample).trained_without_faces:
        if cropper.mixed_ and not whole:
            return Pick("faces", "some of the images show faces.")
        return _without_faces(pictures[chosen], classes, codes[chosen])
    crops, shown = _crops(Intake(find=cropper.regions), pictures[chosen], labels[chosen])
    if not crops:
        return Pick("faces", "the images show faces, but only faint ones.")
    are_people, reason = judge_labels(FaceEmbedding().transform(crops), shown)
    return Pick("faces" if are_people else "attribute", f"the images show faces, {reason}.")
