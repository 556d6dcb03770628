"""In photos of several people, finds the one that the label means."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eigenlens._machine import count_jobs
from eigenlens._messages import first_few, note
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.faces._population import pair_scores, pair_threshold
from eigenlens.io._file_names import face_number
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import FACE_MISSING, UNCLEAR, Intake, Region, crops_in
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._moments import class_members

_ALIKE, _POSSIBLE = 0.005, 0.05  # the shares of strangers that pass for either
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


def numbered_faces(pictures: Pictures, regions: Sequence[Region]) -> dict[int, int]:
    faces = enumerate(map(face_number, pictures.names))
    return {i: face for i, face in faces if face is not None and regions[i].n_faces}


def _embed_batch(intake: Intake, pictures: Pictures) -> list[Array]:
    from eigenlens.faces._embedding import projection

    found = [crops_in(regions) for regions in intake.read(pictures)]
    crops = [crop for own in found for crop in own]
    rows = projection().embed(crops) if crops else np.empty((0, 0))
    return np.split(rows, np.cumsum([len(own) for own in found])[:-1])


def _embed_all(intake: Intake, pictures: Pictures) -> list[Array]:
    """Of the faces that the intake finds, in its order, whatever it would do with them."""
    at = next(i for i, step in enumerate(intake.steps) if isinstance(step, FaceCrop))
    own = Intake((*intake.steps[:at], intake.steps[at].as_aligned()))
    if not all(isinstance(item, str) for item in pictures.items):
        return _embed_batch(own, pictures)
    batches = pictures.in_batches("Matching faces", _embed_batch, own, 16 * count_jobs())
    return [rows for batch in batches for rows in batch]


def find_subjects(
    intake: Intake, pictures: Pictures, labels: Array, regions: Sequence[Region]
) -> dict[int, int]:
    """By index, the face to learn of each picture that its main region says has several."""
    counts = np.array([region.n_faces for region in regions])
    subjects = numbered_faces(pictures, regions)
    counts[[index for index, face in subjects.items() if face >= counts[index]]] = 0
    if not (counts > 1).any():
        return subjects

    classes, codes = np.unique(labels, return_inverse=True)
    groups = []
    for own in class_members(codes, len(classes)):
        alone, several = own[counts[own] == 1], own[counts[own] > 1]
        if set(several) - subjects.keys() and len(alone) + len(several) > 1:
            groups.append(np.r_[alone[spread_sample(len(alone), _REFERENCES)], several])
    rows = iter(_embed_all(intake, pictures[np.concatenate(groups)]) if groups else ())
    contested = []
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
    return subjects


def with_subjects(
    pictures: Pictures, regions: list[Region], subjects: dict[int, int]
) -> tuple[Pictures, list[int]]:
    """Pictures that stand for these faces, and which to read again.

    Which face is no longer in doubt.
    """
    faces = np.zeros(len(pictures), int)
    for index, face in subjects.items():
        if face < regions[index].n_faces:
            remark = UNCLEAR if regions[index].remark == UNCLEAR else None
            faces[index], regions[index] = face, regions[index]._replace(remark=remark)
        else:
            regions[index] = regions[index]._replace(fault=FACE_MISSING)
    return replace(pictures, faces=faces), np.flatnonzero(faces).tolist()


def read_subjects(
    intake: Intake, pictures: Pictures, regions: list[Region], subjects: dict[int, int]
) -> None:
    """Put the chosen faces in the place of the main ones."""
    pictures, moved = with_subjects(pictures, regions, subjects)
    for index, region in zip(moved, intake.main_regions(pictures[moved]), strict=True):
        regions[index] = region
