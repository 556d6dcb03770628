"""In photos of several people, finds the one that the label means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenlens._machine import count_jobs
from eigenlens._messages import first_few, note, option
from eigenlens._types import Array
from eigenlens.faces._finder import UNCLEAR
from eigenlens.faces._population import pair_scores, pair_threshold, pair_thresholds
from eigenlens.io._file_names import face_number
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Intake, Region, crops_in
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.pixels._picture import luma

_ALIKE, _POSSIBLE = 0.005, 0.05  # the shares of strangers that pass for either
_FITTING = 0.02  # the same, for a face among those that the user has called one person
_MOST_ANCHORS = 256
_RIVAL = 0.85  # of the best support
_REFERENCES = 2  # of a label's photos with one face, read again to compare with


class Choice(NamedTuple):
    faces: list[int | None]  # None where no face of the photo is like the person
    contested: bool  # someone else is in nearly as many of the photos


def choose_faces(photos: Sequence[Array]) -> Choice:
    """From each photo's faces as embeddings, main one first. The person is in most of them."""
    faces, counts = np.concatenate(photos), np.array([len(photo) for photo in photos])
    starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(photos)), counts)
    anchors = spread_sample(len(faces), _MOST_ANCHORS)
    alike = pair_scores(faces[anchors], faces) >= pair_threshold(_ALIKE)
    alike[np.arange(len(anchors)), anchors] = True
    # A face that is alone in a photo must be the person's. Being the main one breaks ties.
    worth = np.where(counts == 1, 3.0, 1.0)[owners] + 0.05 * np.isin(np.arange(len(faces)), starts)
    support = np.maximum.reduceat(alike * worth, starts, 1).sum(1)
    best = support.argmax()
    if len(set(owners[alike[best]])) < 2 and counts[owners[anchors[best]]] > 1:
        return Choice([None] * len(photos), False)
    own = np.flatnonzero(alike[best])
    own = own[spread_sample(len(own), _MOST_ANCHORS)]
    others = owners[:, None] != owners[own]
    likeness = (pair_scores(faces, faces[own]) * others).sum(1) / np.maximum(others.sum(1), 1)
    chosen = [
        int(scores.argmax()) if scores.max() >= pair_threshold(_POSSIBLE) else None
        for scores in np.split(likeness, starts[1:])
    ]
    rivals = ~(alike & alike[best]).any(1)
    return Choice(chosen, bool((support[rivals] >= _RIVAL * support[best]).any()))


def stray_faces(embeddings: Array) -> Array:
    """Of faces that should all be one person's, those unlike the person whom most of them show.

    The one least like the rest leaves, until all fit. If no majority is left, all are strays.
    """
    leads = pair_scores(embeddings, embeddings) - pair_thresholds(embeddings, embeddings, _FITTING)
    np.fill_diagonal(leads, 0)
    support, stays = leads.sum(1), np.ones(len(leads), bool)
    while stays.any() and support[weakest := np.where(stays, support, np.inf).argmin()] < 0:
        stays[weakest] = False
        support -= leads[:, weakest]
    return np.flatnonzero(~stays | (2 * stays.sum() <= len(stays)))


def numbered_faces(pictures: Pictures, regions: Sequence[Region]) -> dict[int, int]:
    """By index, the face that a picture's name asks for."""
    faces = ((i, face_number(pictures.names[i])) for i, r in enumerate(regions) if r.n_found)
    return {index: face for index, face in faces if face is not None}


def _embed_faces(intake: Intake, pictures: Pictures) -> list[Array]:
    from eigenlens.faces._embedding import embed

    found = [crops_in(regions) for regions in intake.read(pictures)]
    crops = [luma(crop) for own in found for crop in own]
    rows = embed(crops) if crops else np.empty((0, 0))
    return np.split(rows, np.cumsum([len(own) for own in found])[:-1])


def take_faces(regions: list[Region], subjects: dict[int, int]) -> Array:
    """Each picture's face: 0 unless it is among the ``subjects``, whose regions are updated."""
    faces = np.zeros(len(regions), int)
    for index, face in subjects.items():
        if face >= regions[index].n_found:
            advice = f"{option('min_face')} looks for smaller ones"
            fault = f"without the face that its name numbers; {advice}"
            regions[index] = regions[index]._replace(fault=fault)
        else:
            faces[index] = face
            if regions[index].remark != UNCLEAR:  # the user need not check which face it is
                regions[index] = regions[index]._replace(remark=None)
    return faces


def choose_subjects(
    intake: Intake, pictures: Pictures, labels: Array, regions: list[Region]
) -> Array:
    """`Finder.choose`, with an intake that cuts faces as the embedding needs them."""
    counts = np.array([region.n_found for region in regions], int)
    subjects = numbered_faces(pictures, regions)
    counts[[index for index, face in subjects.items() if face >= counts[index]]] = 0
    classes, codes = np.unique(labels, return_inverse=True)
    groups = []
    for own in class_members(codes, len(classes)) if (counts > 1).any() else ():
        alone, several = own[counts[own] == 1], own[counts[own] > 1]
        if set(several) - subjects.keys() and len(alone) + len(several) > 1:
            groups.append(np.r_[alone[spread_sample(len(alone), _REFERENCES)], several])
    if not groups:
        return take_faces(regions, subjects)
    compared = pictures[np.concatenate(groups)]
    batches = compared.in_batches("Matching faces", _embed_faces, intake, 16 * count_jobs())
    rows, contested = iter([faces for batch in batches for faces in batch]), []
    for group in groups:
        photos = {i: faces for i in group.tolist() if len(faces := next(rows)) == counts[i]}
        photos |= {i: photos[i][[subjects[i]]] for i in photos.keys() & subjects.keys()}
        if photos:
            choice = choose_faces(list(photos.values()))
            pairs = zip(photos.items(), choice.faces, strict=True)
            subjects |= {i: face for (i, all_), face in pairs if face is not None and len(all_) > 1}
            contested += [labels[group[0]]] * choice.contested
    if contested:
        note(
            f"Two people are in nearly all photos of {first_few(contested)}, so the more prominent "
            "was taken. If that is wrong, add a photo of the person alone."
        )
    return take_faces(regions, subjects)
